"""Compares and merges content line by line. Only a line feed ends a line, as in git."""

from collections.abc import Sequence
from io import BytesIO
from itertools import compress, count
from operator import ne
from typing import NamedTuple

_MAX_WORK = 50_000_000
"""Past this product of line counts, the search for a short difference is not worth its time."""


class Span(NamedTuple):
    """The old lines from `start` up to `stop` give way to `lines`."""

    start: int
    stop: int
    lines: Sequence[bytes]


def is_binary(content: bytes) -> bool:
    return b"\0" in content


def split_lines(content: bytes) -> list[bytes]:
    return BytesIO(content).readlines()


def differences(old: Sequence[bytes], new: Sequence[bytes]) -> list[Span]:
    from difflib import SequenceMatcher

    shorter = min(len(old), len(new))
    head = next(compress(count(), map(ne, old, new)), shorter)
    ends = map(ne, reversed(old), reversed(new))
    tail = next(compress(range(shorter - head), ends), shorter - head)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if len(old) * len(new) > _MAX_WORK:
        return [Span(head + span.start, head + span.stop, span.lines) for span in _rough(old, new)]
    return [
        Span(head + start, head + stop, new[first:last])
        for tag, start, stop, first, last in SequenceMatcher(None, old, new).get_opcodes()
        if tag != "equal"
    ]


def _rough(old: Sequence[bytes], new: Sequence[bytes]) -> list[Span]:
    """A difference in one pass, which falls into step again at lines that occur only once."""
    places: dict[bytes, int] = {}
    for index, line in enumerate(old):
        places[line] = -1 if line in places else index
    spans, at, pending = [], 0, list[bytes]()
    for line in new:
        in_step = not pending and at < len(old) and old[at] == line
        place = at if in_step else places.get(line, -1)
        if place < at:
            pending.append(line)
            continue
        if pending or place > at:
            spans.append(Span(at, place, pending))
        at, pending = place + 1, []
    return [*spans, Span(at, len(old), pending)] if pending or at < len(old) else spans


def merge(base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
    """Both sides' changes to `base`, or None if they touch the same or neighbouring lines."""
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    if any(map(is_binary, (base, ours, theirs))):
        return None
    old = split_lines(base)
    spans = differences(old, split_lines(ours))
    spans += [span for span in differences(old, split_lines(theirs)) if span not in spans]
    merged, at = list[bytes](), 0
    for index, span in enumerate(sorted(spans, key=lambda span: (span.start, span.stop))):
        if index and span.start <= at:
            return None
        merged += [*old[at : span.start], *span.lines]
        at = span.stop
    return b"".join(merged + old[at:])
