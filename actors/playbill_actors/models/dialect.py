"""What the HTTP protocols share: a request body that grows, and a reply that is being read."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Sequence
from copy import copy
from hashlib import sha256
from itertools import takewhile
from operator import is_
from typing import ClassVar

from playbill_actors.models.draft import tool_call
from playbill_actors.models.protocol import EmptyReply, ModelError, ModelRequest
from playbill_events.agent import ModelReplied, Stop
from playbill_events.base import Json
from playbill_events.messages import (
    AssistantMessage,
    Image,
    Message,
    ToolCall,
    ToolResult,
    Usage,
    UserMessage,
)
from playbill_events.repairs import Repair

SEAL_AT = 256 * 1024
"""Up to this size, copying a body costs less than sending it in two parts."""
NO_TEXT = "(empty)"

_to_json = json.JSONEncoder(separators=(",", ":")).encode
_to_unicode_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode
_SURROGATE = re.compile("[\ud800-\udfff]")
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9_-]{1,40}")
_NOT_PORTABLE = re.compile(r"[^a-zA-Z0-9_-]")


def dump(value: Json) -> bytes:
    text = _to_json(value)
    if "\\ud" in text:
        # Half a surrogate pair is valid JSON, but vendors refuse it.
        text = _SURROGATE.sub("\ufffd", _to_unicode_json(value))
    return text.encode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


def filled(text: str) -> str:
    return text if text and not text.isspace() else NO_TEXT


FILTERED = "The vendor's content filter stopped the reply."


class Dialect(ABC):
    """Writes the requests of one agent. Each message is encoded once, when it first appears.

    Subclasses get a history that any vendor accepts: every call is directly followed by its
    result, ids and names are portable, and opaque fields are this model's own.
    """

    path: ClassVar[str]
    OPTIONAL: ClassVar[dict[str, str]]
    """Features that a request can do without, each with a pattern for a server's refusal."""
    REPAIRS: ClassVar[tuple[Repair, ...]] = ()
    """Those that every request needs."""

    def __init__(self, name: str, url: str) -> None:
        self.name, self.url = name, url
        self.refused: set[str] = set()
        self._brief: object = None
        self._sent: list[Message] | None = None
        """The messages that are encoded, or None if the next request must start afresh."""
        self._sealed, self._recent = b"", bytearray()
        self._open: dict[str, ToolCall] = {}
        self._opaque_sent = False
        self._stale: list[Message] = []
        self._bookmark: tuple[int, dict[str, object]] | None = None
        """Where the last change to the history ended, and all these attributes as they were there.
        The next batch of stubs changes nothing before it."""

    @property
    def native_tools(self) -> tuple[str, ...]:
        return ()

    def headers(self, key: str | None, bearer: bool | None) -> dict[str, str]:
        """`bearer` says whether the key is a token, where that is known."""
        return {"authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def reader(self, stream: Callable[[str, str], None]) -> "ReplyReader": ...

    @abstractmethod
    def begin(self, request: ModelRequest) -> bytes:
        """Forget all messages, and return what comes before the first."""

    @abstractmethod
    def encode(self, message: Message) -> bytes: ...

    @abstractmethod
    def end(self, request: ModelRequest) -> bytes:
        """What comes after the last message. More messages may yet follow that one."""

    def body(self, request: ModelRequest) -> tuple[bytes, ...]:
        """The request, in parts. A long history is not copied for each call."""
        messages = request.messages
        sent = self._sent if self._sent and self._brief == _brief(request) else []
        count = same = _alike(sent, messages)
        stale: Container[int] = ()
        changed = 0
        if not 0 < same == len(sent):
            count, stale = self._go_back(same, request), set(map(id, self._stale))
            changed = bytes(map(is_, sent, messages)).rfind(False) + 1
        for number, message in enumerate(messages[count:], count):
            if 0 < number == changed:
                self._bookmark = number, _copies(vars(self))
            for valid in self._mend(message, "" if id(message) in stale else request.model):
                self._recent += self.encode(valid)
        self._sent = list(messages)
        if not messages or self._open or isinstance(messages[-1], AssistantMessage):
            for valid in self._mend(UserMessage("Go on."), ""):
                self._recent += self.encode(valid)
            self._sent = None
        if len(self._recent) > SEAL_AT:
            self._sealed, self._recent = self._sealed + self._recent, bytearray()
        rest = b"".join((self._recent, self.end(request)))
        return (self._sealed, rest) if self._sealed else (rest,)

    def relent(self, complaint: str, request: ModelRequest) -> str | None:
        """Leave what the server refused out of later requests. Returns its name, or None."""
        if self._opaque_sent and re.search("signature|thinking.? block|encrypted", complaint, re.I):
            # Vendors bind reasoning to its text and to all before it, which compaction,
            # redaction or another account changes.
            self._stale, self._sent = list(request.messages), None
            return "the earlier reasoning"
        for feature, pattern in self.OPTIONAL.items():
            if feature not in self.refused and re.search(pattern, complaint, re.I):
                self.refused.add(feature)
                self._sent = None
                return feature
        return None

    def _go_back(self, same: int, request: ModelRequest) -> int:
        """Forget all messages but at most the first `same`, and return how many are left."""
        if self._bookmark and self._bookmark[0] <= same:
            count, state = self._bookmark
            vars(self).update(_copies(state))
            return count
        self._brief, self._bookmark = _brief(request), None
        self._open, self._opaque_sent = {}, False
        self._sealed, self._recent = b"", bytearray(self.begin(request))
        return 0

    def _mend(self, message: Message, model: str) -> Iterator[Message]:
        if isinstance(message, ToolResult):
            if call := self._open.pop(message.call_id, None):
                yield ToolResult(call.id, call.name, message.text, message.is_error, message.images)
                return
            message = UserMessage(f"Result of {message.name}:\n{message.text}", message.images)
        for call in self._open.values():
            yield ToolResult(call.id, call.name, "No result is recorded here.")
        self._open = {}
        if isinstance(message, AssistantMessage):
            own = bool(model) and message.origin == model
            self._open = {call.id: _portable(call, own) for call in message.calls}
            calls = tuple(self._open.values())
            opaque = message.opaque if own else None
            self._opaque_sent |= bool(opaque or any(call.opaque for call in calls))
            message = AssistantMessage(message.text, calls, message.thinking, opaque)
        yield message


def _alike(sent: list[Message], messages: Sequence[Message]) -> int:
    """How many messages both start with. The same objects compare quickly."""
    if list(messages[: len(sent)]) == sent:
        return len(sent)
    return sum(takewhile(bool, map(is_, sent, messages)))


def _copies(state: dict[str, object]) -> dict[str, object]:
    return {name: copy(value) for name, value in state.items() if name != "_bookmark"}


def _brief(request: ModelRequest) -> object:
    """While this stays the same, so does all that has been encoded."""
    return request.system, request.tools, request.repairs, request.trial, request.effort


def _portable(call: ToolCall, own: bool) -> ToolCall:
    call_id = call.id
    if not _PORTABLE_ID.fullmatch(call_id):
        call_id = f"call_{sha256(call_id.encode(errors='replace')).hexdigest()[:24]}"
    name = _NOT_PORTABLE.sub("_", call.name)[:64] or "unnamed"
    return ToolCall(call_id, name, call.arguments, opaque=call.opaque if own else None)


class OpenCall:
    """A tool call whose arguments are still arriving."""

    def __init__(self, call_id: Json = "", name: Json = "") -> None:
        self.id, self.name = text_of(call_id), text_of(name)
        self.arguments: list[str] = []
        self.opaque: Json = None

    def add(self, arguments: Json) -> None:
        """Some servers send an object where the protocol has text."""
        if arguments is not None and arguments != "":
            self.arguments.append(arguments if isinstance(arguments, str) else _to_json(arguments))


class ReplyReader(ABC):
    """Gathers one reply. Its methods raise ModelError, or whatever a wrong shape of data causes."""

    def __init__(self, stream: Callable[[str, str], None]) -> None:
        self._stream = stream
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.calls: list[OpenCall] = []
        self.usage = Usage()
        self.stop: Stop | None = None
        """Set once the server has said why the reply ends."""
        self.refusal = ""
        self.promised_calls = False
        """Whether the reason that it gave was a call."""
        self.done = False
        """Whether the stream's last event has come."""

    @abstractmethod
    def take(self, event: Json) -> None: ...

    @abstractmethod
    def take_whole(self, reply: Json) -> None:
        """Read the answer of a server that does not stream."""

    @abstractmethod
    def opaque(self) -> Json: ...

    def say(self, text: Json = "", thinking: Json = "") -> None:
        text, thinking = text_of(text), text_of(thinking)
        if text or thinking:
            self.text.append(text)
            self.thinking.append(thinking)
            self._stream(text, thinking)

    def reply(self) -> ModelReplied:
        if self.stop is None:
            raise ModelError("transient", "The reply stopped before its end.")
        if self.promised_calls and self.stop == "end" and not self.calls:
            raise EmptyReply("The model's reply announced a tool call, and held none.")
        calls = [tool_call(c.id, c.name, "".join(c.arguments), c.opaque) for c in self.calls]
        if self.stop == "refusal":
            calls.clear()
        elif self.stop == "length" and calls and not calls[-1].arguments:
            # The limit cut this call short, perhaps before its first argument.
            calls.pop()
        text, thinking = "".join(self.text), "".join(self.thinking)
        message = AssistantMessage(text, tuple(calls), thinking, self.opaque())
        return ModelReplied(message, self.usage, self.stop, self.refusal)


def text_of(value: Json) -> str:
    return value if isinstance(value, str) else ""


def count_of(counts: Json, *path: str) -> int:
    for key in path:
        counts = counts.get(key) if isinstance(counts, dict) else None
    return int(counts) if isinstance(counts, int | float) and 0 < counts < 1e12 else 0


def billed(counts: Json) -> float | None:
    """The dollars that a gateway such as OpenRouter says a call cost, if it says."""
    if not isinstance(counts, dict):
        return None
    parts = [counts.get("cost")]
    if counts.get("is_byok"):
        # With the person's own key at the vendor, `cost` is only the gateway's fee.
        parts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < 1e6]
    return round(float(sum(amounts)), 10) if amounts == parts else None
