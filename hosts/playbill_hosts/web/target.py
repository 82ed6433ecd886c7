"""The run that an HTTP request or a WebSocket is about."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Protocol, TypeAlias

from attrs import frozen
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from playbill_actors.protocol.frames import Command, Frame, Reply
from playbill_actors.protocol.port import Link
from playbill_events.base import Json


class Viewer(Protocol):
    """Makes what a browser draws of a run."""

    def update(self, live: bool) -> dict[str, Json] | None: ...


class Target(Protocol):
    """A run as the routes see it, whether the control socket or the web listener serves it."""

    def frames(self, after: int | None) -> AsyncIterator[Frame]: ...

    async def state(self) -> dict[str, Json]:
        """As `show --json` gives it."""

    async def send(self, command: Command) -> None:
        """Raises PlaybillError, or HTTPException if the command is not for this client to give."""

    def viewer(self) -> Viewer | None: ...


Reach: TypeAlias = Callable[[HTTPConnection], Awaitable[Target]]


@frozen
class OneRun:
    """The control socket's run."""

    link: Link
    steers: bool

    async def reach(self, connection: HTTPConnection) -> "OneRun":
        return self

    def frames(self, after: int | None) -> AsyncIterator[Frame]:
        return self.link.frames(after)

    async def state(self) -> dict[str, Json]:
        return (await self.link.snapshot()).state

    async def send(self, command: Command) -> None:
        if not (self.steers or isinstance(command, Reply)):
            raise HTTPException(403, "Partial control takes replies only. Use --full-control.")
        await self.link.send(command)

    def viewer(self) -> None:
        return None
