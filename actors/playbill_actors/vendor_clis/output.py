"""What a CLI says, in the same terms for every vendor."""

from operator import add
from typing import Literal

from attrs import astuple, frozen

from playbill_actors.vendor_clis.calls import CliToolCall, CliToolResult


@frozen
class Tokens:
    """`input` includes the cached tokens, whichever way the vendor counts."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(*map(add, astuple(self), astuple(other)))


@frozen
class Opened:
    """The CLI named its conversation."""

    conversation: str
    model: str = ""


@frozen
class Text:
    """A piece of the model's reply."""

    text: str


@frozen
class Thinking:
    """A piece of the model's reasoning."""

    text: str


@frozen
class Spent:
    """One model call ended. `Result.tokens` is the total, and includes these."""

    tokens: Tokens


@frozen
class Retrying:
    """A model call failed, and the CLI will try it again."""

    error: str
    status: int | None = None
    delay: float = 0.0


@frozen
class Result:
    """The CLI's own verdict. `data` is its structured output, where it has such a thing."""

    success: bool
    text: str = ""
    error: str = ""
    status: int | None = None
    tokens: Tokens | None = None
    cost: float | None = None
    data: object = None
    #: The model that did most of the work, where the CLI chose it as it went.
    model: str = ""
    #: When the usage limit that ended the turn is lifted, in seconds since 1970.
    resets_at: float | None = None


Output = Opened | Text | Thinking | CliToolCall | CliToolResult | Spent | Retrying | Result


@frozen
class Diagnostic:
    """A line that could not be used."""

    kind: Literal["parse-error", "unknown-event", "truncated"]
    source: str
    line: int
    fragment: str
