"""What the dashboard's dialogs share."""

import time
from typing import TypeVar

from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Static

from playbill_events.errors import PlaybillError, addressed_to
from playbill_hosts.dashboard.footer import KeyFooter
from playbill_projections.text import head_and_tail, one_line, printable

T = TypeVar("T")


class Covered(Message, bubble=False):
    """Tells the screen below how many of its bottom rows a dialog hides."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.rows = rows


class Dialog(ModalScreen[T | None]):
    """A box around what `contents` yields. Escape closes it with no result."""

    BINDINGS = [
        Binding("escape", "close", "Close"),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]
    _closed_once = _obsolete = False
    _opened_at = 0.0

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as self.box:
            yield from self.contents()
        yield KeyFooter()

    def contents(self) -> ComposeResult:
        raise NotImplementedError

    def on_mount(self) -> None:
        self._opened_at = time.monotonic()
        if self.has_class("docked"):
            self.screen_layout_refresh_signal.subscribe(self, self._measure)

    def _measure(self, _: object) -> None:
        for box in self.query(".box") if self.is_active else ():
            self.app.screen_stack[-2].post_message(Covered(self.size.height - box.region.y))

    def on_key(self, event: events.Key) -> None:
        if event.time < self._opened_at:
            # It was meant for whatever was on the screen before.
            event.stop()
            event.prevent_default()

    def on_screen_resume(self) -> None:
        if self._obsolete:
            self.finish(None)

    def finish(self, result: T | None) -> None:
        """Close. A second key that was already on its way changes nothing."""
        self._obsolete = not self.is_active
        if not (self._closed_once or self._obsolete):
            self._closed_once = True
            self.dismiss(result)

    def action_close(self) -> None:
        self.finish(None)

    def action_page(self, direction: int) -> None:
        for pager in self.query("Pager"):
            pager.scroll_relative(y=direction * max(pager.size.height - 1, 1), animate=False)


def complain(app: App[object], error: PlaybillError) -> None:
    text = one_line(addressed_to(app.title, str(error)), 600)
    app.notify(text, severity="error", timeout=10, markup=False)


def plain(text: str, limit: int = 2000) -> Content:
    """Other people's text for one of Textual's widgets, which would read a `str` as markup."""
    return Content(printable(head_and_tail(text, limit)).expandtabs(4))


def caption(text: str, classes: str = "") -> Static:
    return Static(plain(text), classes=classes)
