"""Work that goes on between an agent's turns: timers, background commands and subagents.

Each ends by feeding the run's input queue, in one commit with the event that closes it.
"""

from contextlib import suppress
from datetime import UTC, datetime

import trio
from attrs import Factory, define, evolve

from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.messages import Interrupt
from playbill_actors.tools.protocol import ToolOutcome, outcome_unknown
from playbill_actors.triggers.timers import (
    FORMS,
    describe,
    first_tick,
    local_zone,
    next_tick,
    parse_schedule,
)
from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.base import HOST, Event, Record
from playbill_events.errors import UsageError
from playbill_events.run import ActorCrashed, InputReceived, RunNoted
from playbill_events.triggers import (
    JobEnded,
    JobPrinted,
    JobStarted,
    Scheduled,
    TimerCancelled,
    TimerFired,
)
from playbill_projections.text import head_and_tail, one_line

MAX_TIMERS = 50
MAX_JOBS = 16

SETTLE = 10.0

CLOCK_CHECK = 15.0
"""The longest sleep towards a tick: the machine may be suspended, or its clock be set."""


@define
class Job:
    owner: str
    started: JobStarted
    printed: str = ""

    @property
    def child(self) -> str:
        return f"{self.owner}/{self.started.call_id}"


@define
class Background:
    """A pure fold."""

    timers: dict[str, Scheduled] = Factory(dict)
    """Each with its next tick as `due`."""
    timers_set: int = 0
    jobs: dict[str, Job] = Factory(dict)
    """Those still open, by call id."""
    jobs_started: set[str] = Factory(set)
    active: dict[str, str] = Factory(dict)
    """The agents at work, each with the path of its parent, if it has one."""

    def evolve(self, record: Record) -> None:
        if not isinstance(event := record.event, _FOLDED):
            return
        match event:
            case AgentPrompted():
                self.active[record.actor] = event.spec.parent
            case AgentFinished():
                self.active.pop(record.actor, None)
            case ActorCrashed() if self.active.get(record.actor):
                del self.active[record.actor]
            case Scheduled():
                self.timers[event.id] = event
                self.timers_set += 1
            case TimerFired() if event.next:
                self.timers[event.id] = evolve(self.timers[event.id], due=event.next)
            case TimerFired() | TimerCancelled():
                self.timers.pop(event.id, None)
            case JobStarted():
                self.jobs[event.call_id] = Job(record.actor, event)
                self.jobs_started.add(event.call_id)
            case JobPrinted() if job := self.jobs.get(event.call_id):
                job.printed += event.text
            case JobEnded():
                self.jobs.pop(event.call_id, None)

    def expects(self, agent: str) -> bool:
        """Whether a timer or a job has yet to report to this agent."""
        anyones = "" if self.active.get(agent) == "" else agent
        return any(timer.to in (agent, anyones) for timer in self.timers.values()) or any(
            job.owner == agent for job in self.jobs.values()
        )

    @property
    def working(self) -> bool:
        """Whether a job moves on by itself. A subagent that is at work speaks for itself."""
        return any(job.child not in self.active for job in self.jobs.values())


_FOLDED = (
    *(AgentPrompted, AgentFinished, ActorCrashed, Scheduled, TimerFired, TimerCancelled),
    *(JobStarted, JobPrinted, JobEnded),
)


@define
class JobScopes:
    """This process's side of the background work."""

    attended: dict[str, trio.CancelScope] = Factory(dict)
    """The jobs that a task of this process looks after, by call id."""
    news: trio.Event = Factory(trio.Event)


def background_of(context: RunContext) -> Background:
    from playbill_actors.agent.states import AgentStates

    return context.shared(AgentStates, lambda: AgentStates(context.run)).background


def schedule(
    context: RunContext,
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
    background = background_of(context)
    if not prompt.strip():
        raise UsageError("A timer needs a text to deliver.")
    if len(background.timers) >= MAX_TIMERS:
        raise UsageError(f"A run may have {MAX_TIMERS} timers. Cancel one first.")
    zone = zone or local_zone(context.environ)
    due = first_tick(datetime.now(UTC), zone, cron, at, delay).isoformat()
    timer = Scheduled(f"timer-{background.timers_set + 1}", prompt, due, cron or "", zone, to, by)
    context.journal.append(to or HOST, timer)
    context.shared(JobScopes, JobScopes).news.set()
    return timer


def cancel(context: RunContext, name: str, by: str = "") -> None:
    """Cancel a timer, or end a job, by its id. Raises UsageError if there is none."""
    background = background_of(context)
    if timer := background.timers.get(name):
        context.journal.append(timer.to or HOST, TimerCancelled(name, by))
        context.wake_all()
    elif job := background.jobs.get(name):
        _stop(context, job, by)
    else:
        known = ", ".join([*background.timers, *background.jobs]) or "none"
        raise UsageError(f"There is no timer or job {name!r}. There are: {known}.")


def open_work(context: RunContext, agent: str | None = None) -> dict[str, str]:
    """A line about each timer and job, by id: all of them, or those that report to one agent."""
    background = background_of(context)
    timers = [
        timer for timer in background.timers.values() if agent is None or timer.to in ("", agent)
    ]
    return {timer.id: f"{timer.id}: {describe(timer)}" for timer in timers} | {
        name: f"{name}: {job.started.kind} {job.started.title}\n{job.printed[-2000:]}".strip()
        for name, job in background.jobs.items()
        if agent in (None, job.owner)
    }


def obey_schedule(context: RunContext, line: str, by: str) -> str:
    """Do what a person typed after `/schedule`, and return what to tell them."""
    match line.split():
        case [] | ["list"]:
            return "\n".join(open_work(context).values()) or f"Nothing is scheduled. {FORMS}"
        case ["cancel", name]:
            cancel(context, name, by)
            return f"Cancelled {name}."
    timer = schedule(context, **parse_schedule(line), by=by)
    return f"Set {timer.id}: {describe(timer)}"


def _stop(context: RunContext, job: Job, by: str) -> None:
    if job.started.kind == "agent":
        with suppress(KeyError, trio.WouldBlock):
            context.mailboxes[job.child].send_nowait(Interrupt(by))
    elif scope := context.shared(JobScopes, JobScopes).attended.get(job.started.call_id):
        scope.cancel()


def attend(context: RunContext, call_id: str) -> trio.CancelScope:
    """Claim a job for this process. The scope is cancelled when the job is to stop."""
    keeper = context.shared(JobScopes, JobScopes)
    keeper.news.set()
    return keeper.attended.setdefault(call_id, trio.CancelScope())


def closing(context: RunContext, job: Job, outcome: ToolOutcome) -> list[Event]:
    """The events that end a job and report it. Whoever logs them wakes the agents."""
    started = job.started
    ended = JobEnded(started.call_id, outcome.status, outcome.exit_code, outcome.full)
    if outcome.status == "cancelled" and job.owner in background_of(context).active:
        # It was stopped on purpose, and a report would start the turn that was just cancelled.
        return [ended]
    what = "subagent" if started.kind == "agent" else "command"
    text = (
        f"[Background {what} {started.call_id} ({one_line(started.title)}) "
        f"ended: {outcome.status}]\n{outcome.output}"
    )
    report = InputReceived(f"job-{started.call_id}", text, "inject", source=what, to=job.owner)
    return [ended, report]


async def keep(context: RunContext, background: Background) -> None:
    """Fire timers, and look after the jobs that a resume finds open. Runs until cancelled."""
    keeper, journal = context.shared(JobScopes, JobScopes), context.journal
    for call_id, job in list(background.jobs.items()):
        if call_id not in keeper.attended:
            _adopt(context, job)
    while True:
        if not (background.timers or background.jobs):
            await keeper.news.wait()
            keeper.news = trio.Event()
        for job in background.jobs.values():
            if job.owner not in background.active:
                _stop(context, job, job.owner)
        # Whatever changes the picture is an event, so the next commit is the time to look again.
        with trio.move_on_after(_fire_due(context, background)):
            if not await journal.read(journal.durable):
                return


async def settle(context: RunContext) -> None:
    """Give the jobs of agents that have finished a moment to log their end. `keep` stops them."""
    with trio.move_on_after(SETTLE):
        while background_of(context).jobs:
            await context.journal.read(context.journal.durable)


def _adopt(context: RunContext, job: Job) -> None:
    if job.started.kind == "agent":
        from playbill_actors.tools.spawn_agent import follow_in_background

        follow_in_background(context, job)
    else:
        outcome = outcome_unknown(head_and_tail(job.printed, 20_000))
        context.journal.append(job.owner, *closing(context, job, outcome))
        context.wake_all()


def _fire_due(context: RunContext, background: Background) -> float:
    """Returns the seconds to sleep. A timer waits while its agent is not at work."""
    now, sleep = datetime.now(UTC), CLOCK_CHECK
    for timer in list(background.timers.values()):
        if not timer.to or timer.to in background.active:
            left = (datetime.fromisoformat(timer.due) - now).total_seconds()
            if left <= 0:
                _fire(context, timer, now)
            sleep = min(sleep, max(left, 0))
    return sleep


def _fire(context: RunContext, timer: Scheduled, now: datetime) -> None:
    events, following = list[Event](), None
    try:
        following = next_tick(timer.cron, timer.zone, now) if timer.cron else None
    except UsageError as error:
        events.append(RunNoted(f"{timer.id} cannot go on here. {error}", "warning"))
    events.append(TimerFired(timer.id, timer.due, following.isoformat() if following else ""))
    # Ticks do not pile up behind a long turn.
    if not any(waiting.source == timer.id for waiting in context.run.inputs.values()):
        name = f"{timer.id}@{timer.due}"
        events.append(InputReceived(name, timer.prompt, source=timer.id, to=timer.to))
    context.journal.append(timer.to or HOST, *events)
    context.wake_all()
