"""The queue, which is procrastinate's. A job names a run, and carries nothing else."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from attrs import frozen
from procrastinate import App
from procrastinate.exceptions import AlreadyEnqueued
from procrastinate.schema import SchemaManager

from playbill_events.store.postgres import PostgresStore
from playbill_events.store.postgres_connection import OUTAGE_SECONDS
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.connector import Connector

RUNS, UPKEEP = "runs", "upkeep"
"""The queues. Upkeep has its own, so that it goes on while every slot is busy."""

ATTEND, MEND, FIRE = "attend", "mend", "fire"
"""The tasks: take a run, put the queue in step with the log, and start a schedule's runs."""

TRIES = 5
"""A run is failed once it has lost this many workers since it was last queued."""

URGENT = 1_000_000
"""The priority of a run that lost its worker: above any that a person can give."""

_SCHEDULES = (
    "CREATE TABLE schedules (name TEXT PRIMARY KEY, cron TEXT NOT NULL, runs BIGINT NOT NULL,"
    " plans TEXT NOT NULL, since DOUBLE PRECISION NOT NULL DEFAULT extract(epoch FROM now()))"
)


@frozen
class Queue:
    """The fleet's jobs, in the database that holds the store."""

    store: PostgresStore
    app: App

    def defer(self, info: RunInfo, priority: int) -> None:
        """Have a worker look at a run. One job too many finds nothing to do, and ends."""
        # Two runs in one folder would take each other's changes for their own.
        folder = Path(info.workspace).is_absolute() and sha256(info.workspace.encode()).hexdigest()
        job = self.app.configure_task(
            ATTEND, queue=RUNS, priority=priority, queueing_lock=info.uid, lock=folder or None
        )
        with suppress(AlreadyEnqueued):
            job.defer(uid=info.uid)


@contextmanager
def open_queue(store: PostgresStore, patience: float = OUTAGE_SECONDS) -> Iterator[Queue]:
    """Whoever comes first makes the queue's tables."""
    store.install("schedules", lambda: [SchemaManager.get_schema(), _SCHEDULES])
    # Workers say what matters in their own words.
    logging.getLogger("procrastinate").addHandler(logging.NullHandler())
    connector = Connector(store.address, patience)
    try:
        yield Queue(store, App(connector=connector))
    finally:
        connector.close()
