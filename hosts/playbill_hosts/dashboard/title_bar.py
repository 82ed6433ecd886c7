"""The top line of a run's screen."""

from rich.text import Text

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, duration, spread
from playbill_projections.text import money, one_line


class TitleBar(Pane):
    """The run's program, id, status, model and cost."""

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        snapshot = view.snapshot
        glyph, colour = palette.mark(status := view.status)
        if status == "running" and snapshot.pending:
            (glyph, colour), status = palette.mark("waiting"), "needs you"
        elif status == "running" and snapshot.awaits_input:
            (glyph, colour), status = ("●", palette.good), "ready"
        left = Text.assemble(
            (one_line(self.app.title), f"bold {palette.accent}"),
            (f"  {one_line(snapshot.program or 'agent', 24)}", "bold"),
            (f"  {one_line(snapshot.record.run, 28)}", palette.muted),
            (f"  {glyph} {status}", colour),
        )
        settings = snapshot.settings
        standing_in = (a.model for a in snapshot.working if a.model in settings.fallbacks)
        facts = [one_line(next(standing_in, settings.binding.model or ""), 200)]
        if facts[0].startswith("script/"):
            facts[0] = "script/" + facts[0].rpartition("/")[2]
        facts += [f"{one_line(settings.effort, 10)} effort"] if settings.effort else []
        held, window = snapshot.context
        facts += [f"{held / window:.0%} context"] if window and held / window >= 0.005 else []
        facts += [money(snapshot.usage.cost)] if snapshot.usage.cost is not None else []
        facts += [duration(snapshot.seconds)] if view.status != "running" and snapshot.exact else []
        while facts and left.cell_len + len(" · ".join(facts)) + 2 > width:
            facts.pop(0)
        right = Text.assemble((" · ".join(filter(None, facts)), palette.muted))
        return [spread(left, right, width)]
