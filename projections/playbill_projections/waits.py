"""What a run waits for by the clock, and the words for a model that is waited for or left."""

from datetime import datetime

from attrs import Factory

from playbill_events import agent, run, tries, triggers
from playbill_events.base import Event, Record
from playbill_events.classes import define
from playbill_projections.text import duration, moment

WAIT_ENDS = (
    *(agent.ModelWoke, agent.ModelCalled, agent.ModelSwitched),
    *(agent.TurnFinished, agent.AgentFinished, run.ActorCrashed, tries.AgentReplaced),
)
FOLDED = (
    *(agent.ModelWaiting, *WAIT_ENDS),
    *(triggers.Scheduled, triggers.TimerFired, triggers.TimerCancelled),
)

_WHY = {
    "failing": "keeps failing",
    "credit": "has no credit or allowance left",
    "limit": "has hit a limit",
    "resting": "has just failed another call",
}


@define
class Waits:
    """The waits for a model, by agent, and the next tick of each timer."""

    models: dict[str, agent.ModelWaiting] = Factory(dict)
    timers: dict[str, str] = Factory(dict)

    def evolve(self, record: Record) -> None:
        event = record.event
        if isinstance(event, WAIT_ENDS):
            self.models.pop(record.actor, None)
        elif isinstance(event, agent.ModelWaiting):
            self.models[record.actor] = event
        elif isinstance(event, triggers.Scheduled):
            self.timers[event.id] = event.due
        elif isinstance(event, triggers.TimerFired) and event.next:
            self.timers[event.id] = event.next
        elif isinstance(event, triggers.TimerFired | triggers.TimerCancelled):
            self.timers.pop(event.id, None)

    @property
    def for_model(self) -> agent.ModelWaiting | None:
        """The one that ends first."""
        return min(self.models.values(), key=lambda wait: wait.until, default=None)

    @property
    def first_end(self) -> str | None:
        ticks = (due.replace("+00:00", "Z") for due in self.timers.values())
        return min((*ticks, *(wait.until for wait in self.models.values())), default=None)


def seconds_left(wait: agent.ModelWaiting, now: datetime) -> float:
    try:
        return max((datetime.fromisoformat(wait.until) - now).total_seconds(), 0.0)
    except (ValueError, TypeError):
        return 0.0  # An imported log may hold anything.


def countdown(wait: agent.ModelWaiting, seconds: float) -> str:
    return f"Trying again in {duration(seconds)}: waiting for {wait.model}"


def waiting_for(waits: Waits) -> str:
    """A sentence on what a run is waiting for by the clock, if it is."""
    if wait := waits.for_model:
        return f"It waits for {wait.model}, and tries again at {moment(wait.until)}."
    return f"It waits for a timer, until {moment(waits.first_end)}." if waits.first_end else ""


def describe_outage(event: Event) -> str:
    """A sentence on a wait or a change of model; none for any other event."""
    match event:
        case agent.ModelWaiting(_, seconds, until):
            return countdown(event, seconds) + (f" until {moment(until)}." if seconds > 60 else ".")
        case agent.ModelWoke(by) if by:
            return f"The wait was cut short by {by}."
        case agent.ModelSwitched(model, _, "back"):
            return f"Going back to {model}."
        case agent.ModelSwitched(model, previous, why, until, stated):
            when = f" until {moment(until)}" if stated and why == "limit" else ""
            return f"Going on with {model}: {previous} {_WHY[why]}{when}."
    return ""
