"""The agent's own list of what it means to do."""

from textwrap import wrap

from rich.text import Text

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, heading
from playbill_projections.text import one_line


class TaskList(Pane):
    """The pane of the agent's tasks, empty until it has some."""

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        if not (tasks := view.snapshot.tasks):
            return []
        done = sum(task.status == "completed" for task in tasks)
        lines = [heading("Tasks", f"{done}/{len(tasks)}", width, palette)]
        for task in tasks[:50]:
            glyph, colour = palette.mark(task.status)
            ink = {"completed": palette.muted, "in_progress": "bold"}.get(task.status, "")
            for row in wrap(one_line(task.text), max(width - 2, 8), max_lines=2, placeholder="…"):
                lines.append(Text.assemble((f"{glyph} ", colour), (row, ink)))
                glyph = " "
        return [*lines, Text()]
