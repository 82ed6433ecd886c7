"""Claude Code."""

import json
from collections.abc import Iterator
from pathlib import Path

from playbill_actors.vendor_clis.adapter import Adapter, Draft, Environment, fits_argument
from playbill_actors.vendor_clis.claude_stream import ClaudeDialogue, ClaudeParser
from playbill_actors.vendor_clis.command import Command, SupervisedTurn
from playbill_actors.vendor_clis.reading import Dialogue, Parser

# An "ask" rule outranks every "allow" rule in the user's settings, but no "deny" rule.
_ASK_ALWAYS = json.dumps({"permissions": {"ask": ["*"]}})

# These need Claude's own terminal, outlive the turn, or move the work out of the workspace.
_WITHHELD = "AskUserQuestion,EnterPlanMode,EnterWorktree,CronCreate,ScheduleWakeup"


class Claude(Adapter):
    """The adapter of Anthropic's Claude Code."""

    id = "claude"
    aliases = ("anthropic",)
    title = "Claude Code"
    package = "@anthropic-ai/claude-code"
    sign_in = "claude auth login"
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
        schema = json.dumps(options.schema, separators=(",", ":"))
        if (
            options.schema is not None
            and options.schema.get("type") == "object"
            and options.strict_schema
            and options.wants_json
            and options.supports("supportsJsonSchema")
            and fits_argument(schema)
        ):
            draft.args += ["--json-schema", schema]
            draft.enforces_schema = True
        if options.model:
            draft.wish("supportsModel", "model", "--model", options.model)
        if options.effort:
            draft.wish("supportsEffort", "reasoning", "--effort", options.effort)
        if options.auto_approve:
            draft.wish("supportsAutoApprove", "auto-approve", "--dangerously-skip-permissions")
        if options.resume:
            draft.need("supportsResume", "resumeSessionId", "--resume", options.resume)
        elif options.continue_last:
            draft.need("supportsResume", "continueSession", "--continue")

    def prompt_args(self, prompt: str | None) -> tuple[str, ...]:
        return () if prompt is None else ("--", prompt)

    def parser(self) -> Parser:
        return ClaudeParser()

    def route(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        args = ["--print", "--verbose", "--include-partial-messages"]
        args += ["--input-format", "stream-json", "--output-format", "stream-json"]
        args += ["--permission-prompt-tool", "stdio", "--permission-mode", "manual"]
        args += ["--disallowed-tools", _WITHHELD, "--settings", _ASK_ALWAYS]
        # Unless named here, these two are left out in favour of commands. They are still asked for.
        args += ["--allowed-tools", "Grep,Glob"]
        if not turn.trusted:
            args += ["--setting-sources", "user"]
        if turn.model:
            args += ["--model", turn.model]
        if turn.resume:
            args += ["--resume", turn.resume]
        # The turn ends at the first result, and whatever still ran would be cut off.
        own = {"CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1"}
        command = Command(binary=self.binary, args=tuple(args), env=own, cwd=turn.cwd)
        return command, ClaudeDialogue(turn)
