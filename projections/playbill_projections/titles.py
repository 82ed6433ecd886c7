"""What a run is called in a list: the start of what it was asked to do."""

import re

from playbill_projections.text import cut, printable

WIDTH = 72
"""As much as git shows of a commit's subject."""

_MARKS = re.compile(r"^(?:(?:#{1,6}|[>*+-]|\[[ xX]\]) )+")


def title_of(text: str) -> str:
    """Its first line with a word in it, less the marks of a heading or a list."""
    lines = (" ".join(line.split()) for line in text[:20_000].splitlines())
    worded = (line for line in lines if re.search(r"\w", line) and not line.startswith("```"))
    line = printable(_MARKS.sub("", next(worded, "")))
    if len(line) > WIDTH and " " in line[WIDTH // 2 : WIDTH]:
        return line[:WIDTH].rpartition(" ")[0].rstrip(",;:") + "…"
    return cut(line, WIDTH)
