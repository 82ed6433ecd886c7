"""What a run's log says that a person might want to hear of."""

from attrs import Factory

from playbill_events import agent
from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.requests import RequestAnswered, RequestOpened
from playbill_events.run import RunFinished, RunOutcome, RunQueued
from playbill_hosts.notices.ledger import QUIET
from playbill_projections.run_state import RunState
from playbill_projections.times import seconds


@define
class Outage:
    """An agent's failed model calls since its last reply, for a cause that other runs share."""

    model: str
    began: float
    lasts_to: float
    """The latest failure, or the end of the wait after it."""
    fault: agent.ModelFailed


@define
class Situation:
    """A fold. Times are in seconds since the epoch."""

    run: RunState = Factory(RunState)
    asked_at: dict[str, float] = Factory(dict)
    outages: dict[str, Outage] = Factory(dict)
    """By agent."""
    ended_at: int = 0
    """The latest `RunFinished`."""
    ended_by: Outage | None = None
    """The outage that made the run fail."""
    declined: bool = False
    """Whether what ended the run was a person's own answer."""
    held_up: bool = False
    """Whether it stopped to wait for something that no request asks, such as a variable."""
    batch_cap: float = 0.0

    _models: dict[str, str] = Factory(dict)
    _gave_up: dict[int, Outage] = Factory(dict)
    """By the event at which the agent finished."""
    _answers: set[int] = Factory(set)

    def evolve(self, record: Record) -> None:
        self.run.evolve(record)
        match event := record.event:
            case RequestOpened():
                self.asked_at[event.id] = seconds(record.time)
            case RequestAnswered():
                self._answers.add(record.seq)
            case RunQueued():
                # A worker parks a run that has not begun without logging a count.
                self.batch_cap = event.batch_cost or 0.0
            case agent.BatchCounted():
                self.batch_cap = event.cap
            case agent.ModelCalled():
                self._models[record.actor] = event.model
            case agent.ModelFailed() if event.kind not in ("interrupted", "cancelled"):
                self._fail(record, event)
            case agent.ModelWaiting() if outage := self.outages.get(record.actor):
                outage.lasts_to = seconds(event.until)
            case agent.ModelReplied():
                self.outages.pop(record.actor, None)
            case agent.AgentFinished() if outage := self.outages.pop(record.actor, None):
                if event.status == "failed":
                    self._gave_up[record.seq] = outage
            case RunFinished():
                self._end(record, event)

    def _fail(self, record: Record, event: agent.ModelFailed) -> None:
        shared = event.kind in ("transient", "rate-limit", "auth") or event.cause == "credit"
        if not shared or event.cause == "recurring":
            self.outages.pop(record.actor, None)
            return
        now, model = seconds(record.time), self._models.get(record.actor, "")
        outage = self.outages.get(record.actor)
        if outage is None or now > outage.lasts_to + QUIET:
            outage = self.outages[record.actor] = Outage(model, now, now, event)
        outage.lasts_to, outage.fault = now, event

    def _end(self, record: Record, event: RunFinished) -> None:
        cause = event.failure.seq if event.failure else 0
        if event.failure and not self.run.program:  # A lone agent is all that there is to fail.
            cause = max(self._gave_up, default=0)
        self.ended_at, self.ended_by = record.seq, self._gave_up.get(cause)
        self.declined = cause in self._answers
        asked = (held.request.questions[0].prompt for held in self.run.pending.values())
        self.held_up = event.outcome == RunOutcome.WAITING and event.reason not in asked
        if event.failure:
            self._gave_up.clear()
