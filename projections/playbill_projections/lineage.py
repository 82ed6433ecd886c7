"""Follows lines from one version of a file to the next, by their places and not by their text."""

import re
from collections.abc import Iterable, Sequence
from typing import Generic, TypeAlias, TypeVar

from attrs import Factory

from playbill_events.classes import define
from playbill_projections.lines import Span, differences

Mark = TypeVar("Mark")
Lines: TypeAlias = Sequence[bytes]
Block: TypeAlias = list[tuple[int, int]]
"""For each of some lines in a row: its new place, and the one that it may have come from."""

MOVED = 12
"""With fewer letters and digits than this, the same lines in another place may be chance."""
_RIVALS = 50
"""Of the places that a line may have come from, so many are compared."""
_LETTER = re.compile(rb"[0-9A-Za-z\xc0-\xff]")


def lines_in(content: bytes) -> list[bytes]:
    """Without their ends, so that a change to CRLF leaves every line what it was."""
    lines = (content.replace(b"\r\n", b"\n") if b"\r" in content else content).split(b"\n")
    return lines if lines[-1] else lines[:-1]


def has_words(line: bytes) -> bool:
    return _LETTER.search(line) is not None


@define
class Marked(Generic[Mark]):
    """Lines, each with a mark that says where it came from, or with none."""

    lines: Lines = ()
    marks: list[Mark | None] = Factory(list)

    @classmethod
    def plain(cls, lines: Lines) -> "Marked[Mark]":
        return cls(lines, [None] * len(lines))

    def part(self, start: int, stop: int) -> "Marked[Mark]":
        return Marked(self.lines[start:stop], self.marks[start:stop])


@define
class Step(Generic[Mark]):
    """A new version, whose lines that stayed in place have their marks."""

    new: Marked[Mark]
    added: set[int]
    """The places of the lines that are not yet accounted for."""
    removed: list[Marked[Mark]]

    def take_moves(self, sources: list[Marked[Mark]], least: int = MOVED) -> None:
        """Account for added lines by blocks of `sources`, which is left with what was not used.

        A block needs `least` letters and digits, unless nothing but moves has happened.
        """
        lines, gone = self.new.lines, _joined(sources)
        if not (self.added and gone.lines):
            return
        left = {place for place, line in enumerate(gone.lines) if line != _GAP}
        if _worded(gone.lines[p] for p in left) == _worded(lines[at] for at in self.added):
            least = 0
        blocks = self._blocks(gone.lines, left)
        # The longest first. Where two fit as well, lines are taken for those without a mark.
        blocks.sort(key=lambda block: (-len(block), gone.marks[block[0][1]] is not None))
        taken: dict[tuple[int, int], Block] = {}
        for block in blocks:
            source = min(place for _, place in block), len(block)
            if source in taken and all(to in self.added for to, _ in block):
                # One of the two is a copy, and nothing says which.
                for to, _ in (*taken[source], *block):
                    self.new.marks[to] = None
                    self.added.discard(to)
            free = [(to, place) for to, place in block if to in self.added and place in left]
            if free and sum(len(_LETTER.findall(lines[to])) for to, _ in free) >= least:
                taken[source] = free
                for to, place in free:
                    self.new.marks[to] = gone.marks[place]
                    self.added.remove(to)
                    left.remove(place)
        sources[:] = [
            Marked([line if p in left else _GAP for p, line in enumerate(gone.lines)], gone.marks)
        ]

    def _blocks(self, gone: Lines, left: set[int]) -> list[Block]:
        places: dict[bytes, list[int]] = {}
        for place in sorted(left):
            places.setdefault(gone[place], []).append(place)
        blocks, covered = list[Block](), set[tuple[int, int]]()
        for at in sorted(self.added):
            line = self.new.lines[at]
            for place in places.get(line, [])[:_RIVALS] if has_words(line) else ():
                if (at, place) not in covered:
                    blocks.append(self._block(at, place, gone, left))
                    covered.update(blocks[-1])
        return blocks

    def _block(self, at: int, place: int, gone: Lines, left: set[int]) -> Block:
        pairs = [(at, place)]
        for way in (1, -1):
            to, source = at + way, place + way
            while to in self.added and source in left and self.new.lines[to] == gone[source]:
                pairs.append((to, source))
                to, source = to + way, source + way
        return pairs


_GAP = b"\n"
"""Parts two blocks. No line holds it."""


def _joined(parts: Iterable[Marked[Mark]]) -> Marked[Mark]:
    lines, marks = list[bytes](), list[Mark | None]()
    for part in parts:
        lines += [*part.lines, _GAP]
        marks += [*part.marks, None]
    return Marked(lines, marks)


def _worded(lines: Iterable[bytes]) -> list[bytes]:
    return sorted(filter(has_words, lines))


def follow(old: Marked[Mark], lines: Lines) -> Step[Mark]:
    """What became of a version's lines in the next."""
    spans = [] if old.lines == lines else _less_islands(old.lines, _spans(old.lines, lines))
    known = _less_lookalikes(old, spans)
    marks, added, removed, at = list[Mark | None](), set[int](), list[Marked[Mark]](), 0
    for start, stop, new in spans:
        marks += known[at:start]
        added.update(range(len(marks), len(marks) + len(new)))
        marks += [None] * len(new)
        removed += [old.part(start, stop)] * (stop > start)
        at = stop
    return Step(Marked(lines, marks + known[at:]), added, removed)


def _spans(old: Lines, new: Lines) -> list[Span]:
    """A long comparison passes over frequent lines, such as blank ones, so look again in each."""
    return [
        Span(span.start + inner.start, span.start + inner.stop, inner.lines)
        for span in differences(old, new)
        for inner in _within(old[span.start : span.stop], span.lines)
    ]


def _within(old: Lines, new: Lines) -> list[Span]:
    return [Span(0, len(old), new)] if set(old).isdisjoint(new) else differences(old, new)


def _less_islands(old: Lines, spans: list[Span]) -> list[Span]:
    """A lone line between two changes has not surely stayed, if its text is among the new too."""
    new = {line for span in spans for line in span.lines}
    joined: list[Span] = []
    for span in spans:
        last = joined[-1] if joined else None
        lone = old[last.stop] if last and span.start == last.stop + 1 else b""
        if last and lone in new and has_words(lone):
            joined[-1] = Span(last.start, span.stop, [*last.lines, lone, *span.lines])
        else:
            joined.append(span)
    return joined


def _less_lookalikes(old: Marked[Mark], spans: list[Span]) -> list[Mark | None]:
    """If either of two equal lines may be the one that went, the one that stays has no mark."""
    lines, marks = old.lines, list(old.marks)
    for start, stop, _ in spans:
        for kept, way in ((start - 1, -1), (stop, 1)):
            gone = kept - way * (stop - start)
            while stop > start and 0 <= kept < len(lines) and lines[kept] == lines[gone]:
                if old.marks[gone] is None and has_words(lines[kept]):
                    marks[kept] = None
                kept, gone = kept + way, gone + way
    return marks
