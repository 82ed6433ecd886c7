"""Tokens, cost and context use, with plots over the run so far."""

from collections.abc import Sequence

from rich.text import Text

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, heading, spread
from playbill_projections.text import money
from playbill_projections.usage import short_count

_BARS = " ▁▂▃▄▅▆▇█"


class UsagePane(Pane):
    """The pane of what the run has spent, empty until a model has answered."""

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        snapshot, muted = view.snapshot, palette.muted
        usage, (held, window) = snapshot.usage, snapshot.context
        if not usage.input_tokens + usage.output_tokens:
            return []
        tokens = f"{short_count(usage.input_tokens)} in · {short_count(usage.output_tokens)} out"
        label = "tokens" if len(tokens) + 7 <= width else ""
        lines = [
            Text(),
            heading("Usage", money(usage.cost), width, palette),
            spread(Text.assemble((label, muted)), Text(tokens), width),
        ]
        if plotted := len(snapshot.samples) > 1:
            spent = [sample.cost if usage.cost else sample.tokens for sample in snapshot.samples]
            lines.append(_plot(("spent   ", muted), spent, palette.link, width))
        if window:
            ink = palette.warn if held > 0.75 * window else ""
            share = Text.assemble((f"{held / window:.0%} of {short_count(window)}", ink))
            lines.append(spread(Text.assemble(("context", muted)), share, width))
        if window and plotted:
            sizes = [sample.context for sample in snapshot.samples]
            lines.append(_plot(("size    ", muted), sizes, palette.good, width))
        return lines


def _plot(label: tuple[str, str], values: Sequence[float], ink: str, width: int) -> Text:
    top, width = max(values) or 1, width - len(label[0])
    picked = (values[((column + 1) * len(values) - 1) // width] for column in range(width))
    bars = "".join(_BARS[1 + round(value / top * 6)] for value in picked)
    return Text.assemble(label, (bars, ink))
