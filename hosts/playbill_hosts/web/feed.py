"""Follows a run of another process once, however many connections watch it."""

import time
from collections import deque
from itertools import islice

import trio

from playbill_events.base import Record
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

RECENT = 256
QUICK_POLL = 0.005
QUICK_FOR = 3.0
"""Seconds after an event during which more are likely, so the store is asked more often."""
WAIT = 0.25


class Feed:
    """Has no task of its own: whichever reader is first at the head asks the store for all."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info, self._head = store, info, info.head
        self._recent: deque[Record] = deque(maxlen=RECENT)
        self._asking: trio.Event | None = None
        self._last_news = time.monotonic()

    async def read(self, after: int) -> list[Record]:
        """The next records, or none after a short wait."""
        if after >= self._head:
            await (self._asking.wait() if self._asking is not None else self._ask())
        behind = self._head - after
        if behind <= len(self._recent):
            return list(islice(self._recent, len(self._recent) - max(behind, 0), None))
        older = self._store.records(self._info, after, after + RECENT)
        return await trio.to_thread.run_sync(list, older)

    async def _ask(self) -> None:
        self._asking = asked = trio.Event()
        try:
            # Its own limiter, so that many watched runs cannot keep a commit from its thread.
            limiter = trio.CapacityLimiter(1)
            if records := await trio.to_thread.run_sync(self._next, limiter=limiter):
                self._recent.extend(records)
                self._head, self._last_news = records[-1].seq, time.monotonic()
        finally:
            self._asking = None
            asked.set()

    def _next(self) -> list[Record]:
        store, uid, start = self._store, self._info.uid, time.monotonic()
        if start - self._last_news > QUICK_FOR:
            store.wait(uid, self._head, WAIT)
        while store.head(uid) <= self._head:
            if time.monotonic() - start >= WAIT:
                return []
            time.sleep(QUICK_POLL)
        return list(store.records(self._info, self._head, self._head + RECENT))
