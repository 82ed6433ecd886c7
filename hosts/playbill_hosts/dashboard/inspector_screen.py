"""One event as it is stored, and what the model had been shown by then."""

import asyncio
import json
import threading
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Tab, Tabs

from playbill_events.base import Record
from playbill_events.codec import record_data
from playbill_events.errors import PlaybillError
from playbill_events.messages import AssistantMessage, Message, UserMessage
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.dialog import Dialog, plain
from playbill_hosts.dashboard.lines import CONSOLE, Line, clip, prose, span, verbatim
from playbill_hosts.dashboard.pager import Pager
from playbill_hosts.dashboard.palette import Palette
from playbill_projections.text import count, head_and_tail, one_line

if TYPE_CHECKING:
    from playbill_actors.runs.model_view import ModelView

MOST = 2_000_000
"""Characters of one event, or of one conversation, that are laid out."""
_COLOURED = 20_000


class InspectorScreen(Dialog[None]):
    """The dialog that shows one event, or the model's context at that event."""

    AUTO_FOCUS = "Pager"
    BINDINGS = [
        Binding("left", "step(-1)", "Step", key_display="←→", priority=True),
        Binding("right", "step(1)", show=False, priority=True),
        Binding("tab,m", "turn", "Event or model", priority=True),
        Binding("escape,q,i", "close", "Close"),
    ]

    def __init__(self, store: Store, info: RunInfo, seq: int, head: int) -> None:
        super().__init__(classes="sheet")
        self.seq, self._store, self._info, self._head = seq, store, info, head
        self._tabs = Tabs(Tab("Event", id="event"), Tab("What the model saw", id="model"))
        self._tabs.can_focus = False
        self._reading = threading.Lock()

    def contents(self) -> ComposeResult:
        yield self._tabs
        yield Pager()

    def on_tabs_tab_activated(self) -> None:
        self._read()

    def action_turn(self) -> None:
        self._tabs.action_next_tab()

    def action_step(self, events: int) -> None:
        self.seq = max(1, min(self.seq + events, self._head))
        self._read()

    @work(exclusive=True)
    async def _read(self) -> None:
        pager, box, seq = self.query_one(Pager), self.box, self.seq
        try:
            [record] = await asyncio.to_thread(list, self._store.records(self._info, seq - 1, seq))
            box.border_title = plain(one_line(f"Event {seq:,}: {record.event.TYPE}"))
            box.border_subtitle = plain(one_line(record.actor))
            if self._tabs.active != "model":
                pager.show(partial(_event, record))
                # The other tab needs this, and the person has an event to look at meanwhile.
                await asyncio.to_thread(import_module, "playbill_actors.runs.model_view")
                return
            pager.show(partial(_words, "Reading the log…"))
            seen = await asyncio.to_thread(self._model_view, record)
            pager.show(partial(_seen, seen) if seen else partial(_words, _UNSEEN))
        except PlaybillError as error:
            pager.show(partial(_words, str(error)))

    def _model_view(self, record: Record) -> "ModelView | None":
        from playbill_actors.runs.model_view import model_view

        # While an arrow key is held down, only the event at which it stops is worth reading.
        with self._reading:
            if self.seq != record.seq or not self.is_running:
                return None
            return model_view(self._store, self._info, record.seq, record.actor)


_UNSEEN = "No model had been called by this event."


def _words(text: str, width: int, palette: Palette) -> list[Line]:
    return prose(text, width, palette.muted)


def _event(record: Record, width: int, palette: Palette) -> list[Line]:
    text = json.dumps(record_data(record), indent=2, ensure_ascii=False)
    lines = verbatim(head_and_tail(text, MOST), width, "", None)
    if len(text) > _COLOURED:
        return lines
    coloured = Text("\n".join(line[0].text for line in lines))
    coloured.highlight_regex(r'(?m)^ *"[^"\n]*":', palette.link)
    return [list(row.render(CONSOLE)) for row in coloured.split("\n")]


def _seen(seen: "ModelView", width: int, palette: Palette) -> list[Line]:
    about = f"At event {seen.seq:,}, {seen.actor} sent {seen.model} "
    lines = prose(about + count(len(seen.messages), "message") + ".", width, palette.muted)
    parts = [("system", seen.system), ("tools", ", ".join(tool.name for tool in seen.tools))]
    said = [_spell(message) for message in seen.messages]
    room, first = MOST, len(said)
    while first and room > 0:
        first -= 1
        room -= len(said[first][1]) + 200
    parts += [(f"{count(first, 'earlier message')} left out here", "")] if first else []
    rules: dict[str, Line] = {}
    for title, text in parts + said[first:]:
        rules[title] = rules.get(title) or _rule(title, width, palette)
        lines += [[span("")], rules[title], *verbatim(text, width, "", None)]
    return lines


def _rule(title: str, width: int, palette: Palette) -> Line:
    rule = Text.assemble((f"{one_line(title)} ", f"bold {palette.accent}"))
    rule.append("─" * (width - rule.cell_len), palette.faint)
    return clip(rule, width)


def _spell(message: Message) -> tuple[str, str]:
    if isinstance(message, AssistantMessage):
        calls = [f"→ {c.name} {json.dumps(c.arguments, ensure_ascii=False)}" for c in message.calls]
        return "assistant", "\n".join(filter(None, [message.text, *calls]))
    text = message.text + (f"\n[{count(len(message.images), 'image')}]" if message.images else "")
    return "user" if isinstance(message, UserMessage) else f"result of {message.name}", text
