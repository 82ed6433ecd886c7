"""The seam between a host and a frontend."""

from collections.abc import AsyncIterator
from typing import Protocol

from playbill_actors.protocol.frames import Command, Frame, Snapshot
from playbill_events.errors import UsageError


class Refused(UsageError):
    """A command was not accepted, and changed nothing."""


class Link(Protocol):
    """A frontend's end of its attachment to one run."""

    @property
    def run_id(self) -> str: ...

    @property
    def seq(self) -> int:
        """The last event known to be durable."""

    async def snapshot(self) -> Snapshot:
        """The run as it is now."""

    def frames(self, after: int | None = None) -> AsyncIterator[Frame]:
        """`Ready`, a `Snapshot`, then events, and requests while this frontend is the live one.

        With `after`, events start past that sequence number instead of at the snapshot. It
        ends when the run stops. Reading slowly costs the run nothing.
        """

    async def send(self, command: Command) -> None:
        """Return once the command is durable, or raise Refused."""

    async def leave(self) -> None:
        """Give up this frontend's place in line, and go on watching."""


class FrontendPort(Protocol):
    """A frontend. Two further attributes are optional.

    With `steers = False` it only replies. With `patient = True` nobody may be there yet, so
    the run gives it up after waiting for too long.
    """

    @property
    def name(self) -> str:
        """Logged as the author of its input and answers."""

    async def serve(self, link: Link) -> None:
        """Show the run and pass on commands. Returning leaves; the next in line takes over."""
