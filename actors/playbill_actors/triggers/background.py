"""The fold of the work that goes on between an agent's turns: timers, commands and subagents."""

from attrs import Factory, evolve

from playbill_events import triggers
from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.run import ActorCrashed


@define
class Job:
    """A command or a subagent that an agent, its owner, has left running."""

    owner: str
    started: triggers.JobStarted
    printed: str = ""

    @property
    def child(self) -> str:
        return f"{self.owner}/{self.started.call_id}"


@define
class Background:
    """The timers and jobs that the log shows as open."""

    timers: dict[str, triggers.Scheduled] = Factory(dict)
    """Each with its next tick as `due`."""
    timers_set: int = 0
    jobs: dict[str, Job] = Factory(dict)
    """Those still open, by call id."""
    jobs_started: set[str] = Factory(set)
    active: dict[str, str] = Factory(dict)
    """The agents at work, each with the path of its parent, if it has one."""

    def evolve(self, record: Record) -> None:
        if type(event := record.event) not in _FOLDED:
            return
        match event:
            case AgentPrompted():
                self.active[record.actor] = event.spec.parent
            case AgentFinished():
                self.active.pop(record.actor, None)
            case ActorCrashed() if self.active.get(record.actor):
                del self.active[record.actor]
            case triggers.Scheduled():
                self.timers[event.id] = event
                self.timers_set += 1
            case triggers.TimerFired() if event.next:
                self.timers[event.id] = evolve(self.timers[event.id], due=event.next)
            case triggers.TimerFired() | triggers.TimerCancelled():
                self.timers.pop(event.id, None)
            case triggers.JobStarted():
                self.jobs[event.call_id] = Job(record.actor, event)
                self.jobs_started.add(event.call_id)
            case triggers.JobPrinted() if job := self.jobs.get(event.call_id):
                job.printed += event.text
            case triggers.JobEnded():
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


_FOLDED = {
    *(AgentPrompted, AgentFinished, ActorCrashed),
    *(triggers.Scheduled, triggers.TimerFired, triggers.TimerCancelled),
    *(triggers.JobStarted, triggers.JobPrinted, triggers.JobEnded),
}
