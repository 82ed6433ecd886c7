"""How a change to a file is shown: to a person who may allow it, and to the model that made it."""

import re
from itertools import takewhile
from operator import eq

from playbill_projections.text import count, cut, head_and_tail

MAX_PREVIEW = 20_000
MAX_COMPARED = 2000
AROUND = 1
MAX_SHOWN = 12
"""The model wrote the new lines itself, so it needs only enough to see where they went."""


def preview_diff(old: str, new: str, source: str, target: str) -> str:
    from difflib import unified_diff

    start, before, after = _changed(old.splitlines(), new.splitlines(), 3)
    lines = unified_diff(before[:MAX_COMPARED], after[:MAX_COMPARED], source, target, lineterm="")

    def shift(line: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)

    text = "\n".join(shift(line) if line.startswith("@@") else line for line in lines)
    more = "\n[… more lines follow …]" if max(len(before), len(after)) > MAX_COMPARED else ""
    return head_and_tail(text, MAX_PREVIEW) + more


def changed_lines(old: str, new: str) -> str:
    """The new text from the first change to the last, numbered as `read_file` does."""
    split = (re.split(r"\r?\n", text.removesuffix("\n").removesuffix("\r")) for text in (old, new))
    start, _, after = _changed(next(split), next(split), AROUND)
    numbers, half = range(len(after)), MAX_SHOWN // 2
    ends = [numbers[:half], numbers[-half:]] if len(after) > MAX_SHOWN + 1 else [numbers]
    parts = ("\n".join(f"{start + n + 1}\t{cut(after[n], 200)}" for n in end) for end in ends)
    return f"\n[… {count(len(after) - MAX_SHOWN, 'line')} …]\n".join(parts) if new else ""


def _changed(before: list[str], after: list[str], around: int) -> tuple[int, list[str], list[str]]:
    """How many lines come first, and then those from the first change to the last."""
    head = _shared(before, after)
    tail = max(_shared(before[head:][::-1], after[head:][::-1]) - around, 0)
    start = max(head - around, 0)
    return start, before[start : len(before) - tail], after[start : len(after) - tail]


def _shared(one: list[str], other: list[str]) -> int:
    """How many lines both start with."""
    return sum(takewhile(bool, map(eq, one, other)))
