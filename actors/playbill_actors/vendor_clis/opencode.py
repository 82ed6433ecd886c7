"""Opencode."""

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from playbill_actors.vendor_clis import rpc
from playbill_actors.vendor_clis.acp import AcpDialogue
from playbill_actors.vendor_clis.adapter import Adapter, Draft, Environment
from playbill_actors.vendor_clis.calls import Action, CliToolCall, CliToolResult
from playbill_actors.vendor_clis.command import Command, RequestError, SupervisedTurn
from playbill_actors.vendor_clis.fields import Fields, UnknownMessage, load_object
from playbill_actors.vendor_clis.output import Opened, Output, Result, Text, Thinking, Tokens
from playbill_actors.vendor_clis.reading import Dialogue, Move, Parser

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_AGENT = "playbill"

# An agent's own rules outrank the user's. A subagent's requests never reach an ACP client.
_PERMISSIONS = {"*": "ask", "task": "deny", "question": "deny", "plan_*": "deny"}

_PATCHED_PATH = re.compile(r"^\s*\*\*\* (Add File|Update File|Delete File|Move to):(.*)$", re.M)


class OpencodeParser(Parser):
    """There is no final event: the verdict is the reason for which the last step ended."""

    def __init__(self) -> None:
        self._opened = False
        self._text = ""
        self._tokens = Tokens()
        self._cost = 0.0
        self._verdict: Result | None = None

    def read(self, message: Fields) -> Iterator[Output]:
        part = message.child("part")
        if not self._opened and (session := message.text("sessionID")):
            self._opened = True
            yield Opened(session)
        match message.text("type"):
            case "step_start":
                self._text, self._verdict = "", None
            case "text":
                self._text += part.text("text")
                yield Text(part.text("text"))
            case "reasoning":
                yield Thinking(part.text("text"))
            case "tool_use":
                call_id, state = part.text("callID"), part.child("state")
                yield CliToolCall(call_id, part.text("tool"), state.child("input").raw)
                failed = state.text("status") == "error"
                yield CliToolResult(call_id, state.text("output", "error"), failed)
            case "step_finish":
                self._tokens += _tokens(part.child("tokens"))
                self._cost += part.number("cost") or 0.0
                reason = part.text("reason") or "stop"
                if reason == "stop":
                    self._verdict = self._verdict or Result(True, self._text)
                elif reason != "tool-calls":
                    self._verdict = Result(False, error=f"the model stopped with {reason}")
            case "error":
                error = message.child("error")
                data = error.child("data")
                text = data.text("message") or error.text("message", "name")
                self._verdict = Result(False, error=text, status=data.count("statusCode") or None)
            case _:
                raise UnknownMessage

    @property
    def looks_finished(self) -> bool:
        return self._verdict is not None

    def finish(self) -> Result | None:
        return self._verdict and evolve(self._verdict, tokens=self._tokens, cost=self._cost)


class Opencode(Adapter):
    """The adapter of Opencode."""

    id = "opencode"
    title = "Opencode"
    package = "opencode-ai"
    sign_in = "opencode auth login"
    parser = OpencodeParser
    help_args = ("run", "--help")
    feature_signs = {
        "supportsJson": r"--format\b",
        "supportsModel": r"--model\b",
        "supportsVariant": r"--variant\b",
        "supportsDir": r"--dir\b",
        "supportsAutoApprove": r"--auto\b",
        "supportsResume": r"--session\b",
        "supportsAgent": r"--agent\b",
        "supportsPermissionRoute": r"--pure\b",
    }
    lacks = ("supportsJsonSchema", "supportsMcpConfig")
    levels = {"level1": (None, "low"), "level2": (None, "medium"), "level3": (None, "high")}
    reserved_variables = ("OPENCODE_BIN_PATH",)

    def credential_files(self, home: Path, env: Environment) -> Iterator[Path]:
        yield Path(env.get("XDG_DATA_HOME") or home / ".local/share") / "opencode/auth.json"

    def model_fault(self, model: str) -> str | None:
        if "/" not in model or not all(model.split("/")):
            return f"Opencode names a model as PROVIDER/MODEL, not {model!r}. See: opencode models"
        return super().model_fault(model)

    def compose(self, draft: Draft) -> None:
        options = draft.options
        draft.args.append("run")
        if options.wants_json:
            draft.wish("supportsJson", "json", "--format", "json")
        draft.name_model("--model")
        if draft.effort:
            draft.wish("supportsVariant", "variant", "--variant", draft.effort)
        # An inherited $PWD would beat the working directory.
        if options.cwd and draft.supports("supportsDir"):
            draft.args += ["--dir", options.cwd]
        draft.approve_all("--auto")
        draft.resume("--session", "--continue")

    def route(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        config = load_object(env.get(_CONFIG) or "{}")
        if config is None:
            raise RequestError("invalid-field", f"{_CONFIG} must hold a plain JSON object.")
        agent = {"mode": "primary", "permission": _PERMISSIONS}
        settings = {
            **config.raw,
            **({"model": turn.model} if turn.model else {}),
            "default_agent": _AGENT,
            # The title agent would spend a model call on naming the conversation.
            "agent": {**config.child("agent").raw, _AGENT: agent, "title": {"disable": True}},
            "experimental": {**config.child("experimental").raw, "continue_loop_on_deny": True},
        }
        own = {
            _CONFIG: json.dumps(settings),
            # Beside ACP it serves HTTP on loopback, where any local user could grant requests.
            "OPENCODE_SERVER_PASSWORD": secrets.token_urlsafe(),
        }
        if not turn.trusted:
            own["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
            if plugin := next(_workspace_plugins(Path(turn.cwd), env), None):
                message = f"Opencode cannot be kept from running the plugins of {plugin}."
                raise RequestError("untrusted-workspace", message)
        return Command(self.binary, ["acp"], own, turn.cwd), OpencodeDialogue(turn)

    def recount_args(self, conversation: str) -> list[str]:
        # Over ACP, Opencode reports only the last model call of a turn.
        return ["export", "--pure", conversation]

    def recount(self, result: Result, printed: str) -> Result:
        tokens, cost = Tokens(), 0.0
        for message in (load_object(printed) or Fields()).children("messages"):
            info = message.child("info")
            if info.text("role") == "user" and not _automatic(message):
                tokens, cost = Tokens(), 0.0
            tokens += _tokens(info.child("tokens"))
            cost += info.number("cost") or 0.0
        return evolve(result, tokens=tokens, cost=cost or None) if tokens.input else result


class OpencodeDialogue(AcpDialogue):
    """A supervised turn of Opencode, over ACP."""

    def __init__(self, turn: SupervisedTurn) -> None:
        super().__init__(turn)
        self._settings: list[tuple[str, str]] = []

    def on_session(self, result: Fields) -> Iterator[Move]:
        # A resumed session keeps its last agent and model, whatever the configuration says.
        current = {o.text("id"): o.text("currentValue") for o in result.children("configOptions")}
        # They are set last to first, since the efforts on offer depend on the model.
        wanted = {"effort": self.turn.effort, "mode": _AGENT, "model": self.turn.model}
        self._settings = [(key, v) for key, v in wanted.items() if v and v != current.get(key)]
        yield Opened(self.session, self.turn.model or current.get("model", ""))
        yield self._next()

    def on_result(self, method: str, result: Fields) -> Iterator[Move]:
        if method == "session/set_config_option":
            yield self._next()
        else:
            yield from super().on_result(method, result)

    def _next(self) -> Move:
        if not self._settings:
            return self.prompt()
        key, value = self._settings.pop()
        setting = {"sessionId": self.session, "configId": key, "value": value}
        return rpc.call("session/set_config_option", setting)

    def describe(self, tool: Fields) -> CliToolCall | None:
        # A call is "pending" until its input is whole. A request with no call has no name.
        if tool.text("status") == "pending" and "name" in tool:
            return None
        name, given = tool.text("name", "title"), tool.child("rawInput")
        actions = tuple(_actions(name, given)) or (Action("other", name),)
        return CliToolCall(tool.text("toolCallId"), name, given.raw, actions)


def _workspace_plugins(cwd: Path, env: Environment) -> Iterator[Path]:
    """Opencode loads these in spite of --pure and of a disabled project configuration."""
    for place in (cwd, *cwd.parents):
        if place == Path(env.get("HOME") or Path.home()):
            return
        yield from place.glob(".opencode/plugin*/*")
        for path in (*place.glob("opencode.json*"), *place.glob(".opencode/opencode.json*")):
            with suppress(OSError):
                # A key can be spelled with escapes.
                if path.is_file() and re.search(rb'"plugins?"|\\u00[67]', path.read_bytes()):
                    yield path
        if (place / ".git").exists():
            return


def _actions(name: str, given: Fields) -> Iterator[Action]:
    path = given.text("filePath", "path")
    match name:
        case "bash":
            yield Action("run", given.text("command"), folder=given.text("workdir"))
        case "read":
            yield Action("read", path)
        case "write":
            yield Action("write", path, new=given.text("content"))
        case "edit":
            yield Action("edit", path, old=given.text("oldString"), new=given.text("newString"))
        case "apply_patch":
            patch = given.text("patchText")
            for verb, target in _PATCHED_PATH.findall(patch):
                creates = verb in ("Add File", "Move to")
                yield Action("write" if creates else "edit", target.strip(), new=patch)
        case "grep":
            yield Action("search", path, pattern=given.text("pattern"))
        case "glob":
            yield Action("find", path, pattern=given.text("pattern"))
        case "todowrite" | "invalid":
            yield Action("note", name)
        # Opencode calls an MCP tool SERVER_TOOL, and none of its own has an underscore.
        case _ if "_" in name and name not in ("external_directory", "doom_loop"):
            yield Action("mcp", name.replace("_", "__", 1))


def _tokens(tokens: Fields) -> Tokens:
    read, write = tokens.child("cache").count("read"), tokens.child("cache").count("write")
    output = tokens.count("output") + tokens.count("reasoning")
    return Tokens(tokens.count("input") + read + write, output, read, write)


def _automatic(message: Fields) -> bool:
    """Whether Opencode wrote this user message itself, in the middle of a turn."""
    parts = message.children("parts")
    return all(part.get("synthetic") or part.text("type") == "compaction" for part in parts)
