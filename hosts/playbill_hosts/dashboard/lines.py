"""Turns other people's text into lines of a given width. All of it passes through `printable`."""

import re
from collections.abc import Iterable
from io import StringIO
from typing import TypeAlias

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from playbill_hosts.dashboard.palette import Palette
from playbill_projections.text import count, head_and_tail, printable

Line: TypeAlias = list[Segment]

LONGEST_LINE = 2000
"""Characters shown of one line of output. The inspector and exports have the rest."""

CONSOLE = Console(file=StringIO(), color_system="truecolor", force_terminal=True, markup=False)
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def span(text: str, style: str = "") -> Segment:
    return Segment(text, Style.parse(style))


def indent(lines: Iterable[Line], first: Segment, rest: Segment | None = None) -> list[Line]:
    rest = rest or Segment(" " * first.cell_length)
    return [[rest if number else first, *line] for number, line in enumerate(lines)]


def fill(line: Line, width: int, style: str) -> Line:
    """A line on a background that reaches the edge."""
    base = Style.parse(style)
    return Segment.adjust_line_length(list(Segment.apply_style(line, base)), width, base)


def clip(text: Text, width: int) -> Line:
    text.truncate(max(width, 1), overflow="ellipsis")
    return list(text.render(CONSOLE))


def prose(text: str, width: int, style: str, limit: int = 20_000) -> list[Line]:
    """Wrapped between words."""
    safe = Text(printable(head_and_tail(text, limit)), tab_size=4)
    return [[span(line.plain.rstrip(), style)] for line in safe.wrap(CONSOLE, max(width, 2))]


def _rows(line: str, width: int, longest: int | None) -> list[str]:
    if longest and len(line) > longest:
        line = f"{line[:longest]} … {count(len(line) - longest, 'more character')}"
    line = printable(line.removesuffix("\r")).expandtabs(4)
    width = max(width, 2)
    if not line.isascii():
        return [line] if cell_len(line) <= width else chop_cells(line, width)
    rows, start = [], 0
    while len(line) - start > width:
        end = line.rfind(" ", start + width // 2, start + width) + 1 or start + width
        rows.append(line[start:end])
        start = end
    return [*rows, line[start:]]


def verbatim(text: str, width: int, style: str, longest: int | None = LONGEST_LINE) -> list[Line]:
    """Broken near the edge, with every blank kept."""
    lines = text.rstrip("\n").split("\n")
    return [[span(row, style)] for line in lines for row in _rows(line, width, longest)]


def is_diff(text: str) -> bool:
    return text.startswith(("--- ", "diff --git ", "@@ -")) and "@@ -" in text[:10_000]


def diff_counts(text: str) -> tuple[int, int]:
    """Lines added and removed."""
    hunks = text[text.find("@@ -") :]
    return hunks.count("\n+"), hunks.count("\n-")


def diff(
    text: str,
    width: int,
    palette: Palette,
    *,
    headers: bool = False,
    longest: int | None = LONGEST_LINE,
) -> list[Line]:
    """A unified diff with line numbers, and a colour behind each changed line."""
    lines: list[Line] = []
    old = new = old_left = new_left = 0
    for line in text.rstrip("\n").split("\n"):
        sign, inside = line[:1], old_left > 0 or new_left > 0
        if not inside and (hunk := _HUNK.match(line)):
            if lines and old + new:
                lines.append([span("   ⋮", palette.muted)])
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
        elif inside and sign in ("+", "-", " ", ""):
            lines += _diff_line(line, old if sign == "-" else new, width, palette, longest)
            old, old_left = (old, old_left) if sign == "+" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if sign == "-" else (new + 1, new_left - 1)
        elif headers or not line.startswith(("--- ", "+++ ", "diff --git ", "index ")):
            old, new = (old, new) if sign == "\\" else (0, 0)
            lines += verbatim(line, width, palette.muted, longest)
    return lines


def _diff_line(
    line: str, number: int, width: int, palette: Palette, longest: int | None
) -> list[Line]:
    sign = line[:1] or " "
    colour, ground = {
        "+": (palette.good, f"on {palette.added}"),
        "-": (palette.bad, f"on {palette.removed}"),
    }.get(sign, (palette.muted, ""))
    gutter = span(f"{number:>4} {sign} ", colour)
    ink = palette.text if ground else palette.muted
    texts = _rows(line[1:], width - gutter.cell_length, longest)
    if not ground and len(texts) > 2:
        # Long neighbours would push the change itself out of view.
        texts = [texts[0], "…"]
    rows = [[span(row, ink)] for row in texts]
    return [fill(row, width, ground) for row in indent(rows, gutter)]
