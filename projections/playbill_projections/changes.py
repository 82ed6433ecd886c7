"""What a run did to its files: the net change, and the way back.

The log names content by id, so whatever needs it takes `load`, such as a store's `blob`.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import pairwise
from typing import TypeAlias

from attrs import Factory, evolve

from playbill_events.agent import AgentPrompted, InputTaken, TurnFinished
from playbill_events.base import Record
from playbill_events.classes import define, frozen
from playbill_events.files import (
    FileChange,
    FilesBased,
    FilesChanged,
    FilesNoted,
    FileVersion,
    Unsure,
    Withheld,
    same_permissions,
    same_version,
)
from playbill_events.landing import LandingHandedBack
from playbill_events.run import RunNoted
from playbill_events.tries import AgentReplaced
from playbill_projections.patches import Edit, File, Patch, merge_files, render
from playbill_projections.text import some_names
from playbill_projections.unrecorded import Origins, Unrecorded, unsure_notes

Load: TypeAlias = Callable[[str], bytes]


@frozen
class Trail:
    """All that the run did to one file over some stretch of its log."""

    path: str
    changes: tuple[FileChange, ...]
    unsure: Unsure = ""
    """Why one of the changes may not be the run's."""

    @property
    def net(self) -> FileChange:
        return FileChange(self.path, self.changes[0].before, self.changes[-1].after)

    @property
    def differs(self) -> bool:
        before, after = self.changes[0].before, self.changes[-1].after
        return not (same_version(before, after) and same_permissions(before, after))

    @property
    def unbroken(self) -> bool:
        """Whether nobody else changed the file between two of the run's changes."""
        return _is_unbroken(self.changes)


def _is_unbroken(changes: Iterable[FileChange]) -> bool:
    return all(same_version(one.after, two.before) for one, two in pairwise(changes))


def _undone_from(steps: list[tuple[FileChange, Unsure]], undo: FileChange) -> int | None:
    """The first of a file's latest changes that this undo took back."""
    for at, (change, _) in enumerate(steps):
        back = same_version(change.before, undo.after) and same_permissions(
            change.before, undo.after
        )
        if back and _is_unbroken([*(each for each, _ in steps[at:]), undo]):
            return at
    return None


@define
class Changes:
    """A run's own changes to files, in order. It is what `diff` and `undo` read."""

    base: FilesBased | None = None
    """The run's latest baseline."""
    history: list[tuple[int, FilesChanged]] = Factory(list)
    """The run's own changes and undos, each with its sequence number."""
    _noted: list[Record] = Factory(list)
    _origins: Origins = Factory(Origins)
    _last: int = 0
    _turns: list[int] = Factory(list)
    _in_turn: set[str] = Factory(set)
    _subagents: set[str] = Factory(set)

    def evolve(self, record: Record) -> None:
        event, actor, unsure = record.event, record.actor, self._origins.unsure(record)
        self._last = record.seq
        if isinstance(event, FilesChanged):
            if event.cause != "outside":
                self.history.append((record.seq, evolve(event, unsure=unsure)))
        elif isinstance(event, FilesNoted | RunNoted):
            self._noted.append(record)
        elif isinstance(event, FilesBased):
            self.base = event
        elif isinstance(event, LandingHandedBack):
            self.history, self._noted = [], []
        elif isinstance(event, AgentPrompted) and event.spec.parent:
            self._subagents.add(actor)
        elif isinstance(event, AgentPrompted | InputTaken) and actor not in self._subagents:
            if not self._in_turn:
                self._turns.append(record.seq)
            if isinstance(event, InputTaken) or event.text:
                self._in_turn.add(actor)
        elif isinstance(event, TurnFinished | AgentReplaced):
            self._in_turn.discard(actor)

    def trails(self, after: int = 0) -> list[Trail]:
        """What is left of the changes after an event, once each undo has taken its own back."""
        by_path: dict[str, list[tuple[FileChange, Unsure]]] = {}
        for seq, event in self.history:
            for change in event.changes if seq > after else ():
                steps = by_path.setdefault(change.path, [])
                if event.cause == "undo" and (at := _undone_from(steps, change)) is not None:
                    del steps[at:]
                else:
                    steps.append((change, event.unsure))
        return [
            Trail(path, tuple(change for change, _ in steps), max(unsure for _, unsure in steps))
            for path, steps in sorted(by_path.items())
            if steps
        ]

    def unrecorded(self, after: int = 0) -> Unrecorded:
        """What else the run did after an event. A stop in recording counts wherever it was."""
        whole, part = Unrecorded(), Unrecorded()
        for record in self._noted:
            whole.evolve(record)
            if record.seq > after:
                part.evolve(record)
        part.stopped = whole.stopped
        return part

    def made_beside_losses(self, lost: Collection[str], after: int) -> set[str]:
        """The files made by an effect that also removed one of `lost`, or an ignored file."""
        removing = self.unrecorded(after).removed
        seqs = {
            record.seq - 1
            for record in self._noted
            if isinstance(event := record.event, FilesNoted)
            and any(g.kind == "removed" and not removing.isdisjoint(g.paths) for g in event.gaps)
        }
        return {
            change.path
            for seq, changed in self.history
            if seq > after and (seq in seqs or any(each.path in lost for each in changed.changes))
            for change in changed.changes
            if change.before is None
        }

    def before_last_turn(self) -> int:
        """The event just before the last turn whose work has not been undone; or else the end."""
        undone_to: dict[int, int | None] = {
            record.seq: event.undone_to
            for record in self._noted
            if isinstance(event := record.event, FilesNoted) and _is_work(event)
        }
        for seq, changed in self.history:
            undone_to[seq] = changed.undone_to if changed.cause == "undo" else None
        limit: int | None = self._last
        for seq in sorted(undone_to, reverse=True):
            if limit is not None and seq <= limit and (limit := undone_to[seq]) is None:
                return max((start - 1 for start in self._turns if start <= seq), default=0)
        return self._last

    def net(self, load: Load) -> list[Edit]:
        """The run's changes to its baseline, less what people changed meanwhile."""
        return self.net_and_notes(load)[0]

    def patch(self, load: Load) -> Patch:
        edits, notes = self.net_and_notes(load)
        return render(edits, [*notes, *self.caveats()], self.base)

    def caveats(self) -> Iterator[str]:
        """What a list of the changed files would leave unsaid."""
        unrecorded, trails = self.unrecorded(), self.trails()
        yield from (caveat.text for caveat in unrecorded.caveats())
        yield from unsure_notes((each.path, each.unsure) for each in trails if each.differs)
        if paths := [trail.path for trail in trails if _hides_permissions(trail.net)]:
            yield f"A patch cannot show the new permissions of {some_names(paths)}."
        if unrecorded.folders and not trails:
            yield f"A patch cannot show changes to folders: {some_names([*unrecorded.folders])}."

    def net_and_notes(self, load: Load) -> tuple[list[Edit], list[str]]:
        """With a note on each file from which another's change could not be taken out."""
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


def _is_work(event: FilesNoted) -> bool:
    """Whether it is more than a commit, or the litter that tests and builds leave."""
    (alone := Unrecorded()).add(0, event)
    lost = any(caveat.loss for caveat in alone.caveats())
    return bool(event.moves) or lost or event.undone_to is not None


def _hides_permissions(change: FileChange) -> bool:
    before, after = change.before, change.after
    return bool(before and after and before.mode == after.mode) and not same_permissions(
        before, after
    )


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
