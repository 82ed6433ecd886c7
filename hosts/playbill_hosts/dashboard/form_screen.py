"""A small form: for starting, forking and exporting a run."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.widgets import Input, Select, Static

from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_hosts.dashboard.dialog import Dialog, caption, plain
from playbill_hosts.dashboard.footer import KeyFooter
from playbill_hosts.dashboard.text_field import TextField

T = TypeVar("T")


@frozen
class Field:
    """One entry of a form: free text, or one of `choices`."""

    name: str
    label: str
    value: str = ""
    hint: str = ""
    choices: Sequence[tuple[str, str]] = ()
    """Each with the words to show, and its value. With none, the field takes text."""


class FormScreen(Dialog[T], Generic[T]):
    """Stays open, with all that was typed, for as long as `act` raises a PlaybillError."""

    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("enter", "submit", show=False),
        Binding("tab", "next_field", "Next field"),
        Binding("escape", "close", "Cancel"),
    ]

    def __init__(
        self,
        heading: str,
        about: str,
        fields: Sequence[Field],
        act: Callable[[dict[str, str]], Awaitable[T]],
    ) -> None:
        super().__init__(classes="form")
        self._heading, self._about, self._fields, self._act = heading, about, fields, act
        self._acting = False

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="box", can_focus=False) as box:
            box.border_title = plain(self._heading)
            box.border_subtitle = "enter to go ahead"
            yield caption(self._about, "about")
            for field in self._fields:
                with Horizontal(classes="field"):
                    yield caption(field.label, "label")
                    if field.choices:
                        options = [(plain(words), value) for words, value in field.choices]
                        yield Select(
                            options,
                            value=field.value,
                            allow_blank=False,
                            id=field.name,
                            compact=True,
                        )
                    else:
                        yield TextField(field.value, field.hint, id=field.name, compact=True)
            yield caption("", "error hidden")
        yield KeyFooter()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "next_field" or bool(self._fields)

    def action_next_field(self) -> None:
        self.focus_next()

    def on_input_submitted(self) -> None:
        self.action_submit()

    def action_close(self) -> None:
        if not self._acting:
            self.finish(None)

    def action_submit(self) -> None:
        if not self._acting:
            self._acting = True
            self._try()

    @work
    async def _try(self) -> None:
        complaint = self.query_one(".error", Static)
        values = {box.id or "": box.value.strip() for box in self.query(Input)}
        values |= {box.id or "": str(box.value) for box in self.query(Select)}
        try:
            self.finish(await self._act(values))
        except PlaybillError as error:
            complaint.remove_class("hidden").update(plain(str(error)))
        finally:
            self._acting = False
