"""A few lines of text that are a function of the view."""

from rich.text import Text
from textual import events
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.lines import clip
from playbill_hosts.dashboard.palette import Palette, palette_of


class Pane(Widget):
    """Repaints only when its lines change, and asks for a layout only when their number does."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Pane { height: auto; }"

    view: View | None = None
    _lines: list[Text] = []

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        raise NotImplementedError

    def chosen(self, view: View, x: int, y: int) -> None:
        """A click on this column and line."""

    def show(self, view: View | None) -> None:
        self.view = view
        lines = self.draw(view, self.size.width or 30, palette_of(self)) if view else []
        if lines != self._lines:
            self.refresh(layout=len(lines) != len(self._lines))
            self._lines = lines

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self.show(self.view))

    def on_resize(self) -> None:
        self.show(self.view)

    def on_click(self, event: events.Click) -> None:
        if self.view and (offset := event.get_content_offset(self)):
            self.chosen(self.view, *offset)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines)

    def render_line(self, y: int) -> Strip:
        line = clip(self._lines[y].copy(), self.size.width) if y < len(self._lines) else []
        return Strip(line).adjust_cell_length(self.size.width).apply_style(self.rich_style)


def spread(left: Text, right: Text, width: int) -> Text:
    """One at each edge. The left one gives way."""
    left.truncate(max(width - right.cell_len - bool(right), 1), overflow="ellipsis")
    return Text.assemble(left, " " * max(width - left.cell_len - right.cell_len, 0), right)


def heading(title: str, figure: str, width: int, palette: Palette) -> Text:
    left = Text.assemble((title, f"bold {palette.accent}"))
    return spread(left, Text.assemble((figure, palette.muted)), width)


def duration(seconds: float) -> str:
    minutes, rest = divmod(int(max(seconds, 0)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
