"""The morning review, for the page: a batch's tasks, landing and discarding, and what is next."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import trio
from attrs import asdict

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import LIVE, is_a_workers, summary_of
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_events.files import FilesBased, FilesChanged
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.landing.discarding import only_there
from playbill_hosts.landing.fixing import land_and_fix
from playbill_hosts.landing.lander import land
from playbill_hosts.landing.places import destination
from playbill_hosts.landing.results import Result
from playbill_hosts.landing.review import FIXABLE, LANDABLE, Row, batch_runs, review
from playbill_hosts.landing.stopped import hold_stopped, result_for
from playbill_hosts.web.run_list import NEEDS, RunList, Search
from playbill_projections.text import some_names

_DEALT_WITH = ("landed", "discarded", "unchanged", "success", "queued", "running")


@frozen
class Desk:
    """Its methods block. A run that was made from no checkout here lands in `workspace`."""

    store: Store
    home: Home
    workspace: Path
    run_list: RunList

    def batch(self, name: str) -> dict[str, Json]:
        runs = batch_runs(self.store, name)
        rows = [_row_data(*pair) for pair in zip(review(self.store, runs), runs, strict=True)]
        landable = [info for info, row in zip(runs, rows, strict=True) if row["lands"]]
        return {"rows": rows, "onto": self._onto(landable)}

    def run(self, info: RunInfo) -> dict[str, Json]:
        """Its row, if it has work of its own to land, and the next run that needs a person."""
        run, row = summary_of(self.store, info), None
        own = run["branch"] or run["landing"] or is_a_workers(info, run)
        if own and run["status"] not in LIVE:
            row = _row_data(review(self.store, [info])[0], info)
        onto = self._onto([info] if row and row["lands"] else [])
        return {"row": row, "onto": onto, "next": next(self._after(info, run["batch"]), None)}

    def _after(self, info: RunInfo, batch: str | None) -> Iterator[dict[str, str]]:
        """The rest of its batch, in order and round again. Then any run that waits for a person."""
        members = self.store.batch(batch) if batch else []
        runs = [each for each in members if each.summary["status"] not in LIVE]
        for row in sorted(review(self.store, runs), key=lambda row: row.id <= info.id):
            if row.id != info.id and row.verdict not in _DEALT_WITH:
                yield {"id": row.id, "part": "changes" * (row.verdict in LANDABLE)}
        waiting = [each["id"] for each in self.run_list.page(Search(status=NEEDS))["runs"]]
        at = waiting.index(info.id) if info.id in waiting else len(waiting)
        yield from ({"id": name, "part": ""} for name in (*waiting[at + 1 :], *waiting[:at]))

    def land(
        self, seen: Mapping[str, int], *, fix: bool, by_hand: bool, signal: AbortSignal
    ) -> list[Result]:
        """`seen` has, by run id, the last event that the person was shown.

        Nothing that came later lands. Nor does an edit by hand, unless `by_hand` says so.
        """
        results, clear = [], []
        for info in (info for name in seen for info in self.store.named(name) if info.id == name):
            if refusal := self._unseen(info, seen[info.id], by_hand):
                results.append(refusal)
            else:
                clear.append(info)
        how = land_and_fix if fix else land
        return [*results, *how(self.store, self.home, clear, self._folder(clear), signal=signal)]

    def _unseen(self, info: RunInfo, seen: int, by_hand: bool) -> Result | None:
        others: set[str] = set()
        for record in self.store.records(info):
            if isinstance(event := record.event, FilesBased):
                others.clear()
            elif isinstance(event, FilesChanged) and event.cause == "outside":
                others.update(change.path for change in event.changes)
            elif isinstance(event, FilesChanged) and record.seq > seen:
                why = "It has changed files since you looked. Read its changes again."
                return result_for(info, self.home, "refused", why)
        if by_hand or not (extra := trio.run(self._unlogged, info) or some_names(sorted(others))):
            return None
        why = f"Its worktree has changes that are not the run's, and are not shown here: {extra}."
        return result_for(info, self.home, "refused", why, obstacle="by hand")

    async def _unlogged(self, info: RunInfo) -> str:
        # Whatever keeps this from being known keeps the run from landing, which then says why.
        try:
            async with hold_stopped(self.store, info, self.home) as held:
                worktree = held.worktree
                contents = worktree and worktree.contents(held.history, held.secrets)
                return only_there(worktree, contents, held.history) if worktree and contents else ""
        except PlaybillError:
            return ""

    def _folder(self, runs: Sequence[RunInfo]) -> Path | None:
        origins = [info.summary.get("origin") for info in runs]
        return None if all(each and Path(each).is_dir() for each in origins) else self.workspace

    def _onto(self, runs: Sequence[RunInfo]) -> str:
        try:
            return destination(runs, self.home, self._folder(runs))
        except PlaybillError:
            return ""


def _row_data(row: Row, info: RunInfo) -> dict[str, Json]:
    stopped = row.verdict not in ("queued", "running", "landed", "discarded")
    return asdict(row) | {
        "seq": info.head,
        "mark": row.looks_like,
        "open": row.verdict not in _DEALT_WITH,
        "lands": row.verdict in LANDABLE,
        "fixable": row.verdict in FIXABLE,
        "discards": stopped and bool(info.summary.get("branch") or row.verdict in LANDABLE),
    }
