"""The fold of a run's file events that the recorder goes on from after a resume."""

from attrs import Factory

from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.commits import CommitsRecorded
from playbill_events.files import FilesBased, FilesChanged, FilesNoted, FileVersion, disk_name
from playbill_events.run import RunResumed
from playbill_projections.open_writes import Writes


@define
class FileLedger:
    """What the log says is in the workspace now."""

    base: FilesBased | None = None
    files: dict[str, FileVersion | None] = Factory(dict)
    """Each file that may differ from the base revision, by its name on disk."""
    writes: Writes = Factory(Writes)
    replaced: set[str] = Factory(set)
    """The spare copies that an undo may need, by token."""
    commits: list[CommitsRecorded] = Factory(list)
    """Since the baseline."""
    installed: set[str] = Factory(set)
    merged_onto: str = ""
    """The commit with which the files have been merged, until it has a baseline of its own."""

    def evolve(self, record: Record) -> None:
        """Called with every record of the run, old and new."""
        self.writes.evolve(record)
        event = record.event
        if type(event) is FilesBased:
            self.base, self.commits, self.merged_onto = event, [], ""
            self.files = {disk_name(change.path): change.after for change in event.uncommitted}
        elif type(event) is FilesChanged:
            self.files.update((disk_name(change.path), change.after) for change in event.changes)
            if event.cause != "outside":
                self.replaced.update(c.before.spare for c in event.changes if c.before)
        elif type(event) is FilesNoted:
            self.installed.update(map(disk_name, event.installed))
        elif type(event) is CommitsRecorded:
            self.commits.append(event)
        elif type(event) is RunResumed and event.merged_onto:
            self.merged_onto = event.merged_onto

    def withheld(self) -> set[str]:
        return {path for path, version in self.files.items() if version and version.withheld}
