"""The steps and subagents of a run, with their progress."""

import re

from rich.text import Text

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.messages import Seek
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, heading, spread
from playbill_projections.marks import step_status
from playbill_projections.text import one_line


class StepPane(Pane):
    """A click on a step travels to where it began."""

    _starts: list[int] = []

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        rows, self._starts = view.snapshot.outline, [0]
        if not view.snapshot.stepwise:
            return []
        top = [row.status for row in rows if row.depth == 0]
        done = sum(status in ("success", "skipped", "stopped") for status in top)
        stepped = bool(view.snapshot.program)
        figure = f"{done}/{len(top)}" if stepped and len(top) > 1 else ""
        lines = [heading("Steps" if stepped else "Agents", figure, width, palette)]
        for row in rows:
            status = step_status(row.status, view.status)
            glyph, colour = palette.mark(status)
            inks = {"running": "bold", "waiting": "bold", "pending": palette.muted}
            ink = inks.get(row.status, palette.muted if row.status == "skipped" else "")
            margin = "  " * row.depth
            name = _shorten(one_line(row.label, 400), width - len(margin) - 2)
            label = Text.assemble(margin, (f"{glyph} ", colour), (name, ink))
            progress = row.progress.replace("attempt ", "↻ ")
            lines.append(spread(label, Text.assemble((progress, palette.muted)), width))
            if row.note and status in ("running", "failed"):
                note = f"{margin}  {one_line(row.note)}"
                lines.append(Text.assemble((note, f"italic {palette.muted}")))
            self._starts += [row.seq] * (len(lines) - len(self._starts))
        return [*lines, Text()]

    def chosen(self, view: View, x: int, y: int) -> None:
        if y < len(self._starts) and self._starts[y]:
            self.post_message(Seek(self._starts[y]))


def _shorten(label: str, width: int) -> str:
    """Items that are paths differ in their ends, so it is the folders that give way."""
    return re.sub(r"^(\[\d+\] )\S+/(?=\S+$)", r"\1…/", label) if len(label) > width else label
