"""Recurring batches. The table holds what to run; procrastinate says when, and only once."""

import json
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from croniter import CroniterError, croniter  # type: ignore[import-untyped]
from procrastinate.periodic import PeriodicDeferrer, PeriodicRegistry

from playbill.actors.home import Home
from playbill.actors.opening import is_taken
from playbill.events.codec import from_data, to_data
from playbill.events.errors import UsageError
from playbill.events.store.postgres import PostgresStore
from playbill.hosts.fleet.jobs import FIRE, Queue
from playbill.hosts.fleet.submitting import Plan, run_ids, submit


def next_time(cron: str) -> datetime:
    """Raises UsageError unless the expression has a time to come."""
    try:
        return datetime.fromtimestamp(croniter(cron).get_next(float, time.time()), UTC)
    except (CroniterError, ValueError, OverflowError):
        raise UsageError(
            f"--cron cannot be {cron!r}. Give minute, hour, day, month and weekday, in UTC: "
            "'0 2 * * 1-5' is 02:00 on working days."
        ) from None


def schedule(store: PostgresStore, name: str, cron: str, plans: Sequence[Plan]) -> None:
    """Add a schedule, or replace the one of that name."""
    store.query(
        "INSERT INTO schedules VALUES (?,?,?,?) ON CONFLICT (name) DO UPDATE SET"
        " cron = excluded.cron, runs = excluded.runs, plans = excluded.plans, since = DEFAULT",
        *(name, cron, len(plans), json.dumps([to_data(plan) for plan in plans])),
    )


async def defer_due(queue: Queue, schedules: Sequence[Sequence[str]]) -> None:
    """Schedules come and go while workers live, so each round has a registry of its own."""
    registry = PeriodicRegistry()  # type: ignore[no-untyped-call]
    for name, cron in schedules:
        registry.register_task(queue.app.tasks[FIRE], cron, name, {"task_kwargs": {"name": name}})
    deferrer = PeriodicDeferrer(registry)
    await deferrer.defer_jobs(deferrer.get_previous_tasks(at=time.time()))


def fire(queue: Queue, home: Home, name: str, timestamp: int) -> None:
    """Queue one occurrence. Its ids follow from the time, so a second try adds only the rest."""
    found = "SELECT plans FROM schedules WHERE name = ? AND since <= ?"
    for (text,) in queue.store.query(found, name, timestamp):
        plans = [from_data(data, Plan) for data in json.loads(text)]
        batch = f"{name}-{datetime.fromtimestamp(timestamp, UTC):%Y%m%d-%H%M%S}"
        for plan, run_id in zip(plans, run_ids(batch, len(plans)), strict=True):
            if not is_taken(queue.store, run_id):
                submit(queue, home, [plan], [run_id], batch)
