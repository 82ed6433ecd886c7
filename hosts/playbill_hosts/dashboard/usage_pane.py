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
        lines = [
            Text(),
            heading("Usage", money(usage.cost), width, palette),
            spread(
                Text.assemble(("tokens" if len(tokens) + 7 <= width else "", muted)),
                Text(tokens),
                width,
            ),
        ]
        if plotted := len(snapshot.samples) > 1:
            spent = [sample.cost if usage.cost else sample.tokens for sample in snapshot.samples]
            lines.append(
                Text.assemble(("spent   ", muted), (_plot(spent, width - 8), palette.link))
            )
        if window:
            ink = palette.warn if held > 0.75 * window else ""
            share = Text.assemble((f"{held / window:.0%} of {short_count(window)}", ink))
            lines.append(spread(Text.assemble(("context", muted)), share, width))
        if window and plotted:
            sizes = [sample.context for sample in snapshot.samples]
            lines.append(
                Text.assemble(("size    ", muted), (_plot(sizes, width - 8), palette.good))
            )
        return lines


def _plot(values: Sequence[float], width: int) -> str:
    top = max(values) or 1
    picked = (values[((column + 1) * len(values) - 1) // width] for column in range(width))
    return "".join(_BARS[1 + round(value / top * 6)] for value in picked)
