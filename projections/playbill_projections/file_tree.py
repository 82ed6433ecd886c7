"""The files of a workspace at any event."""

from collections.abc import Iterable

from attrs import Factory

from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.files import FileChange, FilesBased, FilesChanged, FileVersion


@define
class FileTree:
    """The workspace as the log knows it: a base, and every file that may differ from that."""

    base: FilesBased | None = None
    files: dict[str, FileVersion | None] = Factory(dict)
    earlier: dict[str, list[FileVersion | None]] = Factory(dict)
    """For each of those, the versions that it had before, the committed one first."""

    def evolve(self, record: Record) -> None:
        event = record.event
        if isinstance(event, FilesBased):
            self.base, self.files, self.earlier = event, {}, {}
            self._lay(event.uncommitted)
        elif isinstance(event, FilesChanged):
            self._lay(event.changes)

    def _lay(self, changes: Iterable[FileChange]) -> None:
        for change in changes:
            self.files[change.path] = change.after
            self.earlier.setdefault(change.path, []).append(change.before)
