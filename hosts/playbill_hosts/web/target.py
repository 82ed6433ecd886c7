"""The run that an HTTP request or a WebSocket is about."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import TypeAlias

from starlette.requests import HTTPConnection

from playbill_actors.protocol.frames import Command, Frame
from playbill_actors.protocol.port import Link
from playbill_events.classes import frozen


@frozen
class Target:
    """A run as the routes see it, whether the control socket or the web listener serves it."""

    link: Link
    frames: Callable[[int | None], AsyncIterator[Frame]]
    send: Callable[[Command], Awaitable[None]]
    """Raises PlaybillError, or HTTPException if the command is not for this client to give."""


Reach: TypeAlias = Callable[[HTTPConnection], Awaitable[Target]]
