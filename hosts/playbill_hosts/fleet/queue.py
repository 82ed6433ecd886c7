"""What the two queues share."""

from playbill_events.run import RunQueued
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

TRIES = 5
"""A run is failed once it has lost this many workers."""


class Queue:
    """The local store's, in which a run that the log shows as queued needs nothing more."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def defer(self, info: RunInfo, queued: RunQueued, *, urgent: bool = False) -> None:
        """Have a worker look at a run that has just been logged as queued."""

    def withdraw(self, info: RunInfo) -> None:
        """Forget how the run was queued before."""
