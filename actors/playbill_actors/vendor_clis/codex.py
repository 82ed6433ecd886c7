"""OpenAI's Codex CLI."""

import json
import re
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from playbill_actors.config.nesting import check_toml_keys
from playbill_actors.vendor_clis import schemas
from playbill_actors.vendor_clis.adapter import Adapter, Draft, Environment
from playbill_actors.vendor_clis.codex_stream import CodexDialogue, CodexParser
from playbill_actors.vendor_clis.command import Command, RequestError, SupervisedTurn
from playbill_actors.vendor_clis.fields import Fields
from playbill_actors.vendor_clis.reading import Dialogue

_WITHHOLDS = re.compile(r"""decision\s*=\s*["'](?:prompt|forbidden)""")


class Codex(Adapter):
    """The adapter of OpenAI's Codex CLI."""

    id = "codex"
    aliases = ("openai",)
    title = "Codex"
    package = "@openai/codex"
    sign_in = "codex login"
    parser = CodexParser
    help_args = ("exec", "--help")
    feature_signs = {
        "supportsJson": r"--json\b",
        "supportsOutputSchema": "--output-schema",
        "supportsAutoApprove": r"--sandbox\b",
        "supportsCwd": r"\s-C\b",
        "supportsConfigOverride": r"--config\b",
        "supportsModel": r"--model\b|\s-m\b",
        "supportsSkipGitRepoCheck": "--skip-git-repo-check",
        "supportsResume": r"\bresume\b",
        "supportsSandbox": r"--sandbox\b",
        "supportsEphemeral": "--ephemeral",
        "supportsAddDir": "--add-dir",
        "supportsPermissionRoute": "--ignore-rules",
    }
    lacks = ("supportsMcpConfig",)
    levels = {"level1": (None, "medium"), "level2": (None, "high"), "level3": (None, "xhigh")}

    def credential_files(self, home: Path, env: Environment) -> Iterator[Path]:
        yield Path(env.get("CODEX_HOME") or home / ".codex") / "auth.json"

    def compose(self, draft: Draft) -> None:
        options = draft.options
        draft.args.append("exec")
        # `resume` does not know the sandbox options, so they come before it.
        draft.approve_all("--sandbox", "workspace-write", "--config", 'approval_policy="never"')
        if options.resume_session_id:
            draft.need("supportsResume", "resumeSessionId", "resume")
        elif options.continue_session:
            draft.need("supportsResume", "continueSession", "resume", "--last")
        if options.wants_json:
            draft.wish("supportsJson", "json", "--json")
        draft.name_model("-m")
        if draft.effort:
            effort = f'model_reasoning_effort="{draft.effort}"'
            draft.wish("supportsConfigOverride", "reasoning", "--config", effort)
        if draft.supports("supportsSkipGitRepoCheck"):
            draft.args.append("--skip-git-repo-check")
        if schema := schemas.closed(draft.enforceable("supportsOutputSchema") or {}):
            with tempfile.NamedTemporaryFile(
                "w", prefix="playbill-schema-", suffix=".json", delete=False
            ) as file:
                json.dump(schema, file)
            draft.args += ["--output-schema", file.name]
            draft.cleanup.append(file.name)
            draft.schema_mode = "strict"
        if options.resume_session_id:
            draft.args.append(options.resume_session_id)

    def auth_variables(self, given: Environment) -> dict[str, str]:
        # `codex exec` reads only CODEX_API_KEY; a custom model provider may read the other.
        key = given.get("OPENAI_API_KEY")
        return {"CODEX_API_KEY": key, **given} if key else dict(given)

    def prompt_args(self, prompt: str | None) -> tuple[str, ...]:
        return ("-",) if prompt is None else ("--", prompt)

    def route(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        folders = [Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home()) / ".codex")]
        # Nothing asks before a web search, which runs on OpenAI's side, or before an image is read.
        config: dict[str, object] = {"web_search": "disabled"}
        if turn.effort:
            config["model_reasoning_effort"] = turn.effort
        if "read" in turn.guarded:
            config["features.view_image"] = False
        places = [Path(turn.cwd), *Path(turn.cwd).parents]
        if turn.trusted:
            folders += [place / ".codex" for place in places]
        # Left unsaid, the server trusts the folder, and saves that in the user's settings.
        trust = {"trust_level": "trusted" if turn.trusted else "untrusted"}
        config["projects"] = {str(place): trust for place in places}
        if "mcp" in turn.guarded:
            config["features.apps"] = config["features.plugins"] = False
            servers = (name for f in folders for name in _settings(f).child("mcp_servers").raw)
            config["mcp_servers"] = {name: {"enabled": False} for name in servers}
        if "run" in turn.guarded and (rules := next(_standing_grants(folders), None)):
            raise RequestError(
                "unsupported-capability",
                f"Codex cannot enforce a limit on commands, because it runs those allowed in "
                f"{rules} without asking. Remove them there, or use another back end.",
            )
        # The server reads no key from the environment, and would save one that it is told.
        key = _api_key(folders[0], env)
        in_memory = ("--config", 'cli_auth_credentials_store="ephemeral"') if key else ()
        command = Command(self.binary, ["app-server", *in_memory], cwd=turn.cwd)
        return command, CodexDialogue(turn, config, key)


def _api_key(folder: Path, env: Environment) -> str | None:
    """OPENAI_API_KEY is often set for other tools, so it never displaces a subscription."""
    signed_in = (folder / "auth.json").exists() or "cli_auth_credentials_store" in _settings(folder)
    return env.get("CODEX_API_KEY") or (None if signed_in else env.get("OPENAI_API_KEY"))


def _settings(folder: Path) -> Fields:
    try:
        check_toml_keys(text := (folder / "config.toml").read_text("utf-8-sig"))
        return Fields(tomllib.loads(text))
    except (OSError, ValueError, RecursionError):
        # Codex reports a broken file better than we could.
        return Fields()


def _standing_grants(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        for path in sorted(folder.glob("rules/*.rules")):
            with suppress(OSError):
                text = path.read_text(errors="replace")
                # A rule that names no decision allows.
                if text.count("prefix_rule(") > len(_WITHHOLDS.findall(text)):
                    yield path
