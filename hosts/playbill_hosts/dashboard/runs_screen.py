"""Every run in the store, as it changes."""

import asyncio
import time
from datetime import UTC, datetime
from pathlib import Path

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Input, Static, Tab, Tabs

from playbill_actors.runs.listing import fold_run
from playbill_events.errors import PlaybillError
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.dialog import caption, complain, plain
from playbill_hosts.dashboard.fleet_panel import FleetPanel
from playbill_hosts.dashboard.footer import KeyFooter
from playbill_hosts.dashboard.forms import (
    budget_form,
    cancel_form,
    export_form,
    fork_form,
    start_form,
)
from playbill_hosts.dashboard.listing import FILTERS, Listed, list_runs
from playbill_hosts.dashboard.messages import Open
from playbill_hosts.dashboard.palette import Palette, palette_of
from playbill_hosts.dashboard.services import DashboardServices
from playbill_hosts.dashboard.table_screen import TableScreen
from playbill_hosts.dashboard.text_field import TextField
from playbill_projections.text import count, money, one_line

MOST = 200
"""Rows in the table. A search reaches every run."""


class RunsScreen(TableScreen):
    """The list of runs, from which one is opened, started, resumed or forked."""

    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("n", "start", "New", tooltip="Start a run"),
        Binding("r", "resume", "Resume", tooltip="Go on with this run"),
        Binding("f", "fork", "Fork", tooltip="Begin a new run from this one"),
        Binding("e", "export", "Export", tooltip="Write this run to a file"),
        Binding("c", "cancel", "Cancel", tooltip="Abort this run"),
        Binding("b", "batch", "Batch", tooltip="Review this run's batch, and land its tasks"),
        Binding("slash", "search", "Find", tooltip="Find runs by any word of their rows"),
        Binding("tab", "filter(1)", "Filter", priority=True),
        Binding("shift+tab", "filter(-1)", show=False, priority=True),
        Binding("escape", "leave_search", show=False),
        Binding("down", "app.focus('runs')", show=False),
        Binding("q", "app.quit", "Quit"),
        Binding("s", "app.history('search')", "Search", tooltip="Search what runs did and said"),
        Binding("w", "app.history('blame')", "Blame", tooltip="See who wrote each line of a file"),
    ]

    def __init__(self, services: DashboardServices) -> None:
        super().__init__("runs")
        self.services = services
        self._runs: list[Listed] | None = None
        self._shown: list[Listed] = []
        self._cells: list[list[Text]] = []

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield caption(self.app.title, "name")
            yield Static(id="totals")
        yield FleetPanel(self.services.store)
        tabs = Tabs(*(Tab(name, id=f"filter-{at}") for at, name in enumerate(FILTERS)))
        tabs.can_focus = False
        yield tabs
        yield TextField(placeholder="Search by any word", compact=True, classes="hidden")
        yield self._table
        yield Static(id="empty")
        yield Static(id="detail")
        yield KeyFooter()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())
        self._watch_store()

    @work
    async def _watch_store(self) -> None:
        while True:
            began = time.process_time()
            try:
                self._runs = await asyncio.to_thread(list_runs, self.services.store)
                # By way of the screen's queue, which closes before its widgets go.
                self.call_later(self._draw)
            except PlaybillError as error:
                self.call_later(self._say, "#detail", plain(str(error)))
            # A large store is read less often, so that watching it stays cheap.
            await asyncio.sleep(min(max(0.5, (time.process_time() - began) * 80), 3))

    def on_resize(self) -> None:
        self._draw()

    def on_tabs_tab_activated(self) -> None:
        self._draw()

    def on_input_changed(self) -> None:
        self._draw()

    def on_input_submitted(self) -> None:
        self.set_focus(self._table)

    def _draw(self) -> None:
        if self._runs is None:
            return
        place = int((self.query_one(Tabs).active or "filter-0").rpartition("-")[2])
        keeps, search = list(FILTERS.values())[place], self.query_one(Input).value
        kept = [run for run in self._runs if keeps(run) and (not search or run.matches(search))]
        chosen, self._shown = self._chosen, kept[:MOST]
        palette, widths = palette_of(self), _widths(self._shown, self.size.width)
        cells = [_cells(run, widths, palette) for run in self._shown]
        if cells != self._cells:
            self._cells = cells
            scrolled = self._table.scroll_y
            self._table.clear(columns=True)
            for name, width in widths.items():
                self._table.add_column(name.rjust(width) if name in _RIGHT else name, width=width)
            self._table.add_rows(cells)
            uids = [run.info.uid for run in self._shown]
            if chosen and chosen.uid in uids:
                self._table.scroll_y = scrolled
                self._table.move_cursor(row=uids.index(chosen.uid))
        self._table.set_class(not cells, "bare")
        self.query_one("#empty").display = not cells
        empty = "No run fits." if self._runs else "No runs yet. Press n to start one."
        self._say("#empty", Content(empty))
        self._say("#totals", _totals(kept))
        self._describe()

    def _describe(self) -> None:
        words = ""
        if info := self._chosen:
            summary = info.summary
            asked = [pending["questions"][0]["prompt"] for pending in summary["pending"]]
            why = summary["failure"]["message"] if summary["failure"] else summary["reason"]
            folder = info.workspace.replace(f"{Path.home()}/", "~/", 1)
            facts = [folder, summary["model"], count(summary["files_changed"], "file") + " changed"]
            facts += ["not all is recorded"] * bool(summary.get("file_notes"))
            facts += [f"forked from {summary['parent']}"] * bool(summary["parent"])
            lines = (" · ".join(filter(None, facts)), asked[0] if asked else why)
            words = "\n".join(one_line(line, self.size.width - 2) for line in lines)
        self._say("#detail", Content(words))

    @property
    def _chosen(self) -> RunInfo | None:
        row = self._table.cursor_row
        return self._shown[row].info if 0 <= row < len(self._shown) else None

    def on_data_table_row_highlighted(self) -> None:
        self._describe()

    def on_data_table_row_selected(self) -> None:
        self._open(self._chosen)

    def _open(self, info: RunInfo | None) -> None:
        if info:
            self.post_message(Open(info))

    def action_filter(self, step: int) -> None:
        tabs = self.query_one(Tabs)
        (tabs.action_next_tab if step > 0 else tabs.action_previous_tab)()

    def action_search(self) -> None:
        self.set_focus(self.query_one(Input).remove_class("hidden"))

    def action_leave_search(self) -> None:
        self.query_one(Input).add_class("hidden").value = ""
        self.set_focus(self._table)

    def action_start(self) -> None:
        self.app.push_screen(start_form(self.services), self._open)

    async def action_resume(self) -> None:
        if (info := self._chosen) is None:
            return
        pending = info.summary.get("pending", ())
        if any(request["kind"] == "budget" and "policy" not in request for request in pending):
            run = await asyncio.to_thread(fold_run, self.services.store, info)
            form = budget_form(self.services, info, run.settings.budget, run.reason)
            self.app.push_screen(form, self._open)
        else:
            self._resume(info)

    def action_fork(self) -> None:
        if info := self._chosen:
            self.app.push_screen(fork_form(self.services, info, info.head), self._open)

    def action_export(self) -> None:
        if info := self._chosen:
            self.app.push_screen(export_form(self.services, info, self.app))

    def action_batch(self) -> None:
        from playbill_hosts.dashboard.batch_screen import BatchScreen

        ours = (run.info for run in self._runs or () if not run.info.imported)
        batched = [info for info in ours if info.summary["batch"]]
        if not batched:
            self.notify(self.services.home.worded("No batch yet. `playbill submit` makes one."))
            return
        chosen = self._chosen
        info = next((each for each in batched if chosen and each.uid == chosen.uid), batched[0])
        self.app.switch_screen(BatchScreen(self.services, info.summary["batch"], info.id))

    def action_cancel(self) -> None:
        if info := self._chosen:
            self.app.push_screen(cancel_form(self.services, info))

    @work
    async def _resume(self, info: RunInfo) -> None:
        try:
            await self.services.deliver(info, None)
            self._open(info)
        except PlaybillError as error:
            complain(self.app, error)


_RIGHT = ("Cost", "Age")


def _widths(runs: list[Listed], width: int) -> dict[str, int]:
    def longest(texts: list[str], least: int, most: int) -> int:
        return min(max([least, *map(len, texts)]), most)

    widths = {
        "Status": 12,
        "Run": longest([run.info.id for run in runs], 3, max(width // 5, 8)),
        "Program": longest([run.info.summary["program"] for run in runs], 7, max(width // 8, 7)),
        "Title": 0,
        "Cost": 7,
        "Age": 3,
    }
    return widths | {"Title": max(width - sum(widths.values()) - 2 * len(widths) - 1, 5)}


def _cells(run: Listed, widths: dict[str, int], palette: Palette) -> list[Text]:
    summary = run.info.summary
    glyph, colour = palette.mark("waiting" if run.needs else run.status)
    cost = money(summary["usage"]["cost"]) if summary["usage"]["priced"] else "–"
    texts = {
        "Status": (
            f"{glyph} {run.needs or run.standing}",
            f"bold {colour}" if run.needs else colour,
        ),
        "Run": (run.info.id, palette.text),
        "Program": (summary["program"] or "agent", palette.link),
        "Title": (summary["title"], palette.text),
        "Cost": (cost, palette.muted),
        "Age": (_age(summary["updated"]), palette.muted),
    }
    return [
        Text(one_line(text, widths[name]).rjust(widths[name] if name in _RIGHT else 0), style)
        for name, (text, style) in texts.items()
    ]


def _age(then: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(then)).total_seconds()
    for size, unit in ((31_557_600, "y"), (604_800, "w"), (86_400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}"
    return "now"


def _totals(runs: list[Listed]) -> Content:
    facts = [count(len(runs), "run")]
    if live := sum(run.status == "running" for run in runs):
        facts.append(f"{live} running")
    if needy := sum(bool(run.needs) for run in runs):
        facts.append(f"{needy} waiting for you")
    if cost := sum(run.info.summary["usage"]["cost"] for run in runs):
        facts.append(money(cost))
    return Content(" · ".join(facts))
