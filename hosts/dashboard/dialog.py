"""What the dashboard's dialogs share."""

from typing import TypeVar

from textual.binding import Binding
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from playbill.projections.text import head_and_tail, printable

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    """Escape closes it with no result."""

    BINDINGS = [
        Binding("escape", "close", "Close"),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]
    _closed_once = False

    def finish(self, result: T | None) -> None:
        """Close. A second key that was already on its way changes nothing."""
        if not self._closed_once and self.is_active:
            self._closed_once = True
            self.dismiss(result)

    def action_close(self) -> None:
        self.finish(None)

    def action_page(self, direction: int) -> None:
        for pager in self.query("Pager"):
            pager.scroll_relative(y=direction * max(pager.size.height - 1, 1), animate=False)


def plain(text: str, limit: int = 2000) -> Content:
    """Other people's text for one of Textual's widgets, which would read a `str` as markup."""
    return Content(printable(head_and_tail(text, limit)).expandtabs(4))


def caption(text: str, classes: str = "") -> Static:
    return Static(plain(text), classes=classes)
