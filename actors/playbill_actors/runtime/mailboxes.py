"""The mailboxes of a run's deciding actors, and which events wake whom.

Facts go through the log. The messages here only say where to look.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TypeAlias

import trio

from playbill_events.agent import ModelWoke
from playbill_events.base import HOST, Event
from playbill_events.classes import frozen
from playbill_events.requests import Settlement
from playbill_events.run import InputReceived, RunConfigured
from playbill_events.triggers import JobEnded, TimerCancelled, TimerFired

MAILBOX = 16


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


class Mailboxes:
    """One for each actor that is running, by its path.

    An actor decides again when one of its own effects ends. Whatever else can give a waiting
    actor something to decide is listed in `wake_for`. Each event wakes only whom it concerns,
    because a run may have a thousand agents.
    """

    def __init__(self) -> None:
        self._open: dict[str, trio.MemorySendChannel[ActorMessage]] = {}

    @contextmanager
    def open(self, path: str) -> Iterator[trio.MemoryReceiveChannel[ActorMessage]]:
        self._open[path], mailbox = trio.open_memory_channel[ActorMessage](MAILBOX)
        try:
            yield mailbox
        finally:
            del self._open[path]

    def wake_for(self, actor: str, event: Event) -> None:
        """The journal calls this for each event that it appends."""
        if isinstance(event, InputReceived):
            # A note is only ever told along with something else.
            if event.mode != "note":
                self.wake(event.to or HOST)
        elif isinstance(event, (RunConfigured, ModelWoke, JobEnded, TimerFired, TimerCancelled)):
            self.wake(actor)

    def wake(self, path: str) -> None:
        """What is logged for the host, which decides nothing, may concern any actor."""
        for each in self._open if path == HOST else (path,):
            self.post(each, Wake())

    def post(self, path: str, message: ActorMessage) -> None:
        """Never waits: an actor with a full mailbox is about to decide anyway."""
        with suppress(KeyError, trio.WouldBlock):
            self._open[path].send_nowait(message)

    async def interrupt(self, path: str, by: str) -> None:
        """End the turn of the actor at `path`, waiting for room in its mailbox."""
        if mailbox := self._open.get(path):
            await mailbox.send(Interrupt(by))
