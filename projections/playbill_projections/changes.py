"""What a run did to its files: the net change, the way back, and the files at any event.

The log names content by id, so whatever needs it takes `load`, such as a store's `blob`.
"""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TypeAlias

from attrs import Factory, define, frozen

from playbill_events.agent import AgentPrompted, InputTaken, TurnFinished
from playbill_events.base import Record
from playbill_events.files import (
    FileChange,
    FilesBased,
    FilesChanged,
    FileVersion,
    Withheld,
    same_version,
)
from playbill_projections.patches import Edit, File, Patch, merge_files, render

Load: TypeAlias = Callable[[str], bytes]


@frozen
class Trail:
    """All that the run did to one file over some stretch of its log."""

    path: str
    changes: tuple[FileChange, ...]

    @property
    def net(self) -> FileChange:
        return FileChange(self.path, self.changes[0].before, self.changes[-1].after)

    @property
    def unbroken(self) -> bool:
        """Whether nobody else changed the file between two of the run's changes."""
        return all(same_version(one.after, two.before) for one, two in pairwise(self.changes))


@define
class Changes:
    base: FilesBased | None = None
    """The run's latest baseline."""
    history: list[tuple[int, FilesChanged]] = Factory(list)
    """The run's own changes and undos, each with its sequence number."""
    _turns: list[int] = Factory(list)
    _in_turn: set[str] = Factory(set)
    _subagents: set[str] = Factory(set)

    def evolve(self, record: Record) -> None:
        event, actor = record.event, record.actor
        if isinstance(event, FilesChanged):
            if event.cause != "outside":
                self.history.append((record.seq, event))
        elif isinstance(event, FilesBased):
            self.base = event
        elif isinstance(event, AgentPrompted) and event.spec.parent:
            self._subagents.add(actor)
        elif isinstance(event, AgentPrompted | InputTaken) and actor not in self._subagents:
            if not self._in_turn:
                self._turns.append(record.seq)
            if isinstance(event, InputTaken) or event.text:
                self._in_turn.add(actor)
        elif isinstance(event, TurnFinished):
            self._in_turn.discard(actor)

    def trails(self, after: int = 0) -> list[Trail]:
        by_path: dict[str, list[FileChange]] = {}
        for seq, event in self.history:
            for change in event.changes if seq > after else ():
                by_path.setdefault(change.path, []).append(change)
        return [Trail(path, tuple(by_path[path])) for path in sorted(by_path)]

    def before_last_turn(self) -> int | None:
        """The event just before the last turn whose changes have not been undone."""
        limit = None
        for seq, event in reversed(self.history):
            if limit is not None and seq > limit:
                continue
            if event.cause != "undo":
                return max((start - 1 for start in self._turns if start <= seq), default=0)
            limit = event.undone_to
        return None

    def net(self, load: Load) -> list[Edit]:
        """The run's changes to its baseline, less what people changed meanwhile."""
        return self._net(load)[0]

    def patch(self, load: Load) -> Patch:
        edits, notes = self._net(load)
        return render(edits, notes, self.base)

    def _net(self, load: Load) -> tuple[list[Edit], list[str]]:
        edits, notes = [], []
        for trail in self.trails():
            edit = edit_of(trail.net, load)
            if not trail.unbroken and not edit.withheld:
                if own := _without_others(trail, load):
                    edit = own
                else:
                    notes.append(
                        f"{trail.path} includes a change that was not the run's: the run went on "
                        "to change the same lines."
                    )
            if edit.before != edit.after or edit.withheld:
                edits.append(edit)
        return edits, notes


def _without_others(trail: Trail, load: Load) -> Edit | None:
    """Do each of the run's changes again on the run's own last version of the file."""
    edits = [edit_of(change, load) for change in trail.changes]
    own = edits[0].before
    for edit in edits:
        merged = [] if edit.withheld else merge_files(edit.before, own, edit.after)
        if not merged:
            return None
        [own] = merged
    return Edit(trail.path, edits[0].before, own)


def why_withheld(*versions: FileVersion | None) -> Withheld:
    for version in versions:
        if version and version.content is None:
            return version.withheld or "lost"
    return ""


def file_of(version: FileVersion | None, load: Load) -> File | None:
    """For a version that is not withheld."""
    return File(version.mode, load(version.content.id)) if version and version.content else None


def edit_of(change: FileChange, load: Load) -> Edit:
    if withheld := why_withheld(change.before, change.after):
        return Edit(change.path, None, None, withheld)
    return Edit(change.path, file_of(change.before, load), file_of(change.after, load))


def patch_of(changes: Iterable[FileChange], load: Load) -> Patch:
    """The patch for changes that stand alone, such as one event's."""
    return render(edit_of(change, load) for change in changes)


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
