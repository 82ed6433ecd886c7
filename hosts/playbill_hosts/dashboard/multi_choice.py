"""A list of options of which several can be ticked. A tick is a mark, not only a colour."""

from collections.abc import Collection, Sequence

from textual.binding import Binding
from textual.content import Content
from textual.message import Message
from textual.widgets import OptionList

from playbill_hosts.dashboard.dialog import plain


class MultiChoice(OptionList):
    """Space ticks an option, and enter posts `Done` with those that are ticked."""

    BINDINGS = [Binding("space", "select", "Tick"), Binding("enter", "done", "Done")]

    class Done(Message):
        """The person has finished choosing."""

        def __init__(self, ticked: list[str]) -> None:
            super().__init__()
            self.ticked = ticked

    def __init__(self, choices: Sequence[str], ticked: Collection[object]) -> None:
        self._choices, self._ticked = choices, {choice for choice in choices if choice in ticked}
        super().__init__(*map(self._prompt, choices))

    def _prompt(self, choice: str) -> Content:
        box = ("[x] ", "$text-success") if choice in self._ticked else ("[ ] ", "$text-muted")
        return Content.assemble(box, plain(choice))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        choice = self._choices[event.option_index]
        self._ticked ^= {choice}
        self.replace_option_prompt_at_index(event.option_index, self._prompt(choice))

    def action_done(self) -> None:
        # After any tick that is still in this widget's queue.
        self.call_later(self._report)

    def _report(self) -> None:
        self.post_message(self.Done([one for one in self._choices if one in self._ticked]))
