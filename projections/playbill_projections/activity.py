"""Whether a run is at work, or waits for the person's next message."""

from attrs import Factory

from playbill_events.agent import (
    AgentFinished,
    AgentPrompted,
    InputTaken,
    ModelCalled,
    ModelReplied,
    TurnFinished,
)
from playbill_events.base import HOST, Record
from playbill_events.classes import define
from playbill_events.program import ProgramLoaded, StepStarted
from playbill_events.run import ProgramFinished, RunResumed
from playbill_events.tools import ToolFinished, ToolStarted
from playbill_events.tries import AgentReplaced
from playbill_projections.run_state import RunState


@define
class Activity:
    """Folds a run from its first event, `run` included."""

    run: RunState = Factory(RunState)
    converses: bool = False
    """Whether it is a conversation, which a message takes up again after it has ended."""
    _stays: dict[str, bool] = Factory(dict)
    """For each top-level agent at work, whether it waits for more input after every turn."""
    _resting: set[str] = Factory(set)
    _own_calls: set[str] = Factory(set)
    """Commands that the person runs."""
    _reopened: bool = False
    """A finished conversation was resumed, and nothing runs until someone speaks."""
    _concluded: bool = False
    _spoken: set[str] = Factory(set)
    _cut_short: set[str] = Factory(set)

    @property
    def between_turns(self) -> bool:
        """Whether a conversation is open, and its next turn has not begun."""
        return (bool(self._resting) or self._reopened) and self.run.settings.listening

    @property
    def wants_message(self) -> bool:
        run = self.run
        queued = run.has_messages if self._reopened else run.inputs
        busy = queued or run.pending or self._own_calls
        return self.between_turns and not busy and run.status == "running"

    def evolve(self, record: Record) -> None:
        self.run.evolve(record)
        if type(record.event) not in _FOLDED:
            return
        actor = record.actor
        match event := record.event:
            case ProgramLoaded():
                self.converses = event.converses
            case AgentPrompted() if not event.spec.parent:
                self._stays[actor], self._reopened = event.spec.converse, False
                has_work = event.text or event.images or actor in self._cut_short
                self._rest(actor, event.spec.converse and not has_work)
            case InputTaken() | ModelCalled() | ModelReplied():
                self._spoken.add(actor)
                self._rest(actor, False)
            case TurnFinished() if actor in self._stays:
                steered = event.status == "cancelled" and self.run.settings.attended
                self._rest(actor, self._stays[actor] or steered)
            case ToolStarted() if actor == HOST:
                self._own_calls.add(event.call_id)
            case ToolFinished():
                self._own_calls.discard(event.call_id)
            case RunResumed():
                self._own_calls.clear()
                self._reopened = self.converses and self._concluded and not self._stays
            case StepStarted():
                self._reopened = False
            case ProgramFinished():
                self._reopened, self._concluded = False, True
            case AgentReplaced():
                self._stays.pop(actor, None)
            case AgentFinished():
                self._rest(actor, False)
                self._stays.pop(actor, None)
                self._cut_short.discard(actor)
                if event.status != "success" and actor in self._spoken:
                    self._cut_short.add(actor)

    def _rest(self, actor: str, resting: bool) -> None:
        (self._resting.add if resting else self._resting.discard)(actor)


_FOLDED = {
    *(ProgramLoaded, StepStarted, ProgramFinished, RunResumed, ToolStarted, ToolFinished),
    *(AgentPrompted, InputTaken, ModelCalled, ModelReplied),
    *(TurnFinished, AgentReplaced, AgentFinished),
}
