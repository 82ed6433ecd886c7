"""OpenAI Responses. The vendor stores nothing: encrypted reasoning travels in the history.

A message's `opaque` lists the reply's output items in order. Calls are there without their
arguments, and a lone text without its words, which the message itself holds.
"""

import re
from collections.abc import Callable, Iterator

from playbill_actors.models.dialect import (
    FILTERED,
    Dialect,
    OpenCall,
    ReplyReader,
    billed,
    count_of,
    data_url,
    dump,
    filled,
    text_of,
)
from playbill_actors.models.failures import failure
from playbill_actors.models.protocol import ModelRequest
from playbill_events.base import Json
from playbill_events.messages import AssistantMessage, Image, Message, ToolCall, ToolResult, Usage

_REASONS = re.compile(r"(?!.*-chat)(openai\.)?(o\d|gpt-[5-9]|gpt-\d\d|codex)")
_PATCHES = re.compile(r"(?!.*-chat)(openai/)?gpt-(5\.[1-9]|[6-9]|\d\d)")
"""The models that take the API's own `apply_patch` tool."""
_PATCH = "apply_patch"


class Responses(Dialect):
    """The dialect of OpenAI's Responses API."""

    path = "/responses"
    OPTIONAL = {
        "reasoning summaries": r"reasoning\.summary|reasoning summar|parameter.*'reasoning'",
        "encrypted reasoning": "encrypted.content is not supported",
        "the API's own patch tool": r"apply_patch|tools\W+\d+\W+type",
    }

    @property
    def native_tools(self) -> tuple[str, ...]:
        return (_PATCH,) if _PATCHES.match(self.name) else ()

    def reader(self, stream: Callable[[str, str], None]) -> ReplyReader:
        return ResponsesReader(stream)

    def begin(self, request: ModelRequest) -> bytes:
        head: dict[str, Json] = {"model": self.name, "stream": True, "store": False}
        if _REASONS.match(self.name):
            if "encrypted reasoning" not in self.refused:
                head["include"] = ["reasoning.encrypted_content"]
            if "reasoning summaries" not in self.refused:
                head["reasoning"] = {"summary": "auto"}
        if request.effort:
            head.setdefault("reasoning", {})["effort"] = request.effort
        if request.system:
            head["instructions"] = request.system
        # Where the server refuses it, it is offered as an ordinary function.
        self._patches = "the API's own patch tool" not in self.refused and any(
            tool.name == _PATCH for tool in request.tools
        )
        self._patch_ids: set[str] = set()
        for tool in request.tools:
            # Strict mode, the default here, would make every optional argument required.
            spec = {"type": "function", "name": tool.name, "strict": False}
            spec |= {"description": tool.description, "parameters": tool.parameters}
            native = self._patches and tool.name == _PATCH
            head.setdefault("tools", []).append({"type": _PATCH} if native else spec)
        self._comma = b""
        return dump({**head, "input": []})[:-2]

    def encode(self, message: Message) -> bytes:
        before, self._comma = self._comma, b","
        if isinstance(message, AssistantMessage):
            self._patch_ids = {
                call.id for call in message.calls if self._patches and _is_patch(call)
            }
            return before + b",".join(map(dump, _output(message, self._patch_ids)))
        if isinstance(message, ToolResult) and message.call_id in self._patch_ids:
            status = "failed" if message.is_error else "completed"
            told = {"call_id": message.call_id, "status": status, "output": message.text}
            return before + dump({"type": "apply_patch_call_output", **told})
        content = _content(message.text, message.images)
        if isinstance(message, ToolResult):
            result = {"call_id": message.call_id, "output": content}
            return before + dump({"type": "function_call_output", **result})
        return before + dump({"role": "user", "content": content})

    def end(self, request: ModelRequest) -> bytes:
        return b"]}"


def _content(text: str, images: tuple[Image, ...]) -> Json:
    if not images:
        return filled(text)
    words = [{"type": "input_text", "text": text}] if text.strip() else []
    pictures = [{"type": "input_image", "image_url": data_url(i), "detail": "auto"} for i in images]
    return pictures + words


def _output(message: AssistantMessage, patch_ids: set[str]) -> Iterator[Json]:
    calls = list(reversed(message.calls))
    said = False
    reasoning: list[Json] = []
    for item in message.opaque if isinstance(message.opaque, list) else ():
        if item["type"] == "reasoning":
            reasoning.append(item)
            continue
        if item["type"] == "message":
            item, said = _said(message.text) | item, True
        elif calls:
            made = _called(calls.pop(), patch_ids)
            if made["type"] != item["type"]:
                # Neither its id nor the reasoning that is bound to that id fits another type.
                item, reasoning = {}, []
            item = item | made
        else:
            break
        # Reasoning is refused without the item that it led to.
        yield from reasoning
        yield item
        reasoning = []
    if not said and (message.text or not message.calls):
        yield _said(filled(message.text))
    yield from (_called(call, patch_ids) for call in reversed(calls))


def _said(text: str) -> dict[str, Json]:
    part = {"type": "output_text", "text": text, "annotations": []}
    return {"type": "message", "role": "assistant", "content": [part]}


def _is_patch(call: ToolCall) -> bool:
    match call.arguments:
        case {"type": "create_file" | "update_file", "path": str(), "diff": str(), **rest}:
            return call.name == _PATCH and not rest
        case {"type": "delete_file", "path": str(), **rest}:
            return call.name == _PATCH and not rest
    return False


def _called(call: ToolCall, patch_ids: set[str]) -> dict[str, Json]:
    if call.id in patch_ids:
        made = {"call_id": call.id, "status": "completed", "operation": call.arguments}
        return {"type": "apply_patch_call", **made}
    fields = {"call_id": call.id, "name": call.name, "arguments": dump(call.arguments).decode()}
    return {"type": "function_call", **fields}


class ResponsesReader(ReplyReader):
    """Deltas are only shown. The reply is made of finished items."""

    def __init__(self, stream: Callable[[str, str], None]) -> None:
        super().__init__(stream)
        self._items: list[Json] = []
        self._arguments: dict[Json, list[str]] = {}
        self._layout: list[Json] = []

    def take(self, event: Json) -> None:
        match text_of(event.get("type")).removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self.say(event.get("delta"))
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self.say(thinking=event.get("delta"))
            case "reasoning_summary_part.added" if any(self.thinking):
                self.say(thinking="\n\n")
            case "function_call_arguments.delta":
                self._arguments.setdefault(event.get("item_id"), []).append(event["delta"])
            case "output_item.done":
                self._items.append(event["item"])
            case "completed" | "failed" | "done":
                self.take_whole(event["response"])
            case "incomplete":
                self.take_whole({**event["response"], "status": "incomplete"})

    def take_whole(self, reply: Json) -> None:
        if reply.get("error") or reply.get("status") in ("failed", "cancelled"):
            raise failure(200, reply.get("error") or "The server gave up on the reply.")
        if self.done:
            return
        self.done, self.stop = True, "end"
        if reply.get("status") == "incomplete":
            reason = (reply.get("incomplete_details") or {}).get("reason")
            self.stop = "refusal" if reason == "content_filter" else "length"
            self.refusal = FILTERED if reason == "content_filter" else ""
        counts = reply.get("usage")
        self.usage = Usage(
            count_of(counts, "input_tokens"),
            count_of(counts, "output_tokens"),
            count_of(counts, "input_tokens_details", "cached_tokens"),
            count_of(counts, "input_tokens_details", "cache_write_tokens"),
            billed(counts),
        )
        items = max(self._items, reply.get("output") or [], key=len)
        texts = [item for item in items if item.get("type") == "message"]
        if words := "\n\n".join(_words(item.get("content")) for item in texts):
            self.text = [words]
        for item in items:
            self._take_item(item, lone=len(texts) == 1)

    def opaque(self) -> Json:
        needed = any(item["type"] == "reasoning" or "phase" in item for item in self._layout)
        return self._layout if needed else None

    def _take_item(self, item: Json, lone: bool) -> None:
        match item.get("type"):
            case "reasoning":
                if not any(self.thinking):
                    self.thinking = [_words(item.get("summary") or item.get("content"))]
                # With nothing stored, the server could not look one up by its id alone.
                if item.get("encrypted_content") or item.get("content"):
                    self._layout.append({k: v for k, v in item.items() if v is not None})
            case "message":
                if any(part.get("type") == "refusal" for part in item.get("content") or ()):
                    self.stop = "refusal"
                self._keep(item, "status", "phase", *(() if lone else ("content",)))
            case "function_call":
                self.calls.append(call := OpenCall(item.get("call_id"), item.get("name")))
                call.add(item.get("arguments") or "".join(self._arguments.get(item.get("id"), ())))
                self._keep(item)
            case "apply_patch_call":
                self.calls.append(call := OpenCall(item.get("call_id"), _PATCH))
                # Half a patch may still apply, so one that the output limit cut has no arguments.
                if item.get("status") == "completed" or self.stop == "end":
                    call.add(item.get("operation"))
                self._keep(item)

    def _keep(self, item: Json, *keys: str) -> None:
        self._layout.append({key: item[key] for key in ("type", "id", *keys) if item.get(key)})


def _words(parts: Json) -> str:
    return "".join(text_of(part.get("text") or part.get("refusal")) for part in parts or ())
