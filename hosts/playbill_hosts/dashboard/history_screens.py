"""Search and blame: type a question, and open the run at any row of the answer."""

import asyncio
import os
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import DataTable, Input, Static

from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, addressed_to
from playbill_hosts.dashboard.dialog import caption, plain
from playbill_hosts.dashboard.footer import KeyFooter
from playbill_hosts.dashboard.messages import Open
from playbill_hosts.dashboard.palette import palette_of
from playbill_hosts.dashboard.services import DashboardServices
from playbill_hosts.dashboard.table_screen import TableScreen
from playbill_hosts.dashboard.text_field import TextField
from playbill_hosts.history.blame import act_facts, blame, place_of
from playbill_hosts.history.catching_up import Progress
from playbill_hosts.history.search import search
from playbill_projections.text import count, cut, moment, one_line, printable


@frozen
class Row:
    """Its last cell takes what room is left."""

    cells: tuple[str, str, str]
    run: str = ""
    seq: int = 0
    detail: tuple[str, ...] = ()


class _Left(Exception):
    """Stops the indexing for a question that nobody waits for any more."""


class HistoryScreen(TableScreen):
    """The last question is asked again when the screen opens, so a person can go back to it."""

    NAME: ClassVar[str]
    HINT: ClassVar[str]
    COLUMNS: ClassVar[tuple[str, str, str]]
    AUTO_FOCUS = "Input"
    BINDINGS = [
        Binding("slash", "app.focus('question')", "Ask again"),
        Binding("down", "app.focus('rows')", show=False),
        Binding("escape", "app.runs", "Runs", tooltip="List all runs"),
    ]

    def __init__(self, services: DashboardServices) -> None:
        super().__init__("rows")
        self.services, self._rows, self._turn = services, list[Row](), 0

    def answer(self, question: str, progress: Progress) -> tuple[list[Row], str, list[str]]:
        """The rows, a few words about them all, and any notes. It blocks."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield caption(self.NAME, "name")
            yield Static(id="totals")
        asked = self.services.asked.get(self.NAME, "")
        yield TextField(asked, placeholder=self.HINT, compact=True, id="question")
        yield Static(id="notes")
        yield self._table
        yield Static(id="detail")
        yield KeyFooter()

    def on_mount(self) -> None:
        self.on_input_submitted()

    def on_unmount(self) -> None:
        self._turn += 1

    def on_input_submitted(self) -> None:
        if (question := self.query_one(Input).value).strip():
            self.services.asked[self.NAME] = question
            self._ask(question)

    @work(exclusive=True)
    async def _ask(self, question: str) -> None:
        turn = self._turn = self._turn + 1

        def progress(done: int, total: int) -> None:
            if turn != self._turn:
                raise _Left
            self.call_later(self._tell, "#totals", f"Indexing {total:,} events: {done / total:.0%}")

        self._tell("#totals", "Looking…")
        try:
            rows, words, notes = await asyncio.to_thread(self.answer, question, progress)
        except _Left:
            return
        except PlaybillError as error:
            rows, words, notes = [], "", [addressed_to(self.services.name, str(error))]
        self.call_later(self._show, rows, words, notes)

    def _tell(self, selector: str, words: str) -> None:
        self._say(selector, plain(words))

    def _show(self, rows: list[Row], words: str, notes: list[str]) -> None:
        self._rows, palette = rows, palette_of(self)
        self._tell("#totals", words)
        self._tell("#notes", "\n".join(notes))
        self._tell("#detail", "")
        self._table.clear(columns=True)
        if rows:
            self._table.add_columns(*self.COLUMNS)
            for row in rows:
                styles = palette.link, palette.muted, palette.text if row.run else palette.muted
                self._table.add_row(*map(Text, row.cells, styles))
            self._table.move_cursor(row=next((at for at, r in enumerate(rows) if r.run), 0))
            self.set_focus(self._table)

    def on_data_table_row_highlighted(self, event: DataTable.RowHighlighted) -> None:
        for row in self._rows[event.cursor_row : event.cursor_row + 1]:
            lines = (one_line(line, self.size.width - 2) for line in row.detail)
            self._tell("#detail", "\n".join(lines))

    async def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        if (row := self._rows[event.cursor_row]).run:
            found = await asyncio.to_thread(self.services.store.named, row.run)
            if found and found[0].id == row.run:
                self.post_message(Open(found[0], row.seq))
            else:
                self._tell("#notes", f"Run {row.run} is not in the store.")


class SearchScreen(HistoryScreen):
    """What `playbill search` prints."""

    NAME, HINT, COLUMNS = "Search", "A command, an error or any words", ("Event", "Kind", "Text")

    def answer(self, question: str, progress: Progress) -> tuple[list[Row], str, list[str]]:
        found = search(self.services.store, question, runs=50, each=10, progress=progress)
        rows = [
            Row(
                (f"{hit.run}:{hit.seq}", hit.kind, hit.text),
                hit.run,
                hit.seq,
                (run.title, f"{moment(hit.time)} · {hit.actor} · {hit.type}", hit.text),
            )
            for run in found.runs
            for hit in run.hits
        ]
        notes = [] if rows else [f'No run has "{one_line(question)}".']
        if found.more or any(run.more for run in found.runs):
            notes.append(f"There are more hits. `{self.services.name} search --all` lists them.")
        words = f"{count(len(rows), 'hit')} in {count(len(found.runs), 'run')}"
        return rows, words, notes + found.notes


class BlameScreen(HistoryScreen):
    """What `playbill blame` prints."""

    NAME, HINT, COLUMNS = "Blame", "The path of a file", ("Written by", "Line", "Text")

    def answer(self, question: str, progress: Progress) -> tuple[list[Row], str, list[str]]:
        file = Path(os.path.expanduser(question.strip()))
        blamed, rows = blame(self.services.store, file, progress), []
        for line in blamed.lines:
            cells = place_of(line), str(line.number), cut(printable(line.text.expandtabs(4)), 300)
            if act := line.act:
                told = tuple(f"{label}: {words}" for label, words in act_facts(act, line.doubt))
                rows.append(Row(cells, act.run, act.seq, told))
            else:
                rows.append(Row(cells))
        credited = sum(bool(line.credited) for line in blamed.lines)
        notes = [] if blamed.touched else [f"No run has changed {file}."]
        return rows, f"{credited:,} of {count(len(rows), 'line')} by runs", notes + blamed.notes
