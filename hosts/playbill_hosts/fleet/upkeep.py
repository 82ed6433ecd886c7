"""Puts the queue in step with the log. Any worker may do it at any time, and two at once.

Procrastinate would know a dead worker by its heartbeat. The lease knows sooner, and also knows
a job that was fetched by a worker that never heard the reply.
"""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

import trio
from procrastinate.exceptions import UniqueViolation

from playbill_actors.config.home import Home
from playbill_actors.host.remote import log_inbox
from playbill_actors.runs.holding import amend
from playbill_actors.runs.listing import fold_run, summary_of
from playbill_events.errors import PlaybillError
from playbill_events.store.postgres_leases import LIVE
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.jobs import ATTEND, FIRE, MEND, URGENT, Queue
from playbill_hosts.fleet.status import BATCH, STATUS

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
_JOBLESS = (
    f"SELECT uid FROM runs WHERE imported = 0 AND (summary = '{{}}' OR"
    f" ({STATUS} IN ('queued', 'running') AND {BATCH} IS NOT NULL))"
    " AND NOT EXISTS (SELECT 1 FROM procrastinate_jobs WHERE queueing_lock = uid)"
    f" AND {_UNHELD.format('runs.uid')} ORDER BY created"
)
_UNREAD = (
    f"SELECT uid FROM runs WHERE uid IN (SELECT uid FROM inbox) AND {BATCH} IS NOT NULL"
    f" AND {_UNHELD.format('runs.uid')}"
)


def mend(queue: Queue, home: Home) -> None:
    store = queue.store
    # A job gets a moment in which to take its run's lease.
    for job, attempts in store.query(_ABANDONED, ATTEND, 3):
        _retry(queue, job, "suspect" if attempts + 1 >= SUSPECT else None)
    for task in (FIRE, MEND):
        for job, _ in store.query(_ABANDONED, task, 60):
            _retry(queue, job, None)
    for (uid,) in store.query(_UNREAD):
        # Its sender went away before it could log the letter itself.
        if info := store.run(uid):
            with suppress(PlaybillError):
                trio.run(_read_letters, queue, info, home)
    for (uid,) in store.query(_JOBLESS):
        with suppress(PlaybillError):
            _give_job(queue, store.run(uid))


async def forget_old(queue: Queue) -> None:
    """A failed job keeps its run out of the queue, so that a log beyond repair rests an hour."""
    await queue.app.job_manager.delete_old_jobs(nb_hours=1, include_failed=True)
    await asyncio.to_thread(
        queue.store.query,
        f"DELETE FROM leases WHERE renewed < now() - interval '30 days' AND NOT {LIVE}",
    )


def _retry(queue: Queue, job: int, lock: str | None) -> None:
    jobs = queue.app.job_manager
    try:
        # A time in the past, because our clock may be ahead of the server's.
        jobs.retry_job_by_id(job, datetime(2000, 1, 1, tzinfo=UTC), priority=URGENT, lock=lock)
    except UniqueViolation:
        queue.store.query("DELETE FROM procrastinate_jobs WHERE id = ?", job)


def _give_job(queue: Queue, info: RunInfo | None) -> None:
    if info is None:
        return
    status = summary_of(queue.store, info)["status"]
    if status in ("queued", "crashed") and (queued := fold_run(queue.store, info).queued):
        queue.defer(info, URGENT if status == "crashed" else queued.priority)


async def _read_letters(queue: Queue, info: RunInfo, home: Home) -> None:
    async with amend(queue.store, info, home) as journal:
        await log_inbox(journal)
