"""The input: several lines, with history and completion."""

import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from rich.text import Text
from textual import events, work
from textual.message import Message
from textual.widgets import OptionList, TextArea

from playbill_events.settings import Settings
from playbill_hosts.dashboard.completion import Completion, complete, workspace_files
from playbill_hosts.dashboard.palette import palette_of
from playbill_hosts.dashboard.text_field import act_at_once
from playbill_projections.modes import mode_of
from playbill_projections.text import count, one_line, printable

LONG_PASTE = 2000
"""A longer paste shows as a short mark, and is put back when the text is sent."""
_PASTE = re.compile(r"\[paste \d+: [\d,]+ characters?\]")
_TITLES = {"plan": "plan mode: read-only", "accept-edits": "accept-edits mode: edits are allowed"}


class Completions(OptionList, can_focus=False):
    """Stands above the composer, which keeps the focus and drives it."""


class Composer(TextArea):
    """Where the person types. It posts `Submitted`, and sends nothing itself."""

    class Submitted(Message):
        """With `steers`, the text goes into the turn under way instead of the queue."""

        def __init__(self, text: str, steers: bool) -> None:
            super().__init__()
            self.text, self.steers = text, steers

    def __init__(
        self,
        choices: Completions,
        commands: Callable[[Settings | None], Mapping[str, str]],
        past: list[str],
    ) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.workspace: Path | None = None
        self.typed_at = 0.0
        self._choices, self._commands, self._past = choices, commands, past
        self._offered: list[Completion] = []
        self._files: Sequence[str] = ()
        self._listed_at: float | None = None
        self._settings: Settings | None = None
        self._named = commands(None)
        self._named_at: float | None = None
        self._recalled = 0
        self._draft = ""
        self._pastes: dict[str, str] = {}

    def dress(self, settings: Settings, status: str, *, busy: bool) -> None:
        """Say what sending would do now."""
        self.workspace, self._settings = Path(settings.workspace), settings
        if status != "running":
            self.placeholder = "A message resumes the run"
        elif busy:
            self.placeholder = "enter queues a message · ctrl+s steers this turn"
        else:
            self.placeholder = "Type a message"
        if not self.has_class(mode := mode_of(settings.rules)):
            self.remove_class("default", *_TITLES).add_class(mode)
            self.border_title = _TITLES.get(mode)

    def put(self, text: str) -> None:
        self.load_text(self._shorten(text))
        self.move_cursor(self.document.end)

    def accept(self, index: int) -> None:
        chosen, (row, column) = self._offered[index], self.cursor_location
        self.replace(chosen.text + " ", (row, column - chosen.replaces), (row, column))
        self._offer([])

    async def _on_key(self, event: events.Key) -> None:
        self.typed_at = time.monotonic()
        if self._choose(event.key) or self._edit(event.key):
            event.stop()
            event.prevent_default()
        elif not event.is_printable:
            await act_at_once(self, TextArea.BINDINGS, event)

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self.typed_at = time.monotonic()
        text = self._shorten(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        self.move_cursor(self.replace(text, *self.selection).end_location)

    def _shorten(self, text: str) -> str:
        if len(text) <= LONG_PASTE and printable(text) == text:
            return text
        mark = f"[paste {len(self._pastes) + 1}: {count(len(text), 'character')}]"
        self._pastes[mark] = text
        return mark

    def _choose(self, key: str) -> bool:
        if not self._offered:
            return False
        # Keys can outrun the messages that renew the offer.
        self._complete()
        if not self._offered:
            return False
        index = self._choices.highlighted or 0
        if key in ("up", "down"):
            self._choices.highlighted = (index + (1 if key == "down" else -1)) % len(self._offered)
        elif key == "escape":
            self._offer([])
        elif key == "tab" or (key == "enter" and not self.text.endswith(self._offered[index].text)):
            self.accept(index)
        else:
            return False
        return True

    def _edit(self, key: str) -> bool:
        row, column = self.cursor_location
        if key == "enter" and self.document.get_line(row)[:column].endswith("\\"):
            self.replace("\n", (row, column - 1), (row, column))
        elif key in ("shift+enter", "alt+enter", "ctrl+j"):
            self.move_cursor(self.replace("\n", *self.selection).end_location)
        elif key in ("enter", "ctrl+s"):
            self._submit(steers=key == "ctrl+s")
        elif key == "ctrl+d" and not self.text:
            self.app.call_later(self.app.action_quit)
        elif key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location):
            self._recall(1)
        elif key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location):
            self._recall(-1)
        else:
            return False
        return True

    @property
    def whole_text(self) -> str:
        # A space keeps what follows from being a command.
        text = self.text.rstrip() if re.match(" +[/!]", self.text) else self.text.strip()
        return _PASTE.sub(lambda mark: self._pastes.get(mark[0], mark[0]), text)

    def _submit(self, steers: bool) -> None:
        if (text := self.whole_text).strip():
            self._past[:] = [*(old for old in self._past[-200:] if old != text), text]
            self._recalled, self._pastes, self.typed_at = 0, {}, 0.0
            self.load_text("")
            self._offer([])
            self.post_message(self.Submitted(text, steers))

    def _recall(self, step: int) -> None:
        if 0 <= self._recalled + step <= len(self._past):
            self._draft = self._draft if self._recalled else self.text
            self._recalled += step
            self.put(self._past[-self._recalled] if self._recalled else self._draft)

    def on_text_area_changed(self) -> None:
        if self._recalled and self.text == self._past[-self._recalled]:
            self._offer([])
        else:
            self._complete()

    def _complete(self) -> None:
        row, column = self.cursor_location
        before = ("\n" if row else "") + self.document.get_line(row)[:column]
        if "@" in before and self.workspace and _is_stale(self._listed_at):
            self._listed_at = time.monotonic()
            self._list_files(self.workspace)
        if before[:1] == "/" and self._settings and _is_stale(self._named_at):
            self._named_at = time.monotonic()
            self._list_commands(self._settings)
        self._offer(complete(before, self._named, self._files))

    @work(thread=True)
    def _list_commands(self, settings: Settings) -> None:
        self._named = self._commands(settings)
        self.post_message(self.Changed(self))

    @work(thread=True)
    def _list_files(self, workspace: Path) -> None:
        self._files = workspace_files(workspace)
        self.post_message(self.Changed(self))

    def _offer(self, offered: list[Completion]) -> None:
        if offered == self._offered:
            return
        self._offered, muted = offered, palette_of(self).muted
        column = min(max((len(choice.text) for choice in offered), default=0), 36)
        self._choices.set_options(
            Text.assemble(one_line(choice.text, 200).ljust(column), "  ", (choice.about, muted))
            for choice in offered
        )
        self._choices.highlighted = 0 if offered else None
        self._choices.display = bool(offered)


def _is_stale(listed_at: float | None) -> bool:
    return listed_at is None or time.monotonic() - listed_at > 10
