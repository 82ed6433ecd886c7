"""Each change to a run's files, with the effect that made it and what the agent said then."""

from attrs import Factory, evolve

from playbill_events.agent import AgentPrompted, ModelCalled, ModelReplied
from playbill_events.base import Json, Record
from playbill_events.classes import define, frozen
from playbill_events.effects import STEP_INTENTS
from playbill_events.files import FileChange, FilesBased, FilesChanged, MergeStarted
from playbill_events.landing import LandingHandedBack
from playbill_events.program import ReportStarted
from playbill_events.tools import ToolStarted
from playbill_projections.unrecorded import unsure_notes


@frozen
class Cause:
    """An effect, or else the event that found files changed."""

    seq: int
    actor: str
    name: str
    """A tool, or `command`, `call`, `report`, `merge`, `turn`, `undo`, `landing` or `outside`."""
    given: str | dict[str, Json] = ""
    """Its arguments, or its command."""
    model: str = ""
    reason: str = ""
    """What the agent said with the call, or failing that, last before it."""
    before: int = 0
    """The last event before the effect was chosen, so that a fork from there chooses anew."""


@frozen
class Suspect:
    """The files are different after the event `seq`."""

    seq: int
    cause: Cause
    changes: tuple[FileChange, ...]
    doubts: tuple[str, ...] = ()
    """Why the cause may not have made them all."""


@define
class Suspects:
    all: list[Suspect] = Factory(list)
    based: bool = False
    _agents: dict[str, str] = Factory(dict)
    _turns: dict[str, Cause] = Factory(dict)
    _latest: dict[str, Cause] = Factory(dict)
    _calls: dict[str, Cause] = Factory(dict)
    _handed_back: Cause | None = None
    """Until the merged files follow. The baseline before them is no state that the run had."""

    def evolve(self, record: Record) -> None:
        seq, actor = record.seq, record.actor
        here = Cause(seq, actor, "outside", before=seq - 1)
        turn = self._turns.get(actor, here)
        match event := record.event:
            case ModelCalled(purpose="turn"):
                # A vendor's CLI runs its own tools, so a whole turn can be the cause.
                turn = evolve(here, name="turn", model=event.model, reason=turn.reason)
                self._turns[actor] = self._latest[actor] = turn
            case ModelReplied(message) if said := message.text.strip() or message.thinking.strip():
                self._turns[actor] = evolve(turn, reason=said)
            case AgentPrompted(step=step) if step:
                self._agents[step] = actor
            case ToolStarted(call_id, name, arguments):
                call = evolve(turn, seq=seq, name=name, given=arguments)
                self._calls[call_id] = self._latest[actor] = call
            case MergeStarted(item):
                agent = self._turns.get(self._agents.get(item, ""), here)
                merge = evolve(here, actor=item, name="merge", given=item)
                self._latest[item] = evolve(merge, model=agent.model, reason=agent.reason)
            case ReportStarted(file=file):
                self._latest[actor] = evolve(here, name="report", given=file)
            case LandingHandedBack(onto, branch):
                self._handed_back = evolve(here, name="landing", given=f"{branch} at {onto[:12]}")
            case FilesChanged() if cause := self._handed_back:
                self.all.append(Suspect(seq, cause, (), (f"It merged in {cause.given}.",)))
                self._handed_back = None
            case FilesBased():
                if self.based and not self._handed_back:
                    self.all.append(Suspect(seq, here, (), ("The run moved to another commit.",)))
                self.based = True
            case FilesChanged(changes) if changes:
                self._suspect(record, event, here)
            case _ if kind := STEP_INTENTS.get(type(event)):
                name, given = kind.aim(event)
                aim = given if isinstance(given, str) else name
                self._latest[actor] = evolve(here, name=kind.name, given=aim)

    def _suspect(self, record: Record, event: FilesChanged, here: Cause) -> None:
        cause = evolve(here, name=event.cause)
        if event.cause == "effect":
            cause = self._calls.get(event.call_id) or self._latest.get(record.actor) or here
        doubts = [*unsure_notes((each.path, event.unsure) for each in event.changes)]
        if event.shared and not doubts:
            doubts = ["Other effects ran at the same time, so some of these changes may be theirs."]
        self.all.append(Suspect(record.seq, cause, event.changes, tuple(doubts)))
