"""Reads and applies the patches that OpenAI's models write, whose hunks have no line numbers.

A hunk starts with one or more `@@` lines, each of which may quote a line above the change. Its
own lines start with a space, `-` or `+`. These are pure functions; they raise ValueError.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import groupby

from attrs import Factory

from playbill_actors.tools.document import as_shown
from playbill_events.classes import define
from playbill_projections.text import cut

_LIKENESSES: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)
"""How lines are compared, strictest first."""


@define
class Hunk:
    """One change, and what places it."""

    anchors: list[str] = Factory(list)
    """The text of each `@@` line, which may be empty."""
    lines: list[tuple[str, str]] = Factory(list)
    """Each one's sign and text."""
    at_end: bool = False

    @property
    def sought(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]


def created(diff: str) -> str:
    """The text of a new file."""
    lines = _lines_of(diff)
    if stray := [line for line in lines if line[:1] != "+"]:
        raise ValueError(f"Each line of a new file starts with +, unlike {cut(stray[0], 200)!r}.")
    return ("\r\n" if "\r\n" in diff else "\n").join(line[1:] for line in lines)


def read_hunks(diff: str) -> list[Hunk]:
    hunks = [Hunk()]
    for line in _lines_of(diff):
        if line == "@@" or line.startswith("@@ "):
            if hunks[-1].lines or hunks[-1].at_end:
                hunks.append(Hunk())
            hunks[-1].anchors.append(line[3:])
        elif line == "*** End of File":
            hunks[-1].at_end = True
        elif line[:1] in " +-" and not hunks[-1].at_end:
            hunks[-1].lines.append((line[:1] or " ", line[1:]))
        else:
            raise ValueError(
                f"The diff cannot have the line {cut(line, 200)!r}. It is about one file, and "
                "each line starts with @@, a space, - or +."
            )
    if not all(hunk.lines for hunk in hunks):
        raise ValueError("A hunk has no lines.")
    return hunks


def _lines_of(diff: str) -> list[str]:
    lines = [line.rstrip("\r") for line in diff.split("\n")]
    for last in ("", "*** End Patch"):
        if lines[-1:] == [last]:
            lines.pop()
    return lines


def patched(text: str, hunks: Sequence[Hunk]) -> str:
    """A line that stays keeps its bytes, and one that is replaced keeps its line end."""
    pieces, usual = re.split(r"(\r?\n)", text), "\r\n" if "\r\n" in text else "\n"
    old = list(zip(pieces[::2], [*pieces[1::2], usual], strict=True))
    finder = _Finder([as_shown(line) for line, _ in old])
    new, searched, copied = list[tuple[str, str]](), 0, 0
    for number, hunk in enumerate(hunks, 1):
        try:
            start = finder.place(hunk, searched)
        except ValueError as miss:
            raise ValueError(f"Hunk {number} {miss}") from None
        searched = start + len(hunk.sought)
        for first, after, added in _changes(hunk, start):
            if first < copied:
                raise ValueError(f"Hunk {number} overlaps the one before it.")
            ends = (end for _, end in old[first:after])
            new += [*old[copied:first], *((line, next(ends, usual)) for line in added)]
            copied = after
    new += old[copied:]
    return "".join(line + end for line, end in new[:-1]) + (new[-1][0] if new else "")


def _changes(hunk: Hunk, at: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each range of the file's lines that the hunk replaces, with the lines that come instead."""
    for stays, group in groupby(hunk.lines, lambda line: line[0] == " "):
        lines = list(group)
        added = [text for sign, text in lines if sign == "+"]
        first, at = at, at + len(lines) - len(added)
        if not stays:
            yield first, at, added


class _Finder:
    """Finds where hunks belong in one file's lines."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._as = cache(lambda likeness: list(map(likeness, lines)))

    def place(self, hunk: Hunk, done: int) -> int:
        """The first line of the hunk. Earlier hunks reach up to the line `done`."""
        start, rival = self._after_anchors(hunk, done)
        sought, end = hunk.sought, len(self._lines)
        if hunk.at_end:
            end -= self._lines[-1] == ""
            start = min(start, end)
            last = max(end - len(sought), 0)
            if any(self._find(sought, last, end, by) >= 0 for by in _LIKENESSES):
                return last
        for likeness in _LIKENESSES:
            if (found := self._find(sought, start, end, likeness)) < 0:
                continue
            if sought and found <= rival and self._find(sought, rival + 1, end, likeness) >= 0:
                raise ValueError("fits in more than one place. Give more of the lines around it.")
            return found
        raise ValueError(self._miss(sought))

    def _after_anchors(self, hunk: Hunk, start: int) -> tuple[int, int]:
        """Where the search starts. If an earlier hunk passed the anchor: where it comes again."""
        rival, end = -1, len(self._lines)
        for depth, anchor in enumerate(filter(str.strip, hunk.anchors)):
            for likeness in (str, str.strip):
                if (found := self._find([anchor], start if depth else 0, end, likeness)) >= 0:
                    rival = self._find([anchor], start, end, likeness) if found < start else -1
                    start = max(start, found + 1)
                    break
            else:
                if len(hunk.anchors) > 1:
                    raise ValueError(f"is under {self._absent(anchor)}")
        return start, rival

    def _find(self, sought: list[str], start: int, end: int, likeness: Callable[[str], str]) -> int:
        lines, sought = self._as(likeness), list(map(likeness, sought))
        places = range(start, end - len(sought) + 1)
        likely = (at for at in places if not sought or lines[at] == sought[0])
        return next((at for at in likely if lines[at : at + len(sought)] == sought), -1)

    def _absent(self, part: str) -> str:
        """A model often leaves off the end of a line, such as a comment."""
        lines, start = enumerate(self._as(str.strip), 1), part.strip() or "\n"
        begun = " or ".join([str(number) for number, line in lines if line.startswith(start)][:5])
        hint = f" Give it whole: it only begins line {begun}." if begun else ""
        return f"{cut(part, 200)!r}, and the file has no such line.{hint}"

    def _miss(self, sought: list[str]) -> str:
        if self._find(sought, 0, len(self._lines), str.strip) >= 0:
            return "fits only above its @@ line or the hunk before. Put hunks in the file's order."
        held = set(self._as(str.strip))
        if absent := [line for line in sought if line.strip() not in held]:
            return f"needs {self._absent(absent[0])}"
        return "does not fit: its lines do not follow each other so. Read the file again."
