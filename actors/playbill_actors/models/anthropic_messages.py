"""Anthropic Messages, with thinking and prompt caching.

A message's `opaque` lists the reply's blocks in order. Calls are there by type alone, and so is
a lone text: the message itself holds them.
"""

import re
from collections.abc import Callable, Iterator

from playbill_actors.models.dialect import (
    Dialect,
    OpenCall,
    ReplyReader,
    billed,
    count_of,
    dump,
    filled,
    text_of,
)
from playbill_actors.models.protocol import ModelRequest
from playbill_events.agent import Stop
from playbill_events.base import Json
from playbill_events.messages import (
    AssistantMessage,
    Image,
    Message,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)

THINKING_BUDGET = 8000
_THOUGHTS = ("thinking", "redacted_thinking")
_VERSION = re.compile(r"claude-(?:[a-z]+-)?(\d{1,2})(?:[-.](\d)(?!\d))?")
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}


class Messages(Dialect):
    """The dialect of Anthropic's Messages API."""

    path = "/v1/messages"
    OPTIONAL = {
        "prompt caching": "cache_control",
        "thinking": "thinking",
        "long replies": r"max_tokens: \d+ > \d+",
    }

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name, url)
        found = _VERSION.search(name)
        self._version = (int(found[1]), int(found[2] or 0)) if found else None

    def headers(self, key: str | None, bearer: bool | None) -> dict[str, str]:
        headers = {"anthropic-version": "2023-06-01"}
        if key and bearer is not True:
            headers["x-api-key"] = key
        if key and bearer is not False:
            headers["authorization"] = f"Bearer {key}"
        return headers

    def reader(self, stream: Callable[[str, str], None]) -> ReplyReader:
        return MessagesReader(stream)

    def opening(self) -> dict[str, Json]:
        return {"model": self.name, "stream": True}

    def begin(self, request: ModelRequest) -> bytes:
        cached = request.purpose == "turn" and "prompt caching" not in self.refused
        self._mark = {"cache_control": {"type": "ephemeral"}} if cached else {}
        self._role = b""
        self._after_result = False
        self._opened_with_thought: bool | None = None
        head = self.opening()
        if request.effort:
            head["output_config"] = {"effort": request.effort}
        if request.system.strip():
            head["system"] = [_text(request.system) | self._mark]
        if request.tools:
            head["tools"] = list(map(_tool, request.tools))
        return dump({**head, "messages": []})[:-2]

    def encode(self, message: Message) -> bytes:
        """Leaves the last block open, so that `end` can mark it as the end of the cache."""
        if isinstance(message, AssistantMessage):
            role, blocks = b"assistant", list(_reply(message))
            if self._opened_with_thought is None:
                self._opened_with_thought = blocks[0]["type"] in _THOUGHTS
        elif isinstance(message, ToolResult):
            role, blocks = b"user", [_result(message)]
        else:
            role, blocks = b"user", _content(message.text, message.images)
            if not self._after_result:
                self._opened_with_thought = None
        if role != self._role:
            self._after_result = isinstance(message, ToolResult)
            before = b"}]}," if self._role else b""
            if not self._role and role == b"assistant":
                before = dump({"role": "user", "content": filled("")}) + b","
            before += b'{"role":"%s","content":[' % role
        else:
            before = b"},"
        self._role = role
        return before + dump(blocks)[1:-2]

    def end(self, request: ModelRequest) -> bytes:
        mark = b"," + dump(self._mark)[1:-1] if self._mark else b""
        return mark + b"}]}]," + dump(self._limits())[1:]

    def _limits(self) -> Json:
        version = self._version or (3, 5)
        if "long replies" in self.refused or version < (3, 5):
            return {"max_tokens": 4096}
        if version < (3, 7):
            return {"max_tokens": 8192}
        limits: dict[str, Json] = {"max_tokens": 32000}
        if "thinking" in self.refused:
            return limits
        if version >= (4, 6):
            limits["thinking"] = {"type": "adaptive", "display": "summarized"}
        elif self._opened_with_thought is not False:
            # These models cannot start to think in a tool loop that another model began.
            limits["thinking"] = {"type": "enabled", "budget_tokens": THINKING_BUDGET}
        return limits


def _tool(tool: ToolSpec) -> Json:
    # The API refuses these at the top level. The tool still checks its arguments.
    schema = {k: v for k, v in tool.parameters.items() if k not in ("oneOf", "anyOf", "allOf")}
    schema["type"] = "object"
    return {"name": tool.name, "description": tool.description, "input_schema": schema}


def _text(text: str) -> dict[str, Json]:
    return {"type": "text", "text": filled(text)}


def _content(text: str, images: tuple[Image, ...]) -> list[Json]:
    sources = ({"type": "base64", "media_type": i.media_type, "data": i.data} for i in images)
    blocks: list[Json] = [{"type": "image", "source": source} for source in sources]
    return [*blocks, _text(text)] if text.strip() or not images else blocks


def _result(result: ToolResult) -> Json:
    content = _content(result.text, result.images) if result.images else filled(result.text)
    block = {"type": "tool_result", "tool_use_id": result.call_id, "content": content}
    return {**block, "is_error": True} if result.is_error else block


def _use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _reply(message: AssistantMessage) -> Iterator[Json]:
    calls = list(reversed(message.calls))
    said = False
    for block in message.opaque if isinstance(message.opaque, list) else ():
        if block["type"] in _THOUGHTS:
            yield block
        elif block["type"] == "tool_use" and calls:
            yield _use(calls.pop())
        elif block["type"] == "text" and (text := block.get("text", message.text)).strip():
            said = True
            yield _text(text)
    if not said and (message.text.strip() or not message.calls):
        yield _text(message.text)
    yield from map(_use, reversed(calls))


class _Block:
    def __init__(self, start: Json) -> None:
        self.start, self.type = start, start["type"]
        self.words = [text_of(start.get("thinking") or start.get("text"))]
        self.signature = text_of(start.get("signature"))
        self.call = OpenCall(start.get("id"), start.get("name"))


class MessagesReader(ReplyReader):
    """Builds one reply from the events of the Messages API."""

    def __init__(self, stream: Callable[[str, str], None]) -> None:
        super().__init__(stream)
        self._blocks: list[_Block] = []
        self._at_index: dict[Json, _Block] = {}
        self._counts: dict[str, Json] = {}

    def take(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._at_index[event.get("index")] = self._start(event["content_block"])
            case "content_block_delta":
                self._extend(self._at_index[event.get("index")], event["delta"])
            case "message_delta":
                self._count(event.get("usage"))
                if reason := event["delta"].get("stop_reason"):
                    self._finish(reason, event["delta"].get("stop_details"))
            case "message_stop":
                self.done = True

    def take_whole(self, reply: Json) -> None:
        for block in reply["content"]:
            self._start(block)
        self._count(reply.get("usage"))
        self._finish(reply.get("stop_reason"), reply.get("stop_details"))

    def opaque(self) -> Json:
        lone = sum(block.type == "text" for block in self._blocks) == 1
        layout: list[Json] = []
        for block in self._blocks:
            words = "".join(block.words)
            if block.type == "thinking" and block.signature:
                layout.append(block.start | {"thinking": words, "signature": block.signature})
            elif block.type == "redacted_thinking":
                layout.append(block.start)
            elif block.type == "text" and not lone:
                layout.append({"type": "text", "text": words})
            elif block.type in ("text", "tool_use"):
                layout.append({"type": block.type})
        return layout if any(block["type"] in _THOUGHTS for block in layout) else None

    def _start(self, start: Json) -> _Block:
        self._blocks.append(block := _Block(start))
        if block.type == "tool_use":
            self.calls.append(block.call)
        self.say(start.get("text"), start.get("thinking"))
        return block

    def _extend(self, block: _Block, delta: Json) -> None:
        self.say(delta.get("text"), delta.get("thinking"))
        block.words.append(text_of(delta.get("text") or delta.get("thinking")))
        block.signature += text_of(delta.get("signature"))
        block.call.add(delta.get("partial_json"))

    def _finish(self, reason: Json, details: Json) -> None:
        self.stop, self.promised_calls = _STOPS.get(reason, "end"), reason == "tool_use"
        if self.stop == "refusal" and isinstance(details, dict):
            category = text_of(details.get("category"))
            said = category and f"Category: {category}.", text_of(details.get("explanation"))
            self.refusal = " ".join(filter(None, said))
        for block in self._blocks:
            if not block.call.arguments:
                block.call.add(block.start.get("input"))

    def _count(self, counts: Json) -> None:
        self._counts |= {
            key: value for key, value in (counts or {}).items() if value or key == "cost"
        }
        read = count_of(self._counts, "cache_read_input_tokens")
        written = count_of(self._counts, "cache_creation_input_tokens")
        sent = count_of(self._counts, "input_tokens") + read + written
        received = count_of(self._counts, "output_tokens")
        self.usage = Usage(sent, received, read, written, billed(self._counts))
