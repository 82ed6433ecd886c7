"""Puts the queue in step with the log. Any worker may do it at any time, and two at once.

Procrastinate would know a dead worker by its heartbeat. The lease knows sooner, and also knows
a job that was fetched by a worker that never heard the reply.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from attrs import evolve
from procrastinate.exceptions import UniqueViolation

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import fold_run, summary_of
from playbill_events.base import timestamp
from playbill_events.errors import PlaybillError
from playbill_events.store.postgres_leases import LIVE
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.letters import log_stray_letters
from playbill_hosts.fleet.postgres.jobs import ATTEND, FIRE, MEND, URGENT, Jobs
from playbill_hosts.fleet.postgres_catalogue import BATCH, STATUS, UPDATED, WAKES_AT

EVERY = "* * * * * */2"
"""Every two seconds: this line alone is read by procrastinate, which has the seconds last."""

SUSPECT = 3
"""After losing this many workers a run goes on apart from others like it, so that one which
kills workers cannot take its neighbours to the limit with it."""

_UNHELD = f"NOT EXISTS (SELECT 1 FROM leases WHERE leases.uid = {{}} AND {LIVE})"
_ABANDONED = (
    "SELECT id, attempts FROM procrastinate_jobs AS job WHERE status = 'doing' AND task_name = ?"
    " AND NOT EXISTS (SELECT 1 FROM procrastinate_events WHERE job_id = job.id"
    " AND type = 'started' AND at > now() - make_interval(secs => ?))"
    " AND " + _UNHELD.format("job.queueing_lock")
)
_WAKES = f"{WAKES_AT} > {UPDATED} AND {WAKES_AT} <= ?"
_JOBLESS = (
    f"SELECT uid FROM runs WHERE imported = 0 AND (summary = '{{}}' OR"
    f" (({STATUS} IN ('queued', 'running') OR ({STATUS} = 'waiting' AND {_WAKES}))"
    f" AND {BATCH} IS NOT NULL))"
    " AND NOT EXISTS (SELECT 1 FROM procrastinate_jobs WHERE queueing_lock = uid)"
    f" AND {_UNHELD.format('runs.uid')} ORDER BY created"
)
_OVERTAKEN = (
    "DELETE FROM procrastinate_jobs WHERE status = 'todo' AND (args->>'head')::bigint <>"
    " (SELECT head FROM runs WHERE uid = queueing_lock)"
)


def mend(queue: Jobs, home: Home) -> None:
    store = queue.store
    # A job gets a moment in which to take its run's lease.
    for job, attempts in store.query(_ABANDONED, ATTEND, 3):
        _retry(queue, job, "suspect" if attempts + 1 >= SUSPECT else None)
    for task in (FIRE, MEND):
        for job, _ in store.query(_ABANDONED, task, 60):
            _retry(queue, job, None)
    log_stray_letters(store, home)
    store.query(_OVERTAKEN)
    for (uid,) in store.query(_JOBLESS, timestamp(datetime.now(UTC))[:19]):
        with suppress(PlaybillError):
            _give_job(queue, store.run(uid))


async def forget_old(queue: Jobs) -> None:
    """A failed job keeps its run out of the queue, so that a log beyond repair rests an hour."""
    await queue.app.job_manager.delete_old_jobs(nb_hours=1, include_failed=True)
    await asyncio.to_thread(
        queue.store.query,
        f"DELETE FROM leases WHERE renewed < now() - interval '30 days' AND NOT {LIVE}",
    )


def _retry(queue: Jobs, job: int, lock: str | None) -> None:
    jobs = queue.app.job_manager
    try:
        # A time in the past, because our clock may be ahead of the server's.
        jobs.retry_job_by_id(job, datetime(2000, 1, 1, tzinfo=UTC), priority=URGENT, lock=lock)
    except UniqueViolation:
        queue.store.query("DELETE FROM procrastinate_jobs WHERE id = ?", job)


def _give_job(queue: Jobs, info: RunInfo | None) -> None:
    if info is None:
        return
    summary = summary_of(queue.store, info)
    if summary["status"] in ("queued", "crashed", "waiting"):
        run = fold_run(queue.store, info)
        if run.queued and run.due_at is not None:
            begun = run.status == "running" or run.wakes_at is not None
            queue.defer(evolve(info, summary=summary), run.queued, urgent=begun)
