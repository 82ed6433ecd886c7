"""What the run had done to its files, at one moment."""

import asyncio
from collections.abc import Sequence

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding

from playbill_events.errors import PlaybillError
from playbill_events.files import FileChange
from playbill_hosts.dashboard.dialog import Dialog, plain
from playbill_hosts.dashboard.lines import diff
from playbill_hosts.dashboard.pager import Pager
from playbill_projections.changes import Load, patch_of
from playbill_projections.text import head_and_tail, one_line


class ChangesScreen(Dialog[None]):
    """The dialog that shows the diff of one changed file at a time."""

    AUTO_FOCUS = "Pager"
    BINDINGS = [
        Binding("left", "turn(-1)", "Other file", key_display="←→", priority=True),
        Binding("right", "turn(1)", show=False, priority=True),
        Binding("escape,q", "close", "Close"),
    ]

    def __init__(
        self, changes: Sequence[FileChange], notes: Sequence[str], load: Load, path: str | None
    ) -> None:
        super().__init__(classes="sheet")
        self._changes, self._notes, self._load = changes, notes, load
        self._place = next((at for at, change in enumerate(changes) if change.path == path), 0)

    def contents(self) -> ComposeResult:
        yield Pager()

    def on_mount(self) -> None:
        self.action_turn(0)

    def action_turn(self, step: int) -> None:
        self._place = (self._place + step) % len(self._changes)
        self._read(self._changes[self._place])

    @work(exclusive=True)
    async def _read(self, change: FileChange) -> None:
        try:
            patch = await asyncio.to_thread(patch_of, [change], self._load)
            text = head_and_tail("\n".join([*self._notes, *patch.notes, patch.text]), 400_000)
        except PlaybillError as error:
            text = str(error)
        self.call_later(self._show, change.path, text)

    def _show(self, path: str, text: str) -> None:
        self.box.border_title = plain(one_line(path, 200))
        self.box.border_subtitle = f"file {self._place + 1} of {len(self._changes)}"
        self.query_one(Pager).show(lambda width, palette: diff(text, width, palette))
