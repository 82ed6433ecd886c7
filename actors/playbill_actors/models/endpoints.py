"""Lets all the calls of a process to one model back off together, and come back one by one.

Nothing here is logged or needed for a resume. A call that is held back fails without being sent,
and its run then waits as it does after any other failure.
"""

import time
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from math import inf

import trio

from playbill_actors.models.protocol import ModelError

MAX_BACKOFF = 60.0
PAUSE = 1.0
"""A wait up to this long needs no countdown, so it is part of the call that follows it."""
FALL_BACK_AFTER = 20.0
"""Seconds of failure after which a run turns to its next model."""
GAP = 0.25
"""Seconds between the calls that follow a failure. Each reply halves it."""

_endpoints = trio.lowlevel.RunVar[dict[Hashable, "Endpoint"]]("endpoints")


class _ProcessClock(trio.abc.Clock):
    """Each trio loop tells its own time. Loops on this clock agree, so they can share endpoints."""

    def __init__(self) -> None:
        self.endpoints: dict[Hashable, Endpoint] = {}

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        return time.monotonic()

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return deadline - time.monotonic()


PROCESS_CLOCK = _ProcessClock()
"""Give it to `trio.run` wherever a process may drive runs from several loops."""


def backoff(tries: int) -> float:
    """Half a second after the first failure, and twice as long after each one more."""
    return min(2.0 ** (min(tries, 16) - 2), MAX_BACKOFF)


def endpoint(*identity: Hashable) -> "Endpoint":
    """Vendors count by key and by model, so both belong to the identity, with the address."""
    try:
        known = _endpoints.get()
    except LookupError:
        shares = trio.lowlevel.current_clock() is PROCESS_CLOCK
        _endpoints.set(known := PROCESS_CLOCK.endpoints if shares else {})
    return known.get(identity) or known.setdefault(identity, Endpoint())


class Endpoint:
    """A failure shuts it to every other caller for a while."""

    def __init__(self) -> None:
        self._fault: ModelError | None = None
        self._met_by: Hashable = None
        self._failed_at = self._opens_at = self._next_at = -inf
        self._strikes, self._gap = 0, 0.0

    @asynccontextmanager
    async def attempt(self, caller: Hashable, *, insists: bool = False) -> AsyncIterator[None]:
        """Wait for a turn, and learn from how the call ends. Raises ModelError if it is held."""
        if not insists:
            await self._admit(caller)
        began = trio.current_time()
        try:
            yield
        except ModelError as error:
            if _concerns_all(error):
                self._shut(error, caller, began)
            raise
        # A call that was let in before the failure says nothing of how things are now.
        if began > self._failed_at:
            self._fault, self._strikes, self._opens_at = None, 0, -inf
            self._gap = self._gap / 2 if self._gap > 0.005 else 0.0

    async def _admit(self, caller: Hashable) -> None:
        while True:
            now, turn = trio.current_time(), self._next_at
            # Whoever met the fault has waited by the rules of its own run.
            if self._fault and caller != self._met_by:
                if (left := round(self._opens_at - now, 3)) > PAUSE:
                    said = f"Not sent, as another call to this model has failed. {self._fault}"
                    raise ModelError(self._fault.kind, said, left, "held")
                turn = max(turn, self._opens_at)
            if turn <= now:
                self._next_at = now + self._gap
                return
            await trio.sleep_until(turn)

    def _shut(self, error: ModelError, caller: Hashable, began: float) -> None:
        now = trio.current_time()
        # Calls that were in flight together count as one failure.
        self._strikes += began > self._failed_at
        seconds = backoff(self._strikes) if error.retry_after is None else error.retry_after
        self._fault, self._met_by, self._failed_at, self._gap = error, caller, now, GAP
        self._opens_at = max(self._opens_at, now + seconds)


def _concerns_all(error: ModelError) -> bool:
    passing = error.kind in ("rate-limit", "transient") and error.retry_after != 0
    return passing and error.cause not in ("recurring", "unreached")
