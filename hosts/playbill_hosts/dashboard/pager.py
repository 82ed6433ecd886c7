"""Scrolls through lines that are laid out for the width at hand."""

from collections.abc import Callable

from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from playbill_hosts.dashboard.lines import Line
from playbill_hosts.dashboard.palette import Palette, palette_of


class Pager(ScrollView, can_focus=True):
    """Calls `lay_out` for its lines, and again when its width changes."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Pager { overflow-x: hidden; scrollbar-size-vertical: 1; }"

    def __init__(self, lay_out: Callable[[int, Palette], list[Line]] = lambda *_: []) -> None:
        super().__init__()
        self._lay_out = lay_out
        self._lines: list[Line] = []
        self._laid_for = 0

    def show(self, lay_out: Callable[[int, Palette], list[Line]]) -> None:
        self._lay_out, self._laid_for = lay_out, 0
        self.scroll_to(y=0, animate=False, immediate=True)
        self.on_resize()

    def on_resize(self) -> None:
        self._fit(self.size.width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        if not self._laid_for:
            self._fit(width)
        return len(self._lines)

    def _fit(self, width: int) -> None:
        if width and width != self._laid_for:
            # One column is kept for the scroll bar, so that its coming changes no line.
            self._laid_for, self._lines = width, self._lay_out(width - 1, palette_of(self))
            self.virtual_size = Size(width - 1, len(self._lines))
            self.refresh()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        line = self._lines[y] if y < len(self._lines) else []
        return Strip(line).adjust_cell_length(self.size.width).apply_style(self.rich_style)
