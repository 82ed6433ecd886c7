"""One batch, for review: read each task's diff, send a follow-up, land or discard."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from playbill_actors.runs.listing import LIVE, fold_run
from playbill_events.errors import PlaybillError
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.dashboard.changes_screen import ChangesScreen
from playbill_hosts.dashboard.dialog import caption, complain, plain
from playbill_hosts.dashboard.footer import KeyFooter
from playbill_hosts.dashboard.form_screen import FormScreen
from playbill_hosts.dashboard.forms import follow_up_form
from playbill_hosts.dashboard.messages import Open
from playbill_hosts.dashboard.palette import Palette, palette_of
from playbill_hosts.dashboard.services import DashboardServices
from playbill_hosts.dashboard.table_screen import TableScreen
from playbill_hosts.landing.discarding import discard
from playbill_hosts.landing.fixing import land_and_fix
from playbill_hosts.landing.lander import land
from playbill_hosts.landing.places import destination
from playbill_hosts.landing.results import Result, totals
from playbill_hosts.landing.review import LANDABLE, Row, batch_runs, review
from playbill_hosts.landing.table import cells_of, column_widths, fit
from playbill_projections.text import count, money, one_line
from playbill_projections.unrecorded import no_files


class BatchScreen(TableScreen):
    """It lands in the checkout that each task was submitted in."""

    AUTO_FOCUS = "DataTable"
    BINDINGS = [
        Binding("d", "diff", "Diff", tooltip="Read what this task changed"),
        Binding("m", "follow_up", "Follow up", tooltip="Send this task's agent a message"),
        Binding("l", "land", "Land", tooltip="Put this task on the branch"),
        Binding("a", "land_all", "Land all", tooltip="Land every task that has succeeded"),
        Binding("f", "fix", "Fix", tooltip="Land this task, and have its agent mend what fails"),
        Binding("x", "discard", "Discard", tooltip="Remove this task's worktree and branch"),
        Binding("escape", "back", "Back", tooltip="Stop landing, or list all runs"),
        Binding("q", "app.quit", "Quit"),
    ]

    def __init__(self, services: DashboardServices, batch: str, at: str = "") -> None:
        """`at` is the id of the run to start on."""
        super().__init__()
        self.services, self._batch, self._at = services, batch, at
        self._runs: list[RunInfo] = []
        self._rows: list[Row] = []
        self._cells: list[list[Text]] = []
        self._stale = asyncio.Event()
        self._acting: AbortSignal | None = None
        self._doing = ""

    def compose(self) -> ComposeResult:
        with Horizontal(id="top"):
            yield caption(self._batch, "name")
            yield Static(id="totals")
        yield self._table
        yield Static(id="detail")
        yield KeyFooter()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())
        self._watch_store()

    def on_unmount(self) -> None:
        if self._acting:
            self._acting.abort()

    @work
    async def _watch_store(self) -> None:
        while True:
            self._stale.clear()
            try:
                self._runs, self._rows = await asyncio.to_thread(self._read)
                self.call_later(self._draw)
            except PlaybillError as error:
                self.call_later(self._say, "#detail", plain(str(error)))
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stale.wait(), 1)

    def _read(self) -> tuple[list[RunInfo], list[Row]]:
        store, pairs = self.services.store, zip(self._runs, self._rows, strict=True)
        known = {(info.uid, info.head): row for info, row in pairs if row.verdict not in LIVE}
        runs = batch_runs(store, self._batch)
        return runs, [known.get((info.uid, info.head)) or review(store, [info])[0] for info in runs]

    def on_resize(self) -> None:
        self._draw()

    def _draw(self) -> None:
        if not (rows := self._rows):
            return
        # The table pads each side of a cell, has a scroll bar, and a mark before the verdict.
        widths, palette = column_widths(rows, self.size.width - 5), palette_of(self)
        widths["Verdict"] += 2
        if (cells := [_cells(row, widths, palette) for row in rows]) != self._cells:
            ids, scrolled = [row.id for row in rows], self._table.scroll_y
            place = ids.index(self._at) if self._at in ids else self._table.cursor_row
            self._cells, self._at = cells, ""
            self._table.clear(columns=True)
            for name, width in widths.items():
                self._table.add_column(name, width=width)
            self._table.add_rows(cells)
            self._table.scroll_y = scrolled
            self._table.move_cursor(row=place)
        verdicts = Counter(row.verdict for row in rows).most_common()
        facts = [count(len(rows), "task"), *(f"{n:,} {verdict}" for verdict, n in verdicts)]
        facts += [money(cost)] if (cost := sum(row.cost or 0 for row in rows)) else []
        self._say("#totals", Content(" · ".join(facts)))
        self._describe()

    def _describe(self) -> None:
        row, width = self._rows[self._table.cursor_row], self.size.width - 2
        command = row.command and f"$ {self.services.name} {row.command}"
        lines = (row.title, row.needs, self._doing or command)
        self._say("#detail", Content("\n".join(one_line(line, width) for line in lines)))

    @property
    def _chosen(self) -> RunInfo | None:
        return self._runs[self._table.cursor_row] if self._cells else None

    def on_data_table_row_highlighted(self) -> None:
        self._describe()

    def on_data_table_row_selected(self) -> None:
        if (info := self._chosen) and self._is_idle():
            self.post_message(Open(info))

    async def action_back(self) -> None:
        if self._acting:
            self._acting.abort()
        else:
            await self.app.run_action("runs")

    async def action_diff(self) -> None:
        if (info := self._chosen) is None:
            return
        try:
            run = await asyncio.to_thread(fold_run, self.services.store, info)
        except PlaybillError as error:
            complain(self.app, error)
            return
        if changes := list(run.changes.values()):
            self.app.push_screen(
                ChangesScreen(changes, run.file_notes, self.services.store.blob, None)
            )
        else:
            self.notify(f"{info.id} has changed {no_files(run.file_notes)}.", markup=False)

    def action_follow_up(self) -> None:
        if info := self._chosen:
            self.app.push_screen(follow_up_form(self.services, info), lambda _: self._stale.set())

    async def action_land(self) -> None:
        if info := self._chosen:
            await self._offer_landing([info], f"Land {info.id}", land)

    async def action_fix(self) -> None:
        if info := self._chosen:
            more = "\nIts agent mends a conflict or a failed check."
            await self._offer_landing([info], f"Land {info.id}", land_and_fix, more)

    async def action_land_all(self) -> None:
        pairs = zip(self._runs, self._rows, strict=True)
        if ready := [info for info, row in pairs if row.verdict in LANDABLE]:
            await self._offer_landing(ready, f"Land {count(len(ready), 'task')}", land)
        else:
            self.notify("No task is ready to land.")

    async def _offer_landing(
        self, runs: list[RunInfo], what: str, how: Callable[..., Iterable[Result]], more: str = ""
    ) -> None:
        store, home = self.services.store, self.services.home
        try:
            where = await asyncio.to_thread(destination, runs, home)
        except PlaybillError as error:
            complain(self.app, error)
            return
        act = partial(how, store, home, runs, say=self._tell)
        self._offer("Land", f"{what} on {where}?{more}", lambda signal: act(signal=signal))

    def action_discard(self) -> None:
        if info := self._chosen:
            about = f"Remove the worktree and the branch of {info.id}? Its log is kept."
            act = partial(discard, self.services.store, self.services.home, [info])
            self._offer("Discard", about, lambda _: act())

    def _is_idle(self) -> bool:
        if self._acting:
            self.notify("A landing is under way. Escape stops it.")
        return not self._acting

    def _offer(
        self, heading: str, about: str, act: Callable[[AbortSignal], Iterable[Result]]
    ) -> None:
        async def begin(_: dict[str, str]) -> None:
            self._acting = AbortSignal()
            self._act(partial(act, self._acting))

        if self._is_idle():
            self.app.push_screen(FormScreen(heading, about, [], begin))

    def _tell(self, doing: str) -> None:
        """From the thread that lands."""
        self._doing = doing

    @work
    async def _act(self, act: Callable[[], Iterable[Result]]) -> None:
        self._doing = "Working. Escape stops."
        self._describe()
        try:
            results = await asyncio.to_thread(lambda: list(act()))
        except PlaybillError as error:
            complain(self.app, error)
            return
        except OSError as error:
            complain(self.app, PlaybillError(str(error)))
            return
        finally:
            if self._acting:
                self._acting.abort()
            self._acting, self._doing = None, ""
            self._stale.set()
        lines = [totals(results)] if len(results) != 1 else [results[0].message]
        lines += [f"{result.run}: {note}" for result in results for note in result.notes][:6]
        refused = any(result.outcome in ("refused", "held") for result in results)
        self.notify(
            "\n".join(lines), severity="warning" if refused else "information", markup=False
        )


def _cells(row: Row, widths: dict[str, int], palette: Palette) -> list[Text]:
    glyph, colour = palette.mark(row.looks_like)
    texts = cells_of(row) | {"Verdict": f"{glyph} {row.verdict}"}
    checks = {"passed": palette.good, "failed": palette.bad}.get(row.checks, palette.warn)
    styles = {"Change": palette.muted, "Cost": palette.muted, "Checks": checks}
    styles["Verdict"] = palette.link if row.verdict == "ready" else colour
    return [
        Text(fit(texts[name], width), styles.get(name, palette.text))
        for name, width in widths.items()
    ]
