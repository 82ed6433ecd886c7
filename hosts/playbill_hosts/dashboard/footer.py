"""The line of keys at the foot of every screen."""

from rich.cells import cell_len
from textual.app import ComposeResult
from textual.widget import Widget
from textual.widgets import Footer


class KeyFooter(Footer):
    """Closes up where it would overflow, and then leaves whole keys out.

    The last key stays, since it is the one that shows all the others.
    """

    def __init__(self) -> None:
        super().__init__(show_command_palette=False)
        self._fitted_to = 0

    def compose(self) -> ComposeResult:
        keys, width = list(super().compose()), self.app.size.width
        self._fitted_to = width
        self.compact = sum(_cells(key) + 3 for key in keys) > width
        while len(keys) > 1 and sum(_cells(key) + 2 for key in keys) - 1 > width:
            del keys[-2]
        yield from keys

    def on_resize(self) -> None:
        if self.app.size.width != self._fitted_to:
            self.call_after_refresh(self.recompose)


def _cells(key: Widget) -> int:
    return sum(cell_len(getattr(key, part, "")) for part in ("key_display", "description"))
