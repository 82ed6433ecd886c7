"""What a run was asked to do, and what its agents said that they did."""

from attrs import Factory

from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.forge import ForgeReplied
from playbill_events.program import ProgramLoaded
from playbill_events.run import ProgramFinished
from playbill_events.tries import TryKept

ACCOUNT_EVENTS = frozenset(
    {ProgramLoaded, AgentPrompted, AgentFinished, ProgramFinished, TryKept, ForgeReplied}
)


@define
class Account:
    task: str = ""
    reports: list[str] = Factory(list)
    """The last word of an agent that could act: one for the program, and one for each follow-up."""
    _closed: int = 0
    """How many of those stand, because the program has finished since."""
    _acting: set[str] = Factory(set)
    _has_program: bool = False
    _tries: dict[str, str] = Factory(dict)
    """The last word of each try's agent, which counts only if the try is kept."""

    def evolve(self, record: Record) -> None:
        match record.event:
            case ProgramLoaded(message=message):
                self.task, self._has_program = self.task or message, True
            case AgentPrompted(_, spec) if spec.contest == "try" and not spec.parent:
                self._tries.update({} if spec.rules.read_only else {record.actor: ""})
            case AgentFinished("success", text, None) if record.actor in self._tries:
                self._tries[record.actor] = text
            case TryKept(_, agent):
                if text := self._tries.get(agent, ""):
                    self.reports[self._closed :] = [text]
                step = f"{record.actor}["
                self._tries = {at: t for at, t in self._tries.items() if not at.startswith(step)}
            case ForgeReplied("read_issue", "returned", issue) if issue:
                self.task = f"{issue['title']}\n\n{issue['url']}"
            case AgentPrompted(text, spec) if not (spec.parent or spec.rules.read_only):
                self._acting.add(record.actor)
                self.task = self.task or ("" if self._has_program else text)
            case AgentFinished("success", text, None) if text and record.actor in self._acting:
                self.reports[self._closed :] = [text]
            case ProgramFinished("success"):
                self._closed = len(self.reports)
