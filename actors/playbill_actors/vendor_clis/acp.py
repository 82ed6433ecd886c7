"""The client's side of the Agent Client Protocol, the route of Gemini CLI and Opencode."""

from abc import abstractmethod
from collections.abc import Iterator

from attrs import evolve

from playbill_actors.vendor_clis import rpc
from playbill_actors.vendor_clis.calls import CliToolCall, CliToolResult
from playbill_actors.vendor_clis.command import SupervisedTurn
from playbill_actors.vendor_clis.fields import Fields, Message, flatten
from playbill_actors.vendor_clis.output import Opened, Result, Text, Thinking, Tokens
from playbill_actors.vendor_clis.reading import AskLeave, Move, Send

_AUTH_REQUIRED = -32000


class AcpDialogue(rpc.RpcDialogue):
    """A supervised turn over the Agent Client Protocol, in which we are the editor."""

    def __init__(self, turn: SupervisedTurn) -> None:
        self.turn = turn
        self.session = turn.resume or ""
        # Loading a session plays its history back, which is not news.
        self.live = False
        self._text = ""
        self._tools: dict[str, dict[str, object]] = {}
        self._announced: set[str] = set()
        self._waiting: dict[str, tuple[object, Fields]] = {}

    @abstractmethod
    def describe(self, tool: Fields) -> CliToolCall | None:
        """The call that these updates amount to, or None while its input is still unknown."""

    def tokens(self, result: Fields) -> Tokens:
        usage = result.child("usage")
        output = usage.count("outputTokens") + usage.count("thoughtTokens")
        total = usage.count("totalTokens") or usage.count("inputTokens") + output
        cached = usage.count("cachedReadTokens"), usage.count("cachedWriteTokens")
        return Tokens(total - output, output, *cached)

    def open(self) -> Send:
        hello = {"protocolVersion": 1, "clientCapabilities": {}, "clientInfo": rpc.CLIENT}
        return rpc.call("initialize", hello)

    def on_result(self, method: str, result: Fields) -> Iterator[Move]:
        place = {"cwd": self.turn.cwd, "mcpServers": []}
        match method:
            case "initialize" if self.session:
                quiet = "resume" in result.child("agentCapabilities", "sessionCapabilities")
                method = "session/resume" if quiet else "session/load"
                yield rpc.call(method, {**place, "sessionId": self.session})
            case "initialize":
                yield rpc.call("session/new", place)
            case "session/new" | "session/load" | "session/resume":
                self.session = result.text("sessionId") or self.session
                yield from self.on_session(result)
            case "session/prompt":
                reason, tokens = result.text("stopReason"), self.tokens(result)
                if reason == "end_turn":
                    yield Result(True, self._text, tokens=tokens)
                else:
                    yield Result(False, error=f"the turn stopped with {reason}", tokens=tokens)

    def on_session(self, result: Fields) -> Iterator[Move]:
        yield Opened(self.session, result.child("models").text("currentModelId"))
        yield self.prompt()

    def prompt(self) -> Send:
        text = self.turn.prompt
        if self.turn.instructions and not self.turn.resume:
            text = f"{self.turn.instructions}\n\n{text}"
        if text.lstrip().startswith(("/", "$")):
            # The CLI would take it for one of its own commands.
            text = f"Message:\n{text}"
        content: list[Message] = [{"type": "text", "text": text}]
        for image in self.turn.images:
            content.append({"type": "image", "mimeType": image.media_type, "data": image.base64})
        self.live = True
        return rpc.call("session/prompt", {"sessionId": self.session, "prompt": content})

    def on_error(self, method: str, error: Fields) -> Result:
        result = super().on_error(method, error)
        if error.count("code") == _AUTH_REQUIRED:
            return evolve(result, error=f"Authentication required: {result.error}")
        if method in ("session/load", "session/resume"):
            return evolve(result, error=f"Session not found: {result.error}")
        return result

    def on_notice(self, method: str, params: Fields) -> Iterator[Move]:
        if method != "session/update" or not self.live:
            return
        update = params.child("update")
        text = update.child("content").text("text")
        match update.text("sessionUpdate"):
            case "agent_message_chunk" if text:
                self._text += text
                yield Text(text)
            case "agent_thought_chunk" if text:
                yield Thinking(text)
            case "tool_call" | "tool_call_update":
                self._text = ""
                yield from self._update(update)

    def on_request(self, request_id: object, method: str, params: Fields) -> Iterator[Move]:
        if method != "session/request_permission":
            yield rpc.refuse(request_id)
            return
        tool = params.child("toolCall")
        call_id = tool.text("toolCallId")
        self._tools[call_id] = {**tool.raw, **self._tools.get(call_id, {})}
        self._waiting[call_id] = (request_id, params)
        yield from self._ask(call_id)

    def _update(self, update: Fields) -> Iterator[Move]:
        call_id, status = update.text("toolCallId"), update.text("status")
        known = self._tools.setdefault(call_id, {"name": update.text("title")})
        known |= {key: value for key, value in update.raw.items() if value}
        done = status in ("completed", "failed")
        call = self.describe(Fields(known))
        if call is None and done:
            call = CliToolCall(call_id, Fields(known).text("name"))
        if call is not None and call_id not in self._announced:
            self._announced.add(call_id)
            yield call
        yield from self._ask(call_id)
        if done:
            del self._tools[call_id]
            self._announced.discard(call_id)
            yield _finished(update)

    def _ask(self, call_id: str) -> Iterator[Move]:
        # A request can overtake the update that says what the call is.
        call = self.describe(Fields(self._tools[call_id])) if call_id in self._waiting else None
        if call is None:
            return
        request_id, params = self._waiting.pop(call_id)
        options = {o.text("kind"): o.text("optionId") for o in params.children("options")}

        def reply(allowed: bool, reason: str) -> Send:
            # Never "always": the next call must come to the caller's rules too.
            option = options.get("allow_once" if allowed else "reject_once")
            chosen = {"outcome": "selected", "optionId": option}
            outcome = chosen if option else {"outcome": "cancelled"}
            return rpc.respond(request_id, {"outcome": outcome})

        yield AskLeave(call, reply)


def _finished(update: Fields) -> CliToolResult:
    raw = update.child("rawOutput")
    blocks = [b.get("content") for b in update.children("content") if "content" in b]
    failed = update.text("status") == "failed" or raw.child("metadata").count("exit") != 0
    return CliToolResult(update.text("toolCallId"), raw.text("output") or flatten(blocks), failed)
