"""What a host and its frontends say to each other."""

from typing import TypeAlias

from playbill_events.base import Json, Record
from playbill_events.classes import frozen
from playbill_events.messages import Image
from playbill_events.requests import RequestOpened

PROTOCOL = 1


@frozen
class Ready:
    """The first frame, with the version of the protocol."""

    protocol: int = PROTOCOL


@frozen
class Snapshot:
    """Comes on attaching and on taking over. Events from `seq` + 1 on follow it."""

    seq: int
    state: dict[str, Json]
    """As `show --json` gives it."""
    transcript: tuple[Json, ...]
    """The latest transcript entries."""
    pending: tuple[RequestOpened, ...]
    live: bool
    """Whether this frontend is the one that answers."""


@frozen
class Error:
    """A command was unreadable or was refused."""

    message: str


Frame: TypeAlias = Ready | Snapshot | Record | RequestOpened | Error
"""On the wire a Record is of kind `event`, and a RequestOpened of kind `request`."""


@frozen
class Submit:
    """Start a turn, or queue one. Text that starts with `/` or `!` may be a command."""

    text: str
    images: tuple[Image, ...] = ()
    strict: bool = False
    """For what a person typed: refuse a `/word` that is no command. Otherwise it is a message."""


@frozen
class Inject:
    """Join the running turn, before its next model call."""

    text: str


@frozen
class Cancel:
    """End the running turn."""


@frozen
class Reply:
    """Answer an open request."""

    id: str | None
    """None means the one open confirmation."""
    answer: Json
    """Question id to value, or a bare boolean for a permission or gate."""
    always: bool = False
    """For a permission: grant the like from now on, in this project."""
    reason: str = ""
    by: str = ""
    evidence: str = ""
    rules: str = ""
    """With `always`: the rules to add in place of those offered, with commas between them."""


@frozen
class Shutdown:
    """No more input will come. Work under way is cut short; a run that only waits ends well."""


@frozen
class Abort:
    """Stop the run now, as aborted."""

    reason: str = "cancelled"


Command: TypeAlias = Submit | Inject | Cancel | Reply | Shutdown | Abort
"""On the wire, each one's kind is its name in lower case."""
