"""The versions that the logs have of a file, with the run that wrote each line."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import PurePosixPath
from typing import TypeAlias

from attrs import Factory

from playbill_events.classes import define, frozen
from playbill_events.errors import StoreError
from playbill_events.indexes.writes import Writes
from playbill_projections.lineage import Lines, Marked, Step, follow, has_words, lines_in
from playbill_projections.writings import UNKNOWN, Act, Doubt, Passage, Writing, fact_in

TrackKey: TypeAlias = tuple[str, str, str]
"""A folder, a branch and a path."""


@frozen(eq=False)
class Stroke:
    """One line, as one effect wrote it. Another line with the same text is another stroke."""

    act: Act
    text: bytes
    doubt: Doubt
    bit: int
    """Sets of strokes are kept as integers."""


Version: TypeAlias = Marked[Stroke]


@define
class RunFacts:
    """All that the index has of one run."""

    acts: dict[int, Act] = Factory(dict)
    passages: list[Passage] = Factory(list)
    changes: dict[TrackKey, list[Writing]] = Factory(dict)
    """Only its own."""


@frozen(eq=False)
class State:
    """A file as a run left it, or found it."""

    time: float
    version: Version
    writing: Writing
    facts: RunFacts

    @cached_property
    def strokes(self) -> frozenset[Stroke]:
        return frozenset(filter(None, self.version.marks))

    @cached_property
    def texts(self) -> frozenset[bytes]:
        return frozenset(stroke.text for stroke in self.strokes)


class Records:
    """Reads the index and the blobs, each thing once."""

    def __init__(self, index: Writes) -> None:
        self.index = index
        self._lines: dict[str, Lines | None] = {"": (), UNKNOWN: None}
        self._runs: dict[int, RunFacts] = {}
        self._tracks: dict[str, list[Track]] = {}
        self._strokes: dict[tuple[str, int, str, int], Stroke] = {}

    def lines(self, blob: str) -> Lines | None:
        """None if the log does not have the content."""
        if blob not in self._lines:
            self._lines[blob] = None
            with suppress(StoreError):
                self._lines[blob] = lines_in(self.index.store.blob(blob))
        return self._lines[blob]

    def tracks(self, path: str) -> list["Track"]:
        """Of every file with this path, in whichever folder."""
        if path not in self._tracks:
            found: dict[TrackKey, list[tuple[int, Writing]]] = {}
            for number, writing in writings(self.index.of_paths([path])):
                found.setdefault(_key(writing), []).append((number, writing))
            own = (each for each in found.values() if any(w.by == "run" for _, w in each))
            self._tracks[path] = [Track(self, each) for each in own]
        return self._tracks[path]

    def runs(self, numbers: Collection[int]) -> dict[int, RunFacts]:
        new = {number: RunFacts() for number in numbers if number not in self._runs}
        for number, text in self.index.of_runs(new) if new else ():
            fact, facts = fact_in(text), new[number]
            if isinstance(fact, Act):
                facts.acts[fact.seq] = fact
            elif isinstance(fact, Passage):
                facts.passages.append(fact)
            elif fact.by == "run":
                facts.changes.setdefault(_key(fact), []).append(fact)
        self._runs |= new
        return self._runs

    def stroke(self, writing: Writing, facts: RunFacts, place: int, text: bytes) -> Stroke:
        """A fork and its parent share the strokes from before they parted."""
        key = writing.run, writing.seq, writing.after, place
        if key not in self._strokes:
            act, bit = facts.acts[writing.seq], len(self._strokes)
            self._strokes[key] = Stroke(act, text, writing.doubt, bit)
        return self._strokes[key]


def writings(rows: Iterable[tuple[int, str]]) -> Iterator[tuple[int, Writing]]:
    return ((number, fact) for number, text in rows if isinstance(fact := fact_in(text), Writing))


def _key(writing: Writing) -> TrackKey:
    return writing.folder or f"imported {writing.run}", writing.branch, writing.path


class Track:
    """One file on one branch in one folder, through every run that saw it there."""

    def __init__(self, records: Records, writings: list[tuple[int, Writing]]) -> None:
        self._records, self.writings = records, writings
        self.first = writings[0][1]
        self._states: list[State] = []
        self._done = 0
        self._run = ""
        self._removed: dict[str, list[Version]] = {}
        """By run: what it took out, and may put back."""
        self._taken: dict[tuple[int, str], list[Version]] = {}

    @cached_property
    def place(self) -> str:
        return str(PurePosixPath(self.first.folder, self.first.path)) if self.first.folder else ""

    def states(self, before: float) -> list[State]:
        """Each is worked out when first wanted, so that one track may ask another of its past."""
        while self._done < len(self.writings) and self.writings[self._done][1].time < before:
            facts = self._records.runs([] if self._done else [n for n, _ in self.writings])
            number, writing = self.writings[self._done]
            self._done += 1
            self._apply(number, writing, facts[number])
        return self._states[: bisect_left(self._states, before, key=lambda state: state.time)]

    def _apply(self, number: int, writing: Writing, facts: RunFacts) -> None:
        before, after = map(self._records.lines, (writing.before, writing.after))
        if before is not None and (not self._states or before != self._now.lines):
            self._add(writing, facts, _by_hand(self._now, before).new)
        if after is None:
            return
        if writing.by == "other" or before is None:
            self._add(writing, facts, _by_hand(self._now, after).new)
            return
        step = follow(self._now, after)
        removed = self._removed.setdefault(writing.run, [])
        self._notice_move_in_two_edits(step, writing)
        removed += step.removed
        step.take_moves(removed, least=0)
        if writing.by == "run":
            step.take_moves(self._from_other_files(number, writing, facts, step), least=0)
            for place in step.added:
                step.new.marks[place] = self._records.stroke(writing, facts, place, after[place])
        self._add(writing, facts, step.new)

    @property
    def _now(self) -> Version:
        return self._states[-1].version if self._states else Marked()

    def _add(self, writing: Writing, facts: RunFacts, version: Version) -> None:
        self._states.append(State(writing.time, version, writing, facts))

    def _notice_move_in_two_edits(self, step: Step[Stroke], writing: Writing) -> None:
        """An agent often adds a copy first, and then removes the original."""
        if step.removed and self._run == writing.run and writing.by == "run":
            own = {at for at, mark in enumerate(step.new.marks) if _is_of(mark, writing.run)}
            others = [
                Marked([b"" if _is_of(m, writing.run) else t for t, m in _pairs(part)], part.marks)
                for part in step.removed
            ]
            step.take_moves(others, least=0)
            Step(step.new, own, []).take_moves(others, least=0)
        self._run = writing.run

    def _from_other_files(
        self, number: int, writing: Writing, facts: RunFacts, step: Step[Stroke]
    ) -> list[Version]:
        """What the run found in other files and took out of them, earlier or later."""
        wanted = {line for at in step.added if has_words(line := step.new.lines[at])}
        found = []
        for key, changes in facts.changes.items() if wanted else ():
            if key[0] != _key(writing)[0] or key[2] == writing.path:
                continue
            before = self._records.lines(changes[0].before)
            if not before or wanted.isdisjoint(before):
                continue
            if (number, key[2]) not in self._taken:
                tracks = [each for each in self._records.tracks(key[2]) if _key(each.first) == key]
                earlier = tracks[0].states(min(changes[0].time, writing.time))
                known = _by_hand(earlier[-1].version if earlier else Marked(), before).new
                after = self._records.lines(changes[-1].after) or ()
                self._taken[number, key[2]] = follow(known, after).removed
            found += self._taken[number, key[2]]
        return found


def _pairs(version: Version) -> Iterator[tuple[bytes, Stroke | None]]:
    return zip(version.lines, version.marks, strict=True)


def _is_of(mark: Stroke | None, run: str) -> bool:
    return mark is not None and mark.act.run == run


def _by_hand(old: Version, lines: Lines) -> Step[Stroke]:
    step = follow(old, lines)
    step.take_moves(step.removed)
    return step
