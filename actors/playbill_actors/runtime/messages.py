"""What actors say to each other. Facts go through the log; these only say where to look."""

from typing import TypeAlias

import trio

from playbill_events.classes import frozen
from playbill_events.requests import Settlement


@frozen
class Wake:
    """The log has moved, so there may be something to decide."""


@frozen
class Interrupt:
    """End the running turn."""

    by: str


@frozen
class Asked:
    """To the host: find an answer to this open request, log it, and send it back."""

    request_id: str
    reply: trio.MemorySendChannel[Settlement]


ActorMessage: TypeAlias = Wake | Interrupt
