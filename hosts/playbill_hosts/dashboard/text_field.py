"""Text fields that take keys in the order in which they were typed.

Textual inserts a letter at once, but runs a key's action only after the key has bubbled to the
application. When keys come in a burst, as over a slow link, a backspace would hit the wrong letter.
"""

from collections.abc import Iterable

from textual import events
from textual.binding import Binding, BindingType
from textual.widget import Widget
from textual.widgets import Input


async def act_at_once(widget: Widget, bindings: Iterable[BindingType], event: events.Key) -> None:
    for binding in Binding.make_bindings(bindings):
        if binding.key == event.key and await widget.app.run_action(binding.action, widget):
            event.stop()
            event.prevent_default()
            return


class TextField(Input):
    """An `Input` that acts on an editing key at once, so that no letter overtakes it."""

    async def _on_key(self, event: events.Key) -> None:
        if not event.is_printable:
            await act_at_once(self, Input.BINDINGS, event)
