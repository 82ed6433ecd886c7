"""How a run's folder stands with `--setup`."""

from attrs import Factory

from playbill_events.base import HOST, Record
from playbill_events.classes import define
from playbill_events.files import FilesNoted
from playbill_events.program import CommandFinished, CommandPrinted, CommandStarted
from playbill_events.run import RunResumed, RunStarted
from playbill_projections.checks import has_passed

SETUP_EVENTS = frozenset(
    {RunStarted, RunResumed, CommandStarted, CommandPrinted, CommandFinished, FilesNoted}
)


@define
class Setup:
    running: CommandStarted | None = None
    printed: str = ""
    installed: set[str] = Factory(set)
    """What it made, changed or removed. A folder ends in a slash, and stands for all in it."""
    has_moved_in: bool = False
    """Whether any folder has been made for the run."""
    _folder: str = ""
    """The latest that was."""
    _passed: str = ""

    def evolve(self, record: Record) -> None:
        match event := record.event:
            case RunStarted(fresh=True) | RunResumed(fresh=True):
                self._folder, self._passed, self.has_moved_in = event.settings.workspace, "", True
            case CommandStarted(purpose="setup"):
                self.running, self.printed = event, ""
            case CommandPrinted(text) if self.running and record.actor == HOST:
                self.printed += text
            case CommandFinished() if self.running and record.actor == HOST:
                # One with a `dir` was for an item's copy.
                if not self.running.dir:
                    self._passed = self.running.command if has_passed(event) else ""
                self.running, self.printed = None, ""
            case FilesNoted(installed=paths):
                self.installed.update(paths)

    def applies_to(self, workspace: str) -> bool:
        return workspace == self._folder

    def is_owed(self, command: str, workspace: str) -> bool:
        return self.applies_to(workspace) and command not in ("", self._passed)
