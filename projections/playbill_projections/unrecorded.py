"""What a run did to its folder that a patch cannot show, and the sentences that say so.

Every report on a run's files takes its caveats from here.
"""

from collections.abc import Iterable, Iterator, Sequence

from attrs import Factory, evolve

from playbill_events.base import HOST, Record
from playbill_events.classes import define, frozen
from playbill_events.files import (
    FilesChanged,
    FilesNoted,
    FolderChange,
    Gap,
    GapKind,
    HeadChange,
    Move,
    Unsure,
)
from playbill_events.run import RunNoted, RunResumed
from playbill_projections.text import some_names

STOPPED = "Changes to files are not recorded, so diff and undo miss them. "

_GAPS: dict[GapKind, str] = {
    "removed": "The run removed ignored files, which are not recorded and cannot be put back: {}.",
    "elsewhere": "The run edited files outside its folder, which are not recorded: {}.",
    "unnamed": "The run changed files whose names hold a secret, which are not recorded: {}.",
    "changed": "The run changed ignored files, which are not recorded: {}.",
    "made": "The run made ignored files, which are not recorded: {}.",
    "unwatched": "These ignored folders are too large to watch for changes: {}.",
    "interrupted": "A crash hid what a command did to ignored files or empty folders, if anything.",
}
_LOSSES = ("removed", "elsewhere", "unnamed")
_DOUBTS: dict[Unsure, str] = {
    "crash": "were found after a crash",
    "job": "were made while a background job ran",
    "run": "were made while another run worked in the same folder",
}


@frozen
class FileCaveat:
    """One sentence about what the log lacks."""

    text: str
    loss: bool = False
    """Whether it keeps an undo from bringing back something that was there."""


def no_files(notes: Sequence[str]) -> str:
    """What stands for an empty list of changed files."""
    return "no recorded files" if notes else "no files"


def unsure_notes(origins: Iterable[tuple[str, Unsure]]) -> Iterator[str]:
    """A sentence for each reason to doubt that some of these paths' changes are the run's."""
    doubted = [(path, why) for path, why in origins if why]
    for why, told in _DOUBTS.items():
        if paths := [path for path, each in doubted if each == why]:
            yield f"The changes to {some_names(paths)} {told}, so they may not be the run's."


@define
class Origins:
    """Tells how sure the log is that a change is the run's."""

    _catching_up: bool = False

    def unsure(self, record: Record) -> Unsure:
        """Takes every record. Logs from before `unsure` mark a crash's changes only as shared."""
        event, first = record.event, self._catching_up
        self._catching_up = type(event) is RunResumed or (first and record.actor == HOST)
        if type(event) is not FilesChanged:
            return ""
        return event.unsure or ("crash" if first and event.shared else "")


@define
class Unrecorded:
    """The net result of a run's `files.noted` events."""

    stopped: tuple[int, str] | None = None
    """The event at which recording first stopped, and why."""
    moves: dict[str, tuple[str, Unsure]] = Factory(dict)
    """By the name that each has now: its first name."""
    folders: dict[str, FolderChange] = Factory(dict)
    heads: dict[str, HeadChange] = Factory(dict)
    _gaps: dict[GapKind, dict[str, None]] = Factory(dict)
    _more: dict[GapKind, int] = Factory(dict)

    @property
    def removed(self) -> set[str]:
        """The ignored files and folders that were there and are gone."""
        return set(self._gaps.get("removed", ()))

    def evolve(self, record: Record) -> None:
        event = record.event
        if type(event) is FilesNoted:
            self.add(record.seq, event)
        elif type(event) is RunNoted and event.text.startswith(STOPPED) and not self.stopped:
            # All that logs from before `files.noted` have.
            self.stopped = record.seq, event.text.removeprefix(STOPPED)

    def add(self, seq: int, event: FilesNoted) -> None:
        self._move(event.moves, event.unsure)
        for gap in event.gaps:
            if gap.kind == "stopped":
                self.stopped = self.stopped or (seq, gap.reason)
            else:
                self._add_gap(gap)
        for folder in event.folders:
            net = evolve(folder, before=self.folders.pop(folder.path, folder).before)
            if net.before != net.after:
                self.folders[folder.path] = net
        for head in event.heads:
            moved = evolve(head, before=self.heads.pop(head.path, head).before)
            if moved.before != moved.after:
                self.heads[head.path] = moved

    def _move(self, moves: tuple[Move, ...], unsure: Unsure) -> None:
        # All leave before any arrives, because two may have swapped names.
        firsts = [self.moves.pop(move.path, (move.path, "")) for move in moves]
        for move, (first, earlier) in zip(moves, firsts, strict=True):
            if first != move.to:
                self.moves[move.to] = first, earlier or unsure

    def _add_gap(self, gap: Gap) -> None:
        paths, made = self._gaps.setdefault(gap.kind, {}), self._gaps.get("made", {})
        self._more[gap.kind] = self._more.get(gap.kind, 0) + gap.more
        for path in gap.paths:
            parts = path.split("/")
            within = ("/".join(parts[:depth]) + "/" for depth in range(1, len(parts)))
            if gap.kind == "removed":
                self._gaps.get("changed", {}).pop(path, None)
            if gap.kind not in ("changed", "removed") or made.keys().isdisjoint([path, *within]):
                paths[path] = None
            elif gap.kind == "removed":
                made.pop(path, None)

    def caveats(self, *, with_moves: bool = True) -> Iterator[FileCaveat]:
        """The gravest come first."""
        if self.stopped:
            seq, why = self.stopped
            text = f"Recording stopped at event {seq}, so later changes may be missing. {why}"
            yield FileCaveat(text, loss=True)
        yield from map(_about_head, self.heads.values())
        for kind, sentence in _GAPS.items():
            if paths := [*self._gaps.get(kind, ())]:
                names = some_names(paths + [""] * self._more[kind], min(len(paths), 10))
                yield FileCaveat(sentence.format(names), loss=kind in _LOSSES)
        if with_moves and self.moves:
            moved = [f"{first} to {now}" for now, (first, _) in self.moves.items()]
            yield FileCaveat(f"The run moved ignored files: {some_names(moved)}.")


def place_of(head: tuple[str, str]) -> str:
    branch, commit = head
    return f"the branch {branch}" if branch else f"the commit {commit[:12]}"


def _about_head(change: HeadChange) -> FileCaveat:
    where = f" in {change.path}" if change.path else ""
    (branch, commit), (new_branch, new_commit) = change.before, change.after
    if branch != new_branch:
        way = f"from {place_of(change.before)} to {place_of(change.after)}"
        return FileCaveat(f"The run switched {way}{where}. Undo does not switch back.", loss=True)
    way = f"from {commit[:12] or 'no commit'} to {new_commit[:12] or 'no commit'}"
    return FileCaveat(f"The run moved {branch or 'HEAD'} {way}{where}. Undo leaves commits alone.")
