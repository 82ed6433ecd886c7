"""The run's checks, and whether each still speaks for its files."""

from rich.text import Text

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, heading
from playbill_projections.checks import NAMED_CHECKS, doubted_first
from playbill_projections.text import one_line


class CheckList(Pane):
    """The pane of checks, empty until one has run."""

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        if not (checks := view.snapshot.checks):
            return []
        passed = sum(check.passed for check in checks)
        lines = [heading("Checks", f"{passed}/{len(checks)}", width, palette)]
        for check in doubted_first(checks)[:NAMED_CHECKS]:
            status = "failed" if not check.passed else "success" if check.current else "unknown"
            glyph, colour = palette.mark(status)
            lines.append(Text.assemble((f"{glyph} ", colour), one_line(check.command)))
            if not check.current:
                lines.append(Text("  files changed since", palette.muted))
        return [*lines, Text()]
