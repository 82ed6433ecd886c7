"""What a run was asked to do, and what its agents said that they did."""

from attrs import Factory, define

from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.base import Record
from playbill_events.program import ProgramLoaded
from playbill_events.run import ProgramFinished

ACCOUNT_EVENTS = frozenset({ProgramLoaded, AgentPrompted, AgentFinished, ProgramFinished})


@define
class Account:
    task: str = ""
    reports: list[str] = Factory(list)
    """The last word of an agent that could act: one for the program, and one for each follow-up."""
    _closed: int = 0
    """How many of those stand, because the program has finished since."""
    _acting: set[str] = Factory(set)
    _has_program: bool = False

    def evolve(self, record: Record) -> None:
        match record.event:
            case ProgramLoaded(inputs=inputs):
                message, self._has_program = inputs.get("message"), True
                self.task = self.task or (message if isinstance(message, str) else "")
            case AgentPrompted(text, spec) if not (spec.parent or spec.rules.read_only):
                self._acting.add(record.actor)
                self.task = self.task or ("" if self._has_program else text)
            case AgentFinished("success", text, None) if text and record.actor in self._acting:
                self.reports[self._closed :] = [text]
            case ProgramFinished("success"):
                self._closed = len(self.reports)
