"""The seam between a host and a frontend."""

from collections.abc import AsyncIterator
from typing import Protocol

from playbill.actors.host.frames import Command, Frame
from playbill.events.errors import UsageError


class Refused(UsageError):
    """A command was not accepted, and changed nothing."""


class Link(Protocol):
    """A frontend's end of its attachment to one run."""

    @property
    def run_id(self) -> str: ...

    def frames(self, after: int | None = None) -> AsyncIterator[Frame]:
        """`Ready`, a `Snapshot`, then events, and requests while this frontend is the live one.

        With `after`, events start past that sequence number instead of at the snapshot. It
        ends when the run stops. Reading slowly costs the run nothing.
        """

    async def send(self, command: Command) -> None:
        """Return once the command is durable, or raise Refused."""


class FrontendPort(Protocol):
    @property
    def name(self) -> str:
        """Logged as the author of its input and answers."""

    async def serve(self, link: Link) -> None:
        """Show the run and pass on commands. Returning leaves; the next in line takes over."""
