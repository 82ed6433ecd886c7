"""Asks what becomes of the work under way when the person quits."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from playbill_hosts.dashboard.dialog import Dialog, caption
from playbill_projections.text import some_names


class QuitScreen(Dialog[bool]):
    """Its result says whether to leave the runs running."""

    AUTO_FOCUS = "OptionList"
    BINDINGS = [
        Binding("l", "choose('leave')", "Leave running"),
        Binding("s", "choose('stop')", "Stop"),
        Binding("escape", "close", "Stay"),
    ]

    def __init__(self, runs: Sequence[str]) -> None:
        super().__init__(classes="docked request")
        self._runs = runs

    def contents(self) -> ComposeResult:
        it, verb = ("them", "are") if self._runs[1:] else ("it", "is")
        self.box.border_title = "Quit"
        yield caption(f"{some_names(self._runs, 5)} {verb} not finished.")
        yield OptionList(
            Option(f"l  Leave {it} running in the background", "leave"),
            Option(f"s  Stop {it}, to be resumed later", "stop"),
        )

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_choose(event.option.id or "")

    def action_choose(self, choice: str) -> None:
        self.finish(choice == "leave")
