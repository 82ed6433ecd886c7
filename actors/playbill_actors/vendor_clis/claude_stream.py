"""Claude Code's stream-json protocol, in both directions."""

from collections.abc import Iterator, Mapping

from attrs import evolve

from playbill_actors.vendor_clis.calls import Action, CliToolCall, CliToolResult
from playbill_actors.vendor_clis.command import SupervisedTurn
from playbill_actors.vendor_clis.fields import Fields, Message, UnknownMessage, flatten
from playbill_actors.vendor_clis.output import (
    Opened,
    Output,
    Result,
    Retrying,
    Spent,
    Text,
    Thinking,
    Tokens,
)
from playbill_actors.vendor_clis.reading import AskLeave, Dialogue, Move, Parser, Send

_CHATTER = ("system", "tool_progress", "keep_alive", "control_cancel_request")
_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_MODEL_USAGE = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")

# A subagent's own calls are asked about one by one, so starting it does nothing by itself.
_NOTES = (
    *("Agent", "Task", "TodoWrite", "ToolSearch", "StructuredOutput", "ExitPlanMode"),
    *("TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop"),
)


class ClaudeParser(Parser):
    """Text arrives as deltas and again as whole blocks; each piece is passed on once."""

    def __init__(self) -> None:
        self._streamed = {"text": "", "thinking": ""}
        self._usage: dict[str, object] = {}
        self.resets_at: float | None = None

    def read(self, message: Fields) -> Iterator[Output]:
        nested = bool(message.text("parent_tool_use_id"))
        match message.text("type"), message.text("subtype"):
            case "system", "init":
                yield Opened(message.text("session_id"), message.text("model"))
            case "system", "api_retry":
                status = message.count("error_status") or None
                yield Retrying(message.text("error"), status, message.count("retry_delay_ms") / 1e3)
            case "stream_event", _:
                if not nested:
                    yield from self._delta(message.child("event"))
            case "assistant", _:
                # An API error is dressed up as something the model said; the result repeats it.
                if not message.text("error"):
                    yield from self._blocks(message.child("message"), nested)
            case "user", _:
                for block in message.child("message").children("content"):
                    if block.text("type") == "tool_result":
                        content, failed = flatten(block.get("content")), block.get("is_error")
                        yield CliToolResult(block.text("tool_use_id"), content, failed is True)
            case "rate_limit_event", _:
                limit = message.child("rate_limit_info")
                spent = limit.text("status") == "rejected"
                self.resets_at = limit.number("resetsAt") if spent else None
            case "result", _:
                yield _result(message, self.resets_at)
            case kind, _ if kind not in _CHATTER:
                raise UnknownMessage

    def _delta(self, event: Fields) -> Iterator[Output]:
        match event.text("type"):
            case "message_start":
                self._streamed = dict.fromkeys(self._streamed, "")
                self._usage = dict(event.child("message", "usage").raw)
            case "message_delta":
                self._usage |= {key: n for key, n in event.child("usage").raw.items() if n}
                yield Spent(_tokens(Fields(self._usage)))
            case "content_block_delta":
                for kind in self._streamed:
                    if piece := event.child("delta").text(kind):
                        self._streamed[kind] += piece
                        yield Text(piece) if kind == "text" else Thinking(piece)

    def _blocks(self, message: Fields, nested: bool) -> Iterator[Output]:
        for block in message.children("content"):
            kind = block.text("type")
            if kind == "tool_use":
                yield _call(block.text("id"), block.text("name"), block.child("input"))
            elif kind in self._streamed and not nested:
                whole, streamed = block.text(kind), self._streamed[kind]
                rest = "" if whole in streamed else whole.removeprefix(streamed)
                self._streamed[kind] = streamed.partition(whole)[2] if whole else streamed
                if rest:
                    yield Text(rest) if kind == "text" else Thinking(rest)


class ClaudeDialogue(Dialogue):
    """A supervised turn of Claude Code, which asks by control requests in its stream."""

    def __init__(self, turn: SupervisedTurn) -> None:
        self._turn = turn
        self._parser = ClaudeParser()

    def open(self) -> Send:
        # Instructions go here and not in an argument, which has a size limit and is public.
        request = {"subtype": "initialize", "appendSystemPrompt": self._turn.instructions}
        return Send({"type": "control_request", "request_id": "open", "request": request})

    def read(self, message: Fields) -> Iterator[Move]:
        match message.text("type"):
            case "control_response":
                error = message.child("response").text("error")
                yield Result(False, error=error) if error else self._prompt()
            case "control_request":
                yield _asked(message.text("request_id"), message.child("request"))
            case "result" if self._turn.resume:
                # The totals of a resumed conversation include its earlier turns.
                result = _result(message, self._parser.resets_at)
                yield evolve(result, tokens=_tokens(message.child("usage")), cost=None)
            case _:
                yield from self._parser.read(message)

    def _prompt(self) -> Send:
        content: list[Message] = []
        for image in self._turn.images:
            source = {"type": "base64", "media_type": image.media_type, "data": image.base64}
            content.append({"type": "image", "source": source})
        content.append({"type": "text", "text": self._turn.prompt})
        # Without the flag, a leading "/" is a command and "@file" is read without asking.
        message = {"role": "user", "content": content}
        return Send({"type": "user", "message": message, "client_composed": True})


def _asked(request_id: str, request: Fields) -> Move:
    def respond(subtype: str, **body: object) -> Send:
        response = {"subtype": subtype, "request_id": request_id, **body}
        return Send({"type": "control_response", "response": response})

    if request.text("subtype") != "can_use_tool":
        return respond("error", error="Not supported by this host.")
    given = request.child("input")
    inputs: list[Mapping[str, object]] = [given.raw]

    def reply(allowed: bool, reason: str) -> Send:
        if allowed:
            return respond("success", response={"behavior": "allow", "updatedInput": inputs[-1]})
        return respond("success", response={"behavior": "deny", "message": reason})

    call_id = request.text("tool_use_id") or request_id
    call = _call(call_id, request.text("tool_name"), given)
    return AskLeave(evolve(call, revise=inputs.append), reply)


def _call(call_id: str, name: str, given: Fields) -> CliToolCall:
    path = given.text("file_path", "notebook_path", "path")
    match name:
        case "Bash" | "PowerShell" | "Monitor" if "command" in given:
            action = Action("run", given.text("command"))
        case "Read":
            action = Action("read", path)
        case "Write":
            action = Action("write", path, new=given.text("content"))
        case "Edit" | "MultiEdit" | "NotebookEdit":
            old, new = given.text("old_string"), given.text("new_string", "new_source")
            action = Action("edit", path, old=old, new=new)
        case "Grep":
            action = Action("search", path, pattern=given.text("pattern"))
        case "Glob":
            action = Action("find", path, pattern=given.text("pattern"))
        case _ if name.startswith("mcp__"):
            action = Action("mcp", name.removeprefix("mcp__"))
        case _:
            action = Action("note" if name in _NOTES else "other", name)
    return CliToolCall(call_id, name, given.raw, (action,))


def _tokens(usage: Fields, names: tuple[str, ...] = _USAGE) -> Tokens:
    fresh, output, read, write = map(usage.count, names)
    return Tokens(fresh + read + write, output, read, write)


def _total(result: Fields) -> Tokens:
    """Only the figures by model include subagents."""
    by_model = map(Fields, result.child("modelUsage").raw.values())
    total = sum((_tokens(usage, _MODEL_USAGE) for usage in by_model), Tokens())
    return total if total.input else _tokens(result.child("usage"))


def _result(message: Fields, resets_at: float | None) -> Result:
    # An API error still has the subtype "success".
    success = message.text("subtype") == "success" and message.get("is_error") is not True
    text = flatten(message.get("result"))
    return Result(
        success,
        text=text if success else "",
        error="" if success else text or flatten(message.get("errors")) or message.text("subtype"),
        status=message.count("api_error_status") or None,
        tokens=_total(message),
        cost=message.number("total_cost_usd"),
        data=message.get("structured_output"),
        resets_at=None if success else resets_at,
    )
