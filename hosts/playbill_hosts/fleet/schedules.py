"""Recurring batches. They keep time as timers do; procrastinate queues each occurrence once."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from playbill_actors.config.home import Home
from playbill_actors.triggers.timers import ticks
from playbill_events.codec import from_data, to_data
from playbill_events.store.postgres import PostgresStore
from playbill_hosts.fleet.jobs import FIRE, Queue
from playbill_hosts.fleet.submitting import Plan, run_ids, submit

LATE = timedelta(minutes=10)
"""An occurrence that no worker has seen by then is skipped."""


def schedule(store: PostgresStore, name: str, cron: str, plans: Sequence[Plan]) -> None:
    """Add a schedule, or replace the one of that name."""
    store.query(
        "INSERT INTO schedules VALUES (?,?,?,?) ON CONFLICT (name) DO UPDATE SET"
        " cron = excluded.cron, runs = excluded.runs, plans = excluded.plans, since = DEFAULT",
        *(name, cron, len(plans), json.dumps([to_data(plan) for plan in plans])),
    )


async def defer_due(queue: Queue, schedules: Sequence[Sequence[str]]) -> None:
    """Not procrastinate's own clock, which reads cron lines in another dialect."""
    now = datetime.now(UTC)
    for name, cron in schedules:
        passed = takewhile(lambda tick: tick <= now, ticks(cron, "UTC", now - LATE))
        if due := max(passed, default=None):
            timestamp = int(due.timestamp())
            job = queue.app.configure_task(FIRE, task_kwargs={"name": name, "timestamp": timestamp})
            await queue.app.job_manager.defer_periodic_job(job.job, name, timestamp)


def fire(queue: Queue, home: Home, name: str, timestamp: int) -> None:
    """Queue one occurrence. Its ids follow from the time, so a second try adds only the rest."""
    found = "SELECT plans FROM schedules WHERE name = ? AND since <= ?"
    for (text,) in queue.store.query(found, name, timestamp):
        plans = [from_data(data, Plan) for data in json.loads(text)]
        batch = f"{name}-{datetime.fromtimestamp(timestamp, UTC):%Y%m%d-%H%M%S}"
        for plan, run_id in zip(plans, run_ids(batch, len(plans)), strict=True):
            if not queue.store.is_taken(run_id):
                submit(queue, home, [plan], [run_id], batch)
