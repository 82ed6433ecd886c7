"""Recurring batches. They keep time as timers do, and each occurrence is queued once."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from playbill_actors.config.home import Home
from playbill_actors.triggers.timers import ticks
from playbill_events.codec import from_data, to_data
from playbill_events.errors import UsageError
from playbill_events.store.base import Store
from playbill_hosts.background.handover import Handover, handing
from playbill_hosts.fleet.plans import Plan
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.status import ScheduleStatus
from playbill_hosts.fleet.submitting import run_ids, submit

LATE = timedelta(minutes=10)
"""An occurrence that no worker has seen by then is skipped."""

_LOCAL_TABLE = (
    "CREATE TABLE IF NOT EXISTS schedules (name TEXT PRIMARY KEY, cron TEXT NOT NULL,"
    " runs BIGINT NOT NULL, plans TEXT NOT NULL,"
    " since REAL NOT NULL DEFAULT ((julianday() - 2440587.5) * 86400))"
)


def key_of(name: str) -> str:
    """What a local worker keeps a schedule's environment under."""
    return f"schedule {name}"


def schedule(
    store: Store, home: Home, name: str, cron: str, plans: Sequence[Plan], handover: Handover
) -> None:
    """Add a schedule, or replace the one of that name."""
    with handing(home, [key_of(name)], handover):
        if home.is_local:
            store.query(_LOCAL_TABLE)
        store.query(
            "INSERT INTO schedules (name, cron, runs, plans) VALUES (?,?,?,?)"
            " ON CONFLICT (name) DO UPDATE SET cron = excluded.cron, runs = excluded.runs,"
            " plans = excluded.plans, since = excluded.since",
            *(name, cron, len(plans), json.dumps([to_data(plan) for plan in plans])),
        )


def due_now(schedules: Sequence[ScheduleStatus]) -> Iterator[tuple[str, int]]:
    """The name and the timestamp of each one's latest occurrence, if that is recent."""
    now = datetime.now(UTC)
    for each in schedules:
        passed = takewhile(lambda tick: tick <= now, ticks(each.cron, "UTC", now - LATE))
        if due := max(passed, default=None):
            yield each.name, int(due.timestamp())


def fire(
    queue: Queue,
    home: Home,
    name: str,
    timestamp: int,
    handover: Handover,
    say: Callable[[str], object],
) -> None:
    """Queue one occurrence. Its ids follow from the time, so a second try adds only the rest."""
    found = "SELECT plans FROM schedules WHERE name = ? AND since <= ?"
    for (text,) in queue.store.query(found, name, timestamp):
        plans = [from_data(data, Plan) for data in json.loads(text)]
        if plans[0].label:
            from playbill_hosts.fleet.labels import Round

            Round(queue, home, plans[0], handover, handover.environ or os.environ, say).go(name)
            return
        batch = f"{name}-{datetime.fromtimestamp(timestamp, UTC):%Y%m%d-%H%M%S}"
        for plan, run_id in zip(plans, run_ids(batch, len(plans)), strict=True):
            if not queue.store.is_taken(run_id):
                # Another worker may be just ahead of us.
                with suppress(UsageError):
                    submit(queue, home, [plan], [run_id], batch, handover)
