"""The loop that every deciding actor runs: decide, log the intent, perform it, log the result."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import TypeAlias

import trio

from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.mailboxes import ActorMessage, Interrupt
from playbill_events.base import HOST, Event
from playbill_events.classes import frozen
from playbill_events.errors import Fenced, StoreError


@frozen
class Decided:
    """Log this event under this path. If it is an intent, perform it once it is durable."""

    path: str
    event: Event


class Lookup:
    """Find something out and log it. It changes nothing, so it needs no logged intent."""

    __slots__ = ()


Intent: TypeAlias = Decided | Lookup
Effect: TypeAlias = Callable[[], Awaitable[object]]
"""Does the work and appends its result."""


class Crash(Exception):
    """An actor raised. The host logs the cause, and the run stays resumable."""

    def __init__(self, path: str) -> None:
        self.path = path


def cause_of(error: BaseException) -> tuple[BaseException, str]:
    """What went wrong first, and in which actor. Raises it if the log cannot be written."""
    path = HOST
    while isinstance(error, BaseExceptionGroup | Crash):
        if isinstance(error, Crash):
            path, error = error.path, error.__cause__ or Exception()
        else:
            error = error.exceptions[0]
    if isinstance(error, StoreError | Fenced):
        raise error from None
    return error, path


class Actor(ABC):
    """The agent or the runner: a pure `decide`, and the effects of what it returns."""

    def __init__(self, context: RunContext, path: str) -> None:
        self.context, self.path = context, path

    @property
    @abstractmethod
    def done(self) -> bool: ...

    @abstractmethod
    def decide(self) -> Intent | None:
        """The pure `decide`, on this actor's state."""

    @abstractmethod
    async def look(self, look: Lookup) -> None:
        """Append what was found. The actor decides nothing meanwhile."""

    @abstractmethod
    def effect_of(self, decided: Decided) -> Effect | None:
        """What to do about an event that has just been appended and folded."""

    @abstractmethod
    def unfinished(self) -> list[Effect]:
        """Effects that settle what the log shows as begun and not ended, when the actor starts."""

    def interrupt(self, by: str) -> None:  # noqa: B027
        """End the running turn, if this actor has turns."""

    async def run(self) -> None:
        """Act until done. If cancelled, open intents stay open, for a resume to settle."""
        try:
            with self.context.journal.mailboxes.open(self.path) as mailbox:
                async with trio.open_nursery() as nursery:
                    await self._act(nursery, mailbox)
                    nursery.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise Crash(self.path) from group

    async def _act(
        self, nursery: trio.Nursery, mailbox: trio.MemoryReceiveChannel[ActorMessage]
    ) -> None:
        journal, halted = self.context.journal, self.context.halted
        effects = self.unfinished()
        while True:
            while not (self.done or halted()) and (intent := self.decide()) is not None:
                if isinstance(intent, Lookup):
                    await self.look(intent)
                    continue
                journal.append(intent.path, intent.event)
                if effect := self.effect_of(intent):
                    effects.append(effect)
                elif journal.run.seq - journal.durable > 1000:
                    await journal.flush()
            if self.done:
                return
            if effects:
                # Idle if the only effect in flight, if any, is the one that this actor is.
                await journal.flush(idle=journal.effects <= 1 and not nursery.child_tasks)
                journal.effects += len(effects)
                for effect in effects:
                    nursery.start_soon(self._perform, effect)
                effects = []
            message = await mailbox.receive()
            if isinstance(message, Interrupt):
                self.interrupt(message.by)

    async def _perform(self, effect: Effect) -> None:
        try:
            await effect()
        finally:
            self.context.journal.effects -= 1
        self.context.journal.mailboxes.wake(self.path)
