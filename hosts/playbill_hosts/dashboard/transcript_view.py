"""The transcript. Only what is in view is laid out, so its length costs nothing."""

from collections.abc import Sequence

from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from playbill_hosts.dashboard.cards import card
from playbill_hosts.dashboard.lines import Line, clip, indent, span
from playbill_hosts.dashboard.palette import palette_of
from playbill_projections.entries import Entry, Key, NoticeEntry, StepEntry, UserEntry, key_of
from playbill_projections.text import one_line

KEPT = 400
"""Entries held while the person reads back; the ones furthest from view are let go."""


class TranscriptView(Widget):
    """Follows the end, until the person scrolls; then it stays at an entry."""

    ALLOW_SELECT = False

    class NeedsEarlier(Message):
        """Asks the screen for the entries before `first`."""

        def __init__(self, first: Entry) -> None:
            super().__init__()
            self.first = first

    def __init__(self) -> None:
        super().__init__()
        self.empty: Sequence[Text] = ()
        """Shown while there is nothing but notices."""
        self._latest: Sequence[Entry] = ()
        self._entries: Sequence[Entry] = ()
        self._top: tuple[Key, int] | None = None
        self._asked: Key | None = None
        self._everything = False
        self._toggled: set[Key] = set()
        self._laid: dict[Key, tuple[object, list[Line]]] = {}
        self._rows: list[tuple[int, int, Line]] | None = None
        """What is in view: each line with its entry's place, and its own place in the entry."""

    def show(self, entries: Sequence[Entry], *, jumped: bool = False) -> None:
        """`jumped` says that these are not the same transcript grown, but another moment."""
        self._latest = entries
        if self._top is None or jumped:
            self.follow()
        else:
            fresh = {key_of(entry): entry for entry in entries}
            kept = [fresh.pop(key_of(entry), entry) for entry in self._entries]
            joins = len(fresh) < len(entries) and len(kept) < KEPT
            after = [e for e in fresh.values() if e.seq >= kept[-1].seq] if joins else []
            self._entries = [*kept, *after]
            self._redraw()

    def greet(self, lines: Sequence[Text]) -> None:
        if lines != self.empty:
            self.empty = lines
            self._redraw()

    def prepend(self, first: Entry, entries: Sequence[Entry]) -> None:
        if self._top is not None and self._entries and key_of(self._entries[0]) == key_of(first):
            self._entries = [*entries, *self._entries][:KEPT]
            self._redraw()

    def follow(self) -> None:
        self._entries, self._top, self._asked = self._latest, None, None
        self._redraw()

    def fold_all(self) -> None:
        self._everything, self._toggled = not self._everything, set()
        self._redraw()

    def move(self, lines: int) -> None:
        """Scroll down by this many lines, or up if negative."""
        if not (rows := self._in_view()) or not self._entries:
            return
        index, line = rows[0][0], rows[0][1] + lines
        while line < 0 and index > 0:
            index -= 1
            line += len(self._lines(index))
        while index < len(self._entries) - 1 and line >= len(self._lines(index)):
            line -= len(self._lines(index))
            index += 1
        self._top = key_of(self._entries[index]), max(line, 0)
        self._redraw()
        if len(self._from_top(self.size.height + 1)) <= self.size.height:
            self.follow()
        elif index < 20 and self._asked != key_of(self._entries[0]):
            self._asked = key_of(self._entries[0])
            self.post_message(self.NeedsEarlier(self._entries[0]))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.move(-3)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.move(3)

    def on_click(self, event: events.Click) -> None:
        rows, offset = self._in_view(), event.get_content_offset(self)
        if self._top is not None and offset and offset.y == self.size.height - 1:
            self.follow()
        elif self._entries and offset and offset.y < len(rows):
            self._toggled ^= {key_of(self._entries[rows[offset.y][0]])}
            top_entry, top_line, _ = rows[0]
            top_line = 0 if top_entry == rows[offset.y][0] else top_line
            self._top = key_of(self._entries[top_entry]), top_line
            self._redraw()
            self.move(0)

    def on_resize(self) -> None:
        self._redraw()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._rows = None

    def render_line(self, y: int) -> Strip:
        rows, width = self._in_view(), self.size.width
        line = rows[y][2] if y < len(rows) else []
        if self._top is not None and y == self.size.height - 1:
            line = [span("↓ more below".center(width), f"italic {palette_of(self).accent}")]
        return Strip(line).adjust_cell_length(width).apply_style(self.rich_style)

    def _redraw(self) -> None:
        self._rows = None
        self.refresh()

    def _in_view(self) -> list[tuple[int, int, Line]]:
        if self._rows is None:
            width, height = self.size
            self._rows = []
            if self._entries:
                self._rows = self._from_top(height) if self._top else self._from_end(height)
                near = self._entries[max(self._rows[0][0] - 20, 0) :][:100] if self._rows else ()
                self._laid = {k: self._laid[k] for k in map(key_of, near) if k in self._laid}
            if all(isinstance(entry, NoticeEntry) for entry in self._entries):
                last = max(len(self._entries) - 1, 0)
                hints = self.empty[: max(height - len(self._rows), 0)]
                self._rows += [(last, 0, clip(text.copy(), width)) for text in hints]
        return self._rows

    def _from_end(self, height: int) -> list[tuple[int, int, Line]]:
        rows: list[tuple[int, int, Line]] = []
        for index in reversed(range(len(self._entries))):
            if len(rows) >= height:
                break
            lines = self._lines(index)
            first = max(len(lines) - (height - len(rows)), 0)
            rows[:0] = [(index, at, lines[at]) for at in range(first, len(lines))]
        return rows

    def _from_top(self, height: int) -> list[tuple[int, int, Line]]:
        key, skip = self._top or ((0, ""), 0)
        start = next((at for at, entry in enumerate(self._entries) if key_of(entry) == key), 0)
        rows: list[tuple[int, int, Line]] = []
        for index in range(start, len(self._entries)):
            if len(rows) >= height:
                break
            lines = self._lines(index)
            last = min(len(lines), skip + height - len(rows))
            rows += [(index, at, lines[at]) for at in range(skip, last)]
            skip = 0
        return rows

    def _lines(self, index: int) -> list[Line]:
        entry, before = self._entries[index], self._entries[index - 1] if index else None
        key, palette, width = key_of(entry), palette_of(self), max(self.size.width, 12)
        unfolded = self._everything != (key in self._toggled)
        inputs = (entry, before and key_of(before), width, palette, unfolded)
        if key in self._laid and self._laid[key][0] == inputs:
            return self._laid[key][1]
        # Only a subagent's path goes on past that of a step's agent, or of the lone one.
        nested = "/agent/" in f"/{entry.actor}"
        lines = card(entry, width - 2 * nested, palette, unfolded)
        if before and _changes_speaker(before, entry):
            speaker = f"/{entry.actor}".removesuffix("/agent").replace("/agent/", " › subagent ")
            name = Text.assemble((one_line(speaker.lstrip("/ ›") or "agent"), palette.muted))
            lines = [clip(name, width - 2), *lines]
        if nested:
            lines = indent(lines, bar := span("┆ ", palette.faint), bar)
        if before and lines and not _close(before, entry):
            lines = [[], *lines]
        self._laid[key] = inputs, lines
        return lines


def _close(before: Entry, entry: Entry) -> bool:
    """Whether two entries go together with no blank line between them."""
    if isinstance(entry, StepEntry):
        return entry.status not in ("started", "repeated")
    if isinstance(before, StepEntry):
        return before.status in ("started", "repeated")
    return before.actor == entry.actor and type(before) is type(entry) is not UserEntry


def _changes_speaker(before: Entry, entry: Entry) -> bool:
    """Steps and agents work side by side, so their entries say whose they are."""
    if isinstance(entry, StepEntry | NoticeEntry) or before.actor == "host":
        return False
    owners = {part.actor.removesuffix("/agent") for part in (before, entry)}
    return len(owners) > 1 and entry.actor not in ("agent", "host")
