"""The queue, which is procrastinate's. A job names a run, and carries no work of its own."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path

from procrastinate import App
from procrastinate.exceptions import AlreadyEnqueued
from procrastinate.schema import SchemaManager

from playbill_events.run import RunQueued
from playbill_events.store.postgres import PostgresStore
from playbill_events.store.postgres_connection import OUTAGE_SECONDS
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.postgres.connector import Connector
from playbill_hosts.fleet.queue import Queue

RUNS, UPKEEP = "runs", "upkeep"
"""The queues. Upkeep has its own, so that it goes on while every slot is busy."""

ATTEND, MEND, FIRE = "attend", "mend", "fire"
"""The tasks: take a run, put the queue in step with the log, and start a schedule's runs."""

URGENT = 1_000_000
"""The priority of a run that lost its worker: above any that a person can give."""

_SCHEDULES = (
    "CREATE TABLE schedules (name TEXT PRIMARY KEY, cron TEXT NOT NULL, runs BIGINT NOT NULL,"
    " plans TEXT NOT NULL, since DOUBLE PRECISION NOT NULL DEFAULT extract(epoch FROM now()))"
)


class Jobs(Queue):
    """The fleet's jobs, in the database that holds the store."""

    store: PostgresStore

    def __init__(self, store: PostgresStore, app: App) -> None:
        super().__init__(store)
        self.app = app

    def defer(self, info: RunInfo, queued: RunQueued, *, urgent: bool = False) -> None:
        """One job too many finds nothing to do, and ends."""
        # Two runs in one folder would take each other's changes for their own.
        shares = Path(info.workspace).is_absolute() and not (queued.branch_from or queued.detached)
        until = queued.not_before if info.summary["status"] == "queued" else ""
        job = self.app.configure_task(
            ATTEND,
            queue=RUNS,
            priority=URGENT if urgent or queued.detached else queued.priority,
            queueing_lock=info.uid,
            lock=sha256(info.workspace.encode()).hexdigest() if shares else None,
            schedule_at=datetime.fromisoformat(until) if until else None,
        )
        with suppress(AlreadyEnqueued):
            # By its last event, upkeep can tell that a sleeping run has been sent something.
            job.defer(uid=info.uid, **({"head": info.head} if until else {}))

    def withdraw(self, info: RunInfo) -> None:
        waiting = "DELETE FROM procrastinate_jobs WHERE queueing_lock = ? AND status <> 'doing'"
        self.store.query(waiting, info.uid)


@contextmanager
def open_jobs(store: PostgresStore, patience: float | None = None) -> Iterator[Jobs]:
    """Whoever comes first makes the queue's tables."""
    store.install("schedules", lambda: [SchemaManager.get_schema(), _SCHEDULES])
    # Workers say what matters in their own words.
    logging.getLogger("procrastinate").addHandler(logging.NullHandler())
    connector = Connector(store.address, patience or OUTAGE_SECONDS)
    try:
        yield Jobs(store, App(connector=connector))
    finally:
        connector.close()
