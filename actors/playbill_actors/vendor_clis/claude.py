"""Claude Code."""

import json
from collections.abc import Iterator
from pathlib import Path

from playbill_actors.vendor_clis.adapter import Adapter, Draft, Environment, fits_argument
from playbill_actors.vendor_clis.claude_stream import ClaudeDialogue, ClaudeParser
from playbill_actors.vendor_clis.command import Command, SupervisedTurn
from playbill_actors.vendor_clis.reading import Dialogue

# An "ask" rule outranks every "allow" rule in the user's settings, but no "deny" rule.
_ASK_ALWAYS: dict[str, object] = {"permissions": {"ask": ["*"]}}

# These need Claude's own terminal, outlive the turn, or move the work out of the workspace.
_WITHHELD = "AskUserQuestion,EnterPlanMode,EnterWorktree,CronCreate,ScheduleWakeup"


class Claude(Adapter):
    """The adapter of Anthropic's Claude Code."""

    id = "claude"
    aliases = ("anthropic",)
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    sign_in = "claude auth login"
    parser = ClaudeParser
    feature_signs = {
        "supportsOutputFormat": "--output-format",
        "supportsStreamJson": "stream-json",
        "supportsJsonSchema": "--json-schema",
        "supportsAutoApprove": "--dangerously-skip-permissions",
        "supportsIncludePartials": "--include-partial-messages",
        "supportsVerbose": "--verbose",
        "supportsModel": "--model",
        "supportsEffort": "--effort",
        "supportsSettings": "--settings",
        "supportsMcpConfig": "--mcp-config",
        "supportsResume": "--resume",
        "supportsTools": r"--tools\b",
        "supportsStrictMcpConfig": "--strict-mcp-config",
        "supportsNoSessionPersistence": "--no-session-persistence",
        "supportsPermissionRoute": r'(?s)--permission-mode.*"manual"',
    }
    levels = {"level1": ("haiku", None), "level2": ("sonnet", None), "level3": ("opus", None)}
    efforts = ("low", "medium", "high", "xhigh", "max")
    reserved_variables = ("CLAUDE_CODE_SHELL", "CLAUDE_CODE_SHELL_PREFIX", "CLAUDE_ENV_FILE")

    def credential_files(self, home: Path, env: Environment) -> Iterator[Path]:
        yield Path(env.get("CLAUDE_CONFIG_DIR") or home / ".claude") / ".credentials.json"

    def compose(self, draft: Draft) -> None:
        options = draft.options
        draft.args.append("--print")
        if options.mcp_config:
            draft.need("supportsMcpConfig", "mcpConfig", "--mcp-config", *options.mcp_config)
        draft.args += ["--input-format", "text"]
        if style := options.output_format:
            draft.wish("supportsOutputFormat", "output-format", "--output-format", style)
        if style == "stream-json":
            draft.wish("supportsVerbose", "verbose", "--verbose")
            draft.wish("supportsIncludePartials", "partials", "--include-partial-messages")
        schema = draft.enforceable("supportsJsonSchema") or {}
        text = json.dumps(schema, separators=(",", ":"))
        if schema.get("type") == "object" and options.wants_json and fits_argument(text):
            draft.args += ["--json-schema", text]
            draft.schema_mode = "strict"
        draft.name_model("--model")
        if draft.effort:
            draft.wish("supportsEffort", "reasoning", "--effort", draft.effort)
        draft.approve_all("--dangerously-skip-permissions")
        draft.resume("--resume", "--continue")

    def route(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        args = ["--print", "--verbose", "--include-partial-messages"]
        args += ["--input-format", "stream-json", "--output-format", "stream-json"]
        args += ["--permission-prompt-tool", "stdio", "--permission-mode", "manual"]
        settings = _ASK_ALWAYS | ({"disableAllHooks": True} if turn.hooked else {})
        args += ["--disallowed-tools", _WITHHELD, "--settings", json.dumps(settings)]
        # Unless named here, these two are left out in favour of commands. They are still asked for.
        args += ["--allowed-tools", "Grep,Glob"]
        if not turn.trusted:
            args += ["--setting-sources", "user"]
        if turn.model:
            args += ["--model", turn.model]
        if turn.effort:
            args += ["--effort", turn.effort]
        if turn.resume:
            args += ["--resume", turn.resume]
        # The turn ends at the first result, and whatever still ran would be cut off.
        own = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
        return Command(self.binary, args, own, turn.cwd), ClaudeDialogue(turn)
