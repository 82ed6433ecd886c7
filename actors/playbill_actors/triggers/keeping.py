"""Sets and fires timers, and stops jobs.

Each ends by feeding the run's input queue, in one commit with the event that closes it.
"""

from datetime import UTC, datetime

import trio

from playbill_actors.runtime import clock
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.mailboxes import Interrupt
from playbill_actors.triggers import timers
from playbill_actors.triggers.background import Background, Job
from playbill_events.base import HOST, Event
from playbill_events.errors import UsageError, quoted
from playbill_events.run import InputReceived, RunNoted
from playbill_events.triggers import JobEnded, Scheduled, TimerCancelled, TimerFired
from playbill_projections.text import one_line

MAX_TIMERS = 50
MAX_JOBS = 16

SETTLE = 10.0


class Triggers:
    """This process's side of a run's timers and jobs. `background` is the log's side."""

    def __init__(self, context: RunContext, background: Background) -> None:
        self._context, self._journal, self.background = context, context.journal, background
        self._scopes: dict[str, trio.CancelScope] = {}
        self._begun = trio.Event()

    def schedule(
        self,
        prompt: str,
        *,
        cron: str | None = None,
        at: str | None = None,
        delay: float | None = None,
        zone: str | None = None,
        to: str = "",
        by: str = "",
    ) -> Scheduled:
        """Log a timer that will put `prompt` in the input queue. Raises UsageError."""
        if not prompt.strip():
            raise UsageError("A timer needs a text to deliver.")
        if len(self.background.timers) >= MAX_TIMERS:
            raise UsageError(f"A run may have {MAX_TIMERS} timers. Cancel one first.")
        zone = zone or timers.local_zone(self._context.environ)
        due = timers.first_tick(datetime.now(UTC), zone, cron, at, delay).isoformat()
        name = f"timer-{self.background.timers_set + 1}"
        timer = Scheduled(name, prompt, due, cron or "", zone, to, by)
        self._journal.append(to or HOST, timer)
        self._begun.set()
        return timer

    def cancel(self, name: str, by: str = "") -> None:
        """Cancel a timer, or end a job, by its id. Raises UsageError if there is none."""
        if timer := self.background.timers.get(name):
            self._journal.append(timer.to or HOST, TimerCancelled(name, by))
        elif job := self.background.jobs.get(name):
            self._stop(job, by)
        else:
            known = ", ".join([*self.background.timers, *self.background.jobs]) or "none"
            raise UsageError(f"There is no timer or job {quoted(name)}. There are: {known}.")

    def open_work(self, agent: str | None = None) -> dict[str, str]:
        """A line about each timer and job, by id: all, or those that report to one agent."""
        own = (t for t in self.background.timers.values() if agent is None or t.to in ("", agent))
        return {timer.id: f"{timer.id}: {timers.describe(timer)}" for timer in own} | {
            name: f"{name}: {job.started.kind} {job.started.title}\n{job.printed[-2000:]}".strip()
            for name, job in self.background.jobs.items()
            if agent in (None, job.owner)
        }

    def obey(self, line: str, by: str) -> str:
        """Do what a person typed after `/schedule`, and return what to tell them."""
        match line.split():
            case [] | ["list"]:
                listed = "\n".join(self.open_work().values())
                return listed or f"Nothing is scheduled. {timers.FORMS}"
            case ["cancel", name]:
                self.cancel(name, by)
                return f"Cancelled {name}."
        timer = self.schedule(**timers.parse_schedule(line), by=by)
        return f"Set {timer.id}: {timers.describe(timer)}"

    def attend(self, call_id: str) -> trio.CancelScope:
        """Claim a job for this process. The scope is cancelled when the job is to stop."""
        self._begun.set()
        return self._scopes.setdefault(call_id, trio.CancelScope())

    def closing(self, job: Job, ended: JobEnded, output: str) -> list[Event]:
        """The events that end a job and report it."""
        if ended.status == "cancelled" and job.owner in self.background.active:
            # It was stopped on purpose, and a report would start the turn that was just cancelled.
            return [ended]
        what = "subagent" if job.started.kind == "agent" else "command"
        text = (
            f"[Background {what} {ended.call_id} ({one_line(job.started.title)}) "
            f"ended: {ended.status}]\n{output}"
        )
        report = InputReceived(f"job-{ended.call_id}", text, "inject", source=what, to=job.owner)
        return [ended, report]

    async def keep(self) -> None:
        """Fire timers, and stop the jobs of agents that have finished. Runs until cancelled."""
        background = self.background
        while True:
            if not (background.timers or background.jobs):
                await self._begun.wait()
                self._begun = trio.Event()
            for job in background.jobs.values():
                if job.owner not in background.active:
                    self._stop(job, job.owner)
            # Whatever changes the picture is an event, so the next commit is the time to look.
            with trio.move_on_after(self._fire_due()):
                if not await self._journal.read(self._journal.durable):
                    return

    async def settle(self) -> None:
        """Give the jobs that `keep` stops a moment to log their end."""
        with trio.move_on_after(SETTLE):
            while self.background.jobs:
                await self._journal.read(self._journal.durable)

    def _stop(self, job: Job, by: str) -> None:
        if job.started.kind == "agent":
            self._journal.mailboxes.post(job.child, Interrupt(by))
        elif scope := self._scopes.get(job.started.call_id):
            scope.cancel()

    def _fire_due(self) -> float:
        """Returns the seconds to sleep. A timer waits while its agent is not at work."""
        now, sleep = datetime.now(UTC), clock.CHECK
        for timer in list(self.background.timers.values()):
            if not timer.to or timer.to in self.background.active:
                left = (datetime.fromisoformat(timer.due) - now).total_seconds()
                if left <= 0:
                    self._fire(timer, now)
                sleep = min(sleep, max(left, 0))
        return sleep

    def _fire(self, timer: Scheduled, now: datetime) -> None:
        events, following = list[Event](), None
        try:
            following = timers.next_tick(timer.cron, timer.zone, now) if timer.cron else None
        except UsageError as error:
            events.append(RunNoted(f"{timer.id} cannot go on here. {error}", "warning"))
        events.append(TimerFired(timer.id, timer.due, following.isoformat() if following else ""))
        # Ticks do not pile up behind a long turn.
        if not any(waiting.source == timer.id for waiting in self._journal.run.inputs.values()):
            name = f"{timer.id}@{timer.due}"
            events.append(InputReceived(name, timer.prompt, source=timer.id, to=timer.to))
        self._journal.append(timer.to or HOST, *events)
