"""A batch's rows as a table for a terminal, and what to do next."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from playbill_hosts.landing.review import FIXABLE, Row
from playbill_projections.text import count

GAP = 2
SHORTEST_TITLE = 16
NAMED = 5
"""How many runs get a step of their own."""


def cells_of(row: Row) -> dict[str, str]:
    return {
        "Run": row.id,
        "Title": row.title,
        "Verdict": row.verdict,
        "Change": row.size,
        "Checks": row.checks,
        "Cost": row.price,
    }


def column_widths(rows: Sequence[Row], width: int) -> dict[str, int]:
    """The title gives way first, and then whole columns, from the right."""
    cells = [cells_of(row) for row in rows]
    widths = {
        name: max([len(name), *(cell_len(each[name]) for each in cells)])
        for name in cells_of(Row("", "", ""))
    }
    wanted = widths["Title"]
    while True:
        room = width - sum(size + GAP for name, size in widths.items() if name != "Title")
        if room >= min(wanted, SHORTEST_TITLE) or len(widths) == 3:
            return widths | {"Title": max(min(wanted, room), 1)}
        widths.popitem()


def fit(text: str, width: int) -> str:
    if cell_len(text) > width:
        text = set_cell_size(text, width - 1) + "…"
    return set_cell_size(text, width)


def table(rows: Sequence[Row], width: int, name: str) -> list[str]:
    """Under a row that needs something: what, and the command. `name` is that of ours."""
    widths = column_widths(rows, width)

    def joined(cells: dict[str, str]) -> str:
        return (" " * GAP).join(fit(cells[each], size) for each, size in widths.items()).rstrip()

    lines = [joined({each: each.upper() for each in widths})]
    for row in rows:
        lines.append(joined(cells_of(row)))
        if row.needs and row.verdict != "unchanged":
            needs = textwrap.wrap(row.needs, max(width - 4, 20), max_lines=2, placeholder=" …")
            # A command is never cut, so that it can be copied.
            command = [f"$ {name} {row.command}"] if row.command else []
            lines += [f"    {line}" for line in (*needs, *command)]
    return lines


def next_steps(rows: Sequence[Row], batch: str) -> list[tuple[str, str]]:
    """What is left to do with a batch: the arguments of `playbill`, and what they achieve."""
    verdicts = Counter(row.verdict for row in rows)
    steps: list[tuple[str, str]] = []
    troubled = (row for row in rows if row.verdict in ("waiting", "failed", "aborted", "crashed"))
    commands = list(dict.fromkeys(row.command for row in troubled))
    steps += [(command, "") for command in commands[:NAMED]]
    if more := commands[NAMED:]:
        steps[-1] = (steps[-1][0], f"and {len(more):,} more, as in the table")
    if changed := next((row for row in rows if row.verdict in ("ready", "success")), None):
        steps.append((f"diff {changed.id}", "shows what a task changed"))
    if ready := verdicts["ready"] + verdicts["blocked"]:
        steps.append((f"land --batch {batch}", f"lands {count(ready, 'task')}"))
    if stuck := sum(verdicts[verdict] for verdict in FIXABLE):
        steps.append((f"land --batch {batch} --fix", f"has agents mend {count(stuck, 'task')}"))
    if busy := verdicts["queued"] + verdicts["running"]:
        steps.append((f"fleet {batch} --wait", f"waits for {count(busy, 'task')}"))
    if not steps and (left := sum(bool(row.command) for row in rows)):
        steps.append((f"discard --batch {batch}", f"clears away {count(left, 'unchanged task')}"))
    return steps
