"""The conversation in vendor-neutral terms. Back ends translate to and from these."""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Json
from playbill_events.classes import frozen


@frozen
class Image:
    """A picture in a message or in a tool's result."""

    media_type: str
    data: str
    """Base64."""


@frozen
class ToolSpec:
    """A tool, as the model is told of it."""

    name: str
    description: str
    parameters: Json
    """A JSON Schema."""


ToolCategory: TypeAlias = Literal[
    "read", "search", "edit", "run", "query", "plan", "delegate", "fetch", "other"
]
"""What kind of work a tool does. A `query` asks a person or the environment."""


@frozen
class ToolCall:
    """A model's request to use a tool."""

    id: str
    name: str
    arguments: dict[str, Json] = Factory(dict)
    broken: str | None = None
    """The arguments as sent, when they were no JSON object; `arguments` is then empty."""
    opaque: Json = None
    category: ToolCategory = "other"


@frozen
class UserMessage:
    """What a person, a program or Playbill says to the model."""

    text: str
    images: tuple[Image, ...] = ()


@frozen
class AssistantMessage:
    """One reply of a model."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    thinking: str = ""
    opaque: Json = None
    """Signatures and the like. They go back verbatim to the model in `origin`, and to no other."""
    origin: str = ""


@frozen
class ToolResult:
    """What the model is told of one of its calls."""

    call_id: str
    name: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


@frozen
class Guide:
    """A file of instructions for agents, as the model is given it."""

    path: str
    """Relative to the agent's folder, if it is in the repository."""
    text: str


Message: TypeAlias = UserMessage | AssistantMessage | ToolResult


@frozen
class Usage:
    """The tokens and the cost of one model call, or the sum of several."""

    input_tokens: int = 0
    """All of the input, cached tokens included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None
    """US dollars; None where the price is unknown."""

    def __add__(self, other: "Usage") -> "Usage":
        unpriced = self.cost is None and other.cost is None
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if unpriced else (self.cost or 0.0) + (other.cost or 0.0),
        )
