"""Google's Gemini CLI."""

import re
from collections.abc import Iterator
from pathlib import Path

from attrs import evolve

from playbill_actors.vendor_clis.acp import AcpDialogue
from playbill_actors.vendor_clis.adapter import Adapter, Draft, Environment
from playbill_actors.vendor_clis.calls import Action, CliToolCall, CliToolResult
from playbill_actors.vendor_clis.command import Command, SupervisedTurn
from playbill_actors.vendor_clis.fields import Fields, UnknownMessage, flatten
from playbill_actors.vendor_clis.output import Opened, Output, Result, Text, Tokens
from playbill_actors.vendor_clis.reading import Dialogue, Move, Parser

_POLICY = Path(__file__).with_name("gemini_policy.toml")
_TRUST = "GEMINI_CLI_TRUST_WORKSPACE"
_NOTES = ("update_topic", "write_todos", "list_background_processes", "read_background_output")


class GeminiParser(Parser):
    """Reads the JSON lines of an unattended Gemini CLI."""

    def __init__(self) -> None:
        self._text = ""
        self._error = ""

    def read(self, message: Fields) -> Iterator[Output]:
        match message.text("type"):
            case "init":
                yield Opened(message.text("session_id"), message.text("model"))
            case "message":
                text = flatten(message.get("content"))
                if message.text("role") == "assistant" and text:
                    self._text += text
                    yield Text(text)
            case "tool_use":
                self._text = ""
                given = message.child("parameters").raw
                yield CliToolCall(message.text("tool_id"), message.text("tool_name"), given)
            case "tool_result":
                content = message.text("output") or message.child("error").text("message")
                failed = message.get("status") == "error"
                yield CliToolResult(message.text("tool_id"), content, failed)
            case "error":
                self._error = message.text("message")
            case "result":
                stats = message.child("stats")
                tokens = Tokens(*map(stats.count, ("input_tokens", "output_tokens", "cached")))
                if message.text("status") == "success":
                    yield Result(True, self._text, tokens=tokens)
                else:
                    error = message.child("error").text("message") or self._error
                    yield Result(False, error=error, tokens=tokens)
            case _:
                raise UnknownMessage


class Gemini(Adapter):
    """The adapter of Google's Gemini CLI."""

    id = "gemini"
    aliases = ("google",)
    title = "Gemini CLI"
    package = "@google/gemini-cli"
    sign_in = "gemini"
    parser = GeminiParser
    feature_signs = {
        "supportsStreamJson": "--output-format",
        "supportsAutoApprove": r"--yolo\b",
        "supportsModel": r"--model\b|\s-m\b",
        "supportsResume": r"--resume\b",
        "supportsAdminPolicy": "--admin-policy",
        "supportsPermissionRoute": r"(?s)^(?=.*--acp\b)(?=.*--policy\b)",
    }
    lacks = ("supportsJsonSchema", "supportsMcpConfig", "supportsEffort")
    levels = {"level1": ("flash-lite", None), "level2": ("flash", None), "level3": ("pro", None)}
    efforts = ()
    reserved_variables = (_TRUST, "GEMINI_SANDBOX", "GEMINI_SANDBOX_PROXY_COMMAND", "SANDBOX_FLAGS")

    def credential_files(self, home: Path, env: Environment) -> Iterator[Path]:
        folder = Path(env.get("GEMINI_CLI_HOME") or home) / ".gemini"
        yield folder / "oauth_creds.json"
        yield folder / "gemini-credentials.json"

    def compose(self, draft: Draft) -> None:
        # Unattended, Gemini refuses to start in a folder that it does not trust.
        draft.env[_TRUST] = "true"
        if draft.options.wants_json:
            draft.wish("supportsStreamJson", "json", "--output-format", "stream-json")
        draft.name_model("-m")
        if draft.effort:
            draft.warn("reasoning", "Gemini CLI has no option for reasoning effort.")
        draft.approve_all("--yolo")
        draft.resume("--resume", "--resume", "latest")

    def prompt_args(self, prompt: str | None) -> tuple[str, ...]:
        if prompt is None:
            return ()
        return (f"--prompt={prompt}",) if prompt.startswith("-") else ("-p", prompt)

    def exit_status(self, exit_code: int) -> int | None:
        # The exit code is the HTTP status modulo 256, and 41 means no sign-in.
        if exit_code == 41:
            return 401
        return next((s for s in (400, 401, 403, 404, 429, 500, 503) if s % 256 == exit_code), None)

    def route(self, turn: SupervisedTurn, env: Environment) -> tuple[Command, Dialogue]:
        args = ["--acp", "--approval-mode", "default", "--policy", str(_POLICY)]
        if turn.model:
            args += ["-m", turn.model]
        own = {_TRUST: "true" if turn.trusted else "false"}
        return Command(self.binary, args, own, turn.cwd), GeminiDialogue(turn)


class GeminiDialogue(AcpDialogue):
    """Gemini sends no tool input, so a call is pieced together from what it shows a person."""

    def on_result(self, method: str, result: Fields) -> Iterator[Move]:
        used = result.child("_meta", "quota").children("model_usage")
        most = max(used, key=lambda u: u.child("token_count").count("input_tokens"), default=None)
        for move in super().on_result(method, result):
            if most and isinstance(move, Result):
                move = evolve(move, model=most.text("model"))
            yield move

    def describe(self, tool: Fields) -> CliToolCall | None:
        call_id, title = tool.text("toolCallId"), tool.text("title")
        name = call_id.partition("__")[0]
        paths = [place.text("path") for place in tool.children("locations")]
        diffs = [block for block in tool.children("content") if block.text("type") == "diff"]
        mcp = tool.child("_meta", "gemini-cli", "mcp")
        actions: list[Action] = []
        match tool.text("kind"):
            case _ if mcp:
                actions = [Action("mcp", f"{mcp.text('server_name')}__{mcp.text('tool_name')}")]
            case _ if name.startswith("mcp_") and tool.text("status") == "pending":
                # Only the request that follows names the server.
                return None
            case _ if name in _NOTES:
                actions = [Action("note", name)]
            case "execute":
                folder = re.match(r"\[in (.*?)\](?: |$)", flatten(tool.get("content")))
                actions = [Action("run", title, folder=folder[1] if folder else "")]
            case "edit":
                actions = [_change(diff) for diff in diffs] or [Action("edit", p) for p in paths]
            case "read":
                actions = [Action("read", path) for path in paths]
            case "search":
                actions = [_search(name, title)]
        actions = actions or [Action("other", name)]
        return CliToolCall(call_id, name, {"title": title}, tuple(actions))


def _change(diff: Fields) -> Action:
    old, new = diff.text("oldText"), diff.text("newText")
    return Action("edit" if old else "write", diff.text("path"), old=old, new=new)


def _search(name: str, title: str) -> Action:
    quoted = re.match(r"'(.*)'", title, re.DOTALL)
    if name == "list_directory":
        return Action("find", title, pattern="*")
    if name in ("grep_search", "glob") and quoted:
        return Action("find" if name == "glob" else "search", "", pattern=quoted[1])
    return Action("other", name)
