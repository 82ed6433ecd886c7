"""OpenAI Chat Completions, as OpenAI and the many compatible servers speak it."""

from collections.abc import Callable
from urllib.parse import urlsplit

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
from playbill_actors.models.draft import tool_call
from playbill_actors.models.protocol import ModelError, ModelRequest
from playbill_actors.models.think_tags import ThinkTags
from playbill_events.agent import ModelReplied, Stop
from playbill_events.base import Json
from playbill_events.messages import AssistantMessage, Image, Message, ToolResult, Usage

_STOPS: dict[str, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}
_FAILED = ("error", "insufficient_system_resource", "malformed_function_call")
_CACHED = (
    ("prompt_tokens_details", "cached_tokens"),
    ("num_cached_tokens",),  # Mistral
    ("cached_tokens",),  # Moonshot
    ("prompt_cache_hit_tokens",),  # DeepSeek
)

# Gemini refuses a call without a signature, and documents this one for calls of other models.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class Chat(Dialect):
    """The dialect of Chat Completions, which most servers speak."""

    path = "/chat/completions"
    OPTIONAL = {
        "stream_options": "stream_options|include_usage",
        "reasoning_content": "reasoning_content.*(support|permit|allow)|unknown.*reasoning_content",
    }

    def reader(self, stream: Callable[[str, str], None]) -> ReplyReader:
        return ChatReader(stream)

    def effort(self, level: str) -> dict[str, Json]:
        if urlsplit(self.url).hostname == "openrouter.ai":
            return {"reasoning": {"effort": level}}
        return {"reasoning_effort": level}

    def options(self, request: ModelRequest) -> dict[str, Json]:
        """All of a request but its tools and messages."""
        head: dict[str, Json] = {"model": self.name, "stream": True}
        if "stream_options" not in self.refused:
            head["stream_options"] = {"include_usage": True}
        return head | (self.effort(request.effort) if request.effort else {})

    def begin(self, request: ModelRequest) -> bytes:
        head = self.options(request)
        if request.tools:
            functions = (
                {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
                for tool in request.tools
            )
            head["tools"] = [{"type": "function", "function": each} for each in functions]
        head["messages"] = [{"role": "system", "content": request.system}] if request.system else []
        self._comma = b"," if request.system else b""
        self._images: list[Image] = []
        return dump(head)[:-2]

    def encode(self, message: Message) -> bytes:
        before, self._comma = self._comma, b","
        if isinstance(message, ToolResult):
            self._images += message.images
            result = {"tool_call_id": message.call_id, "content": filled(message.text)}
            return before + dump({"role": "tool", **result})
        before, self._images = self._shown() + before, []
        if isinstance(message, AssistantMessage):
            return before + dump(self.assistant(message))
        return before + dump(_user(message.text, message.images))

    def end(self, request: ModelRequest) -> bytes:
        return self._shown() + b"]}"

    def _shown(self) -> bytes:
        """A tool message holds only text, so images follow the last result of the reply."""
        if not self._images:
            return b""
        return b"," + dump(_user("The images from those results.", tuple(self._images)))

    def assistant(self, message: AssistantMessage) -> Json:
        item: dict[str, Json] = {"role": "assistant"}
        item["content"] = message.text or None if message.calls else filled(message.text)
        if isinstance(message.opaque, dict):
            item |= {key: value for key, value in message.opaque.items() if key not in self.refused}
        for number, call in enumerate(message.calls):
            function = {"name": call.name, "arguments": dump(call.arguments).decode()}
            entry: dict[str, Json] = {"id": call.id, "type": "function", "function": function}
            if isinstance(call.opaque, dict):
                entry |= call.opaque
            elif number == 0 and self.name.removeprefix("models/").startswith("gemini"):
                entry["extra_content"] = _UNSIGNED
            item.setdefault("tool_calls", []).append(entry)
        return item


def _user(text: str, images: tuple[Image, ...]) -> Json:
    if not images:
        return {"role": "user", "content": filled(text)}
    words: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    pictures = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": pictures + words}


class ChatReader(ReplyReader):
    """Builds one reply from the chunks of Chat Completions."""

    def __init__(self, stream: Callable[[str, str], None]) -> None:
        super().__init__(stream)
        self._at_index: dict[object, OpenCall] = {}
        self._kept: dict[str, Json] = {}
        self._refused = False
        self._tags = ThinkTags()
        self._echoes: list[OpenCall] = []
        """Calls that began as a repeat of a finished one's name. Only arguments make them real."""

    def reply(self) -> ModelReplied:
        self.calls = [call for call in self.calls if call.arguments or call not in self._echoes]
        self.say(*self._tags.flush())
        if self._tags.unclosed and self.stop == "end" and not self.calls:
            # A whole reply that never closes the tag only mentions it.
            self.text, self.thinking = ["<think>", *self.thinking], []
        return super().reply()

    def take_whole(self, reply: Json) -> None:
        choice = reply["choices"][0]
        finish = choice.get("finish_reason") or "stop"
        self.take({**reply, "choices": [{"delta": choice["message"], "finish_reason": finish}]})

    def take(self, event: Json) -> None:
        if event == "[DONE]":
            self.done = True
            if self.stop is None and (self.calls or any(self.text)):
                self.stop = "end" if all(map(_is_whole, self.calls)) else None
            return
        if counts := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self.usage = _usage(counts)
        for choice in (event.get("choices") or ())[:1]:
            if not counts and choice.get("usage"):  # Where Moonshot puts it in a stream.
                self.usage = _usage(choice["usage"])
            self._take_delta(choice.get("delta") or {})
            finish = text_of(choice.get("finish_reason")).lower()
            if finish.endswith(_FAILED):
                raise ModelError("transient", f"The server gave up on the reply ({finish}).")
            if finish:
                self.stop = "refusal" if self._refused else _STOPS.get(finish, "end")
                self.refusal = FILTERED if finish == "content_filter" else ""
                self.promised_calls = finish in ("tool_calls", "function_call")

    def opaque(self) -> Json:
        if "reasoning_content" in self._kept:
            self._kept["reasoning_content"] = "".join(self.thinking)
        return self._kept or None

    def _take_delta(self, delta: Json) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            self.say(thinking="".join(_words(part.get("thinking")) for part in content))
        text, tagged = self._tags.split(_words(content))
        self._refused |= bool(delta.get("refusal"))
        thinking = delta.get("reasoning_content") or delta.get("reasoning")
        self.say(text or delta.get("refusal"), text_of(thinking) + tagged)
        for key in ("reasoning_content", "extra_content"):
            if delta.get(key):
                self._kept[key] = delta[key]
        for detail in delta.get("reasoning_details") or ():
            _merge_detail(self._kept.setdefault("reasoning_details", []), detail)
        for part in delta.get("tool_calls") or ():
            function = part.get("function") or {}
            call = self._at_index[part.get("index")] = self._call_of(part, function)
            call.id = call.id or text_of(part.get("id"))
            if (name := text_of(function.get("name"))) != call.name:
                call.name += name
            call.add(function.get("arguments"))
            if extra := part.get("extra_content"):
                call.opaque = {"extra_content": extra}

    def _call_of(self, part: Json, function: Json) -> OpenCall:
        """The call that a delta belongs to. Servers omit, reuse and repeat both index and id."""
        index, call_id = part.get("index"), text_of(part.get("id"))
        name, arguments = function.get("name"), function.get("arguments")
        call = self._at_index.get(index)
        if index is None and self.calls:
            call = self.calls[-1]
        if call_id and call and call.id != call_id:
            call = next((c for c in reversed(self.calls) if c.id == call_id), call)
        if call is None and not name and not call_id and self.calls:
            call = self.calls[-1]
        if call and name and call.name:
            renamed = name != call.name and bool(call_id or call.arguments or arguments)
            if renamed or (call_id and call.id and call_id != call.id):
                call = None
            elif call.arguments and _is_whole(call):
                self._echoes.append(call := OpenCall())
                self.calls.append(call)
        if call is None:
            self.calls.append(call := OpenCall())
        return call


def _words(content: Json) -> str:
    """Text, given plainly or as a list of parts."""
    if isinstance(content, list):
        return "".join(text_of(part.get("text")) for part in content)
    return text_of(content)


def _is_whole(call: OpenCall) -> bool:
    if not call.arguments:
        return True
    closed = call.arguments[-1].rstrip().endswith("}")
    return closed and tool_call("", "", "".join(call.arguments)).broken is None


def _merge_detail(details: list[Json], piece: Json) -> None:
    """A gateway streams one signed block of reasoning in pieces, and wants it back whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type"))
    if key and details and all(details[-1].get(k) == piece.get(k) for k in ("type", "index")):
        text = text_of(details[-1].get(key)) + text_of(piece.get(key))
        details[-1] |= {k: value for k, value in piece.items() if value} | {key: text}
    else:
        details.append(piece)


def _usage(counts: Json) -> Usage:
    sent = count_of(counts, "prompt_tokens")
    # Gemini bills thinking as output, but counts it only in the total.
    received = max(count_of(counts, "completion_tokens"), count_of(counts, "total_tokens") - sent)
    read = max(count_of(counts, *path) for path in _CACHED)
    written = count_of(counts, "prompt_tokens_details", "cache_write_tokens")
    return Usage(sent, received, read, written, billed(counts))
