"""A worker on the local store: a loop that reads the queue, and a thread for each run."""

import os
import signal
import sys
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from math import inf
from pathlib import Path

import trio

from playbill_events.errors import PlaybillError
from playbill_hosts.api.ending import wait_for_no_reader
from playbill_hosts.background.brief import Until
from playbill_hosts.background.desk import Desk
from playbill_hosts.fleet import schedules
from playbill_hosts.fleet.attending import Attendant
from playbill_hosts.fleet.letters import log_stray_letters
from playbill_hosts.fleet.local.jobs import Backlog, Job, in_turn
from playbill_hosts.fleet.queue import TRIES
from playbill_hosts.fleet.status import schedules_of

LOOK_SECONDS = 1.0
"""Whoever queues a run calls the worker. It looks by itself only for what others have left."""

DOOR_SECONDS = 10.0
"""How long the queue waits for someone who has begun to add to it."""

PERSON_SECONDS = 7 * 86_400.0
"""How long a background worker stays only to keep the environment of runs that wait for someone."""

SHED_BYTES, SHED_SECONDS = 70 << 20, 5.0
"""A worker so large begins afresh once it has had no run for so long, and expects none as soon."""

RETRY_SECONDS, REST_SECONDS = 2.0, 3600.0
"""A run that a worker cannot even open is tried again soon, and after `TRIES` of those, later."""


class LocalWorker:
    """Takes up to `desk.card.slots` runs at a time, and any number that are detached."""

    def __init__(self, attendant: Attendant, desk: Desk, until: Until) -> None:
        self._attendant, self._desk, self._until = attendant, desk, until
        self._store = attendant.queue.store
        self._backlog = Backlog(self._store)
        self._taken: dict[str, Job] = {}
        self._errors: dict[str, tuple[int, float]] = {}
        """For each run that could not be opened: how often, and when it may be tried again."""
        self._fired: dict[str, int] = {}
        self._news = trio.Event()
        self._door_open_at = self._busy_at = time.monotonic()
        self._pause = LOOK_SECONDS
        self._finished = False
        self._worked_at: float | None = None
        self.sheds = False
        """Whether it has stopped only to begin afresh."""

    def work(self, *, announce: bool) -> None:
        with self._attendant.outbox.working(), self._attendant.replies.working():
            trio.run(self._work, announce)

    async def _work(self, announce: bool) -> None:
        attendant = self._attendant
        async with trio.open_nursery() as aside:
            await aside.start(self._catch_signals)
            aside.start_soon(self._desk.serve, self._wake)
            if announce:
                attendant.announce(self._desk.card.slots)
            await trio.to_thread.run_sync(self._desk.recall)
            async with trio.open_nursery() as runs:
                while not (self._finished or self._desk.outdated or attendant.stopping.aborted):
                    self._news = news = trio.Event()
                    for job, leases in await trio.to_thread.run_sync(self._look, {**self._taken}):
                        self._taken[job.uid] = job
                        runs.start_soon(self._attend, job, leases)
                    with trio.move_on_after(0 if self._finished else self._pause):
                        await news.wait()
                self.sheds &= not (self._desk.outdated or attendant.stopping.aborted)
                if not self.sheds:
                    self._desk.close()
                if self._desk.outdated:
                    attendant.say("A newer Playbill takes the queue. Runs at work here go on.")
            aside.cancel_scope.cancel()

    def _wake(self) -> None:
        self._news.set()

    async def _catch_signals(self, task_status: trio.TaskStatus[None]) -> None:
        wanted = [signal.SIGTERM, signal.SIGINT]
        wanted += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)
        with trio.open_signal_receiver(*wanted) as numbers:
            wait_for_no_reader(*wanted)
            task_status.started()
            async for number in numbers:
                self._attendant.leave(number)
                self._wake()

    def _look(self, taken: dict[str, Job]) -> list[tuple[Job, ExitStack]]:
        """Returns the runs to start. The worker ends only while nobody is queueing one."""
        self._pause, registry = LOOK_SECONDS, self._desk.registry
        if not os.path.exists(self._store.name):
            self._finished = True
            return []
        recurring = self._fire_schedules()
        log_stray_letters(self._store, self._attendant.home)
        with ExitStack() as door:
            try:
                door.enter_context(registry.undisturbed())
                self._door_open_at = time.monotonic()
            except BlockingIOError:
                self._pause = 0.1
                if time.monotonic() - self._door_open_at < DOOR_SECONDS:
                    return []
            else:
                if not taken and self._is_done(recurring):
                    self._finished = True
                    self._desk.close()
                elif not taken and self._is_too_large():
                    self._finished = self.sheds = True
            if self._finished:
                return []
            return self._choose(taken)

    def _fire_schedules(self) -> bool:
        """Returns whether there are any."""
        attendant, listed = self._attendant, schedules_of(self._store)
        for name, due in schedules.due_now(listed):
            if self._fired.get(name) != due:
                self._fired[name] = due
                try:
                    handover = self._desk.offers(schedules.key_of(name))[0]
                    schedules.fire(
                        attendant.queue, attendant.home, name, due, handover, attendant.say
                    )
                except PlaybillError as error:
                    attendant.say(f"The schedule {name} failed: {error}")
        return bool(listed)

    def _is_done(self, recurring: bool) -> bool:
        jobs, now = self._backlog.jobs(), time.monotonic()
        if any(job.live for job in jobs):
            self._busy_at = now
            return False
        if self._until != "idle":
            return self._until == "drained"
        awaited = any(self._desk.holds(job.uid) for job in jobs)
        timed = recurring or any(job.due for job in jobs)
        return not (timed or (awaited and now - self._busy_at < PERSON_SECONDS))

    def _is_too_large(self) -> bool:
        """Only Linux can pass its environments on without a file."""
        if self._worked_at is None or time.monotonic() - self._worked_at < SHED_SECONDS:
            return False
        soon = datetime.now(UTC) + timedelta(seconds=SHED_SECONDS)
        if sys.platform != "linux" or any(j.due and j.due < soon for j in self._backlog.jobs()):
            return False
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") > SHED_BYTES and self._attendant.outbox.is_empty

    def _choose(self, taken: dict[str, Job]) -> list[tuple[Job, ExitStack]]:
        jobs, now, chosen = self._backlog.jobs(), datetime.now(UTC), []
        waits = ((job.due - now).total_seconds() for job in jobs if job.due and job.due > now)
        self._pause = min([self._pause, *waits])
        due = (job.uid for job in jobs if job.due and job.due <= now)
        held = {*taken, *filter(self._store.is_held, due)}
        free = self._desk.card.slots - sum(not job.queued.detached for job in taken.values())
        for job in in_turn(jobs, held, now):
            rests = self._errors.get(job.uid, (0, 0.0))[1] > time.monotonic()
            if not rests and (job.queued.detached or free > 0) and (leases := self._claim(job)):
                chosen.append((job, leases))
                free -= not job.queued.detached
        return chosen

    def _claim(self, job: Job) -> ExitStack | None:
        """Another worker may have chosen another run for this folder, and not yet opened it."""
        leases = ExitStack()
        if job.folder and not job.queued.detached:
            name = f"folder {sha256(job.folder.encode()).hexdigest()[:32]}"
            if (lease := self._store.acquire(name)) is None:
                return None
            leases.callback(lease.release)
        return leases

    async def _attend(self, job: Job, leases: ExitStack) -> None:
        errors = self._errors.get(job.uid, (0, 0.0))[0] + 1
        pause = RETRY_SECONDS if errors < TRIES else REST_SECONDS
        self._errors[job.uid] = errors, time.monotonic() + pause
        # The attendant has said what went wrong.
        with leases, suppress(Exception):
            attend, any_number = self._attendant.attend, trio.CapacityLimiter(inf)
            await trio.to_thread.run_sync(attend, job.uid, job.lost, limiter=any_number)
            del self._errors[job.uid]
        del self._taken[job.uid]
        self._worked_at = time.monotonic()
        self._wake()
