"""What landing and discarding need from a run's log, beyond its `RunState`."""

from math import inf

from attrs import Factory

from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.commits import CommitsRecorded
from playbill_events.files import CopyOpened, FilesChanged, FilesNoted, FileVersion, disk_name
from playbill_events.landing import LandingChecked
from playbill_events.program import StepStarted
from playbill_events.run import RunFinished, RunQueued, RunResumed
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import Changes
from playbill_projections.file_tree import FileTree
from playbill_projections.times import seconds


@define
class History:
    """The run's files, the commits that it made, and the times when it was not working."""

    changes: Changes = Factory(Changes)
    tree: FileTree = Factory(FileTree)
    heads: set[str] = Factory(set)
    is_committed: bool = False
    """Whether the run has changed no file since its last commit."""
    last_check: LandingChecked | None = None
    tries: set[str] = Factory(set)
    """The tries of `best_of` that have had a copy of the workspace."""
    _contests: set[str] = Factory(set)
    _pauses: list[list[float]] = Factory(list)

    @classmethod
    def read(cls, store: Store, info: RunInfo) -> "History":
        history = cls()
        for record in store.records(info):
            history.evolve(record)
        return history

    def evolve(self, record: Record) -> None:
        self.changes.evolve(record)
        self.tree.evolve(record)
        match record.event:
            case FilesNoted(heads=heads):
                self.heads.update(head.after[1] for head in heads if not head.path)
            case CommitsRecorded():
                self.is_committed = True
            case FilesChanged():
                self.is_committed = False
            case LandingChecked() as checked:
                self.last_check = checked
            case StepStarted(contest=True):
                self._contests.add(record.actor)
            case CopyOpened(item) if item.rpartition("[")[0] in self._contests:
                self.tries.add(item)
            case RunFinished():
                self._pauses.append([seconds(record.time), inf])
            case RunResumed() | RunQueued():
                for pause in self._pauses:
                    pause[1] = min(pause[1], seconds(record.time))

    def files(self) -> dict[str, FileVersion | None]:
        """Those that may differ from the base, by their paths from the top of the repository."""
        prefix = self.tree.base.prefix if self.tree.base else ""
        return {disk_name(prefix + path): file for path, file in self.tree.files.items()}

    def was_stopped_at(self, time: float) -> bool:
        return any(start < time < end for start, end in self._pauses)
