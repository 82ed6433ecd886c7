"""What the model server is told to answer, and what it understood of each request."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)
    """Text goes out as it is, valid JSON or not."""
    id: str | None = None


def call(name, /, **arguments):
    return Call(name, arguments)


@dataclass(frozen=True)
class Fault:
    """An HTTP error. With `in_stream`, the same error object inside a 200."""

    status: int = 500
    message: str = "The server had an error."
    retry_after: float | str | None = None
    code: str | None = None
    in_stream: bool = False

    @classmethod
    def overflow(cls):
        """The request is too long, in the words of the vendor whose protocol it used."""
        return cls(400, code="context_length_exceeded")


@dataclass(frozen=True)
class Raw:
    """A response body, byte for byte."""

    body: bytes | str
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    stop: str = "end"
    """Or `length` or `refusal`."""
    usage: tuple | None = None
    """Tokens in and out, and optionally those read from and written to the cache."""
    delay: float = 0.0
    hold: threading.Event | None = None
    """Nothing is sent until this is set."""
    pause: threading.Event | None = None
    """The stream stalls after its first piece until this is set."""
    cut: bool | str = False
    """The stream stops early: True drops the connection, and "clean" ends the body properly."""
    faults: Sequence[Any] = ()
    """Turns that answer the first attempts at this one."""


@dataclass
class Message:
    role: str
    """`user`, `assistant` or `tool`, whatever the protocol calls it."""
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    call_id: str = ""
    images: list[str] = field(default_factory=list)
    """Base64."""
    signatures: list[str] = field(default_factory=list)


@dataclass
class Request:
    protocol: str
    """`chat`, `responses` or `messages`."""
    path: str
    headers: dict[str, str]
    body: dict
    size: int
    client_port: int
    key: str | None
    system: str = ""
    tools: list[str] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    content: bytes = field(default=b"", repr=False)

    @property
    def model(self):
        if self.path.endswith(":streamRawPredict"):
            return self.path.rpartition("/")[2].removesuffix(":streamRawPredict")
        return self.body["model"]

    @property
    def prompt(self):
        return next(message.text for message in self.messages if message.role == "user")

    @property
    def last(self):
        return self.messages[-1].text

    @property
    def results(self):
        return [message.text for message in self.messages if message.role == "tool"]

    @property
    def replies(self):
        return sum(message.role == "assistant" for message in self.messages)
