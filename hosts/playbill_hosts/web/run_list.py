"""The page's list of runs: searched, filtered and paged here, so that a tab holds one page."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import PurePath

from attrs import evolve

from playbill_actors.runs.listing import is_a_workers, summary_of
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.timeline import Timeline
from playbill_projections.text import one_line

PAGE = 50
NEEDS = "needs"
"""In place of a status: the runs that wait for a person."""


@frozen
class Search:
    """A run must have every word, and the status and the batch if they are given."""

    words: tuple[str, ...] = ()
    status: str = ""
    batch: str = ""

    def texts(self) -> list[str]:
        """What the stored summary of each such run holds. The store can look for these quickly."""
        texts = [word for word in self.words if json.dumps(word) == f'"{word}"']
        texts = [text for text in texts if text not in "crashed"]
        if self.batch:
            texts.append(f'"batch":{json.dumps(self.batch)}')
        if self.status == NEEDS:
            texts.append('"pending":[{')
        elif self.status:
            stored = "running" if self.status == "crashed" else self.status
            texts.append(f'"status":{json.dumps(stored)}')
        return texts

    def finds(self, run: dict[str, Json]) -> bool:
        named = ("id", "title", "program", "status", "batch", "workspace", "origin")
        text = " ".join([*(run[key] or "" for key in named), *run["tags"], _trouble(run)]).lower()
        fits = needs_person(run) if self.status == NEEDS else self.status in ("", run["status"])
        return fits and self.batch in ("", run["batch"]) and all(w in text for w in self.words)


def needs_person(run: dict[str, Json]) -> bool:
    return bool(run["pending"]) and run["status"] in ("running", "waiting", "crashed")


def _trouble(run: dict[str, Json]) -> str:
    return str(run["failure"]["message"] if run["failure"] else run["reason"])


class RunList:
    """Its methods block."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_idle = lru_cache(maxsize=4 * PAGE)(self._look_if_idle)

    def page(self, search: Search, before: str = "") -> dict[str, Json]:
        """Newest first. `older` is what to give as `before` for the next page, if there is one."""
        created, _, uid = before.partition(" ")
        found = list(islice(self._found(search, (created, uid) if uid else None), PAGE + 1))
        last = found[PAGE - 1] if len(found) > PAGE else None
        return {
            "runs": [self._row(info) for info in found[:PAGE]],
            "older": last and f"{last.created} {last.uid}",
        }

    def _found(self, search: Search, before: tuple[str, str] | None) -> Iterator[RunInfo]:
        # An older release's summary has all that a filter needs, but no title to search.
        needed = "title" if search.words else "status"
        for info in self._store.runs_holding(search.texts(), needed, before):
            if search.finds(summary := summary_of(self._store, info)):
                yield evolve(info, summary=summary)

    def _row(self, info: RunInfo) -> dict[str, Json]:
        run, needs = info.summary, needs_person(info.summary)
        status = run["status"]
        # Nobody talks to a queued run, and a batch may have many at work.
        if status == "running" and not is_a_workers(info) and self._is_idle(info.uid, info.head):
            status = "idle"
        trouble = _trouble(run) if status in ("failed", "aborted", "waiting") else ""
        return {
            key: run[key] for key in ("id", "title", "program", "batch", "usage", "updated")
        } | {
            "status": status,
            "folder": one_line(PurePath(run["origin"] or run["workspace"]).name),
            "needs": needs,
            "note": one_line(
                run["pending"][0]["questions"][0]["prompt"] if needs else trouble, 200
            ),
        }

    def _look_if_idle(self, uid: str, head: int) -> bool:
        info = self._store.run(uid)
        try:
            return info is not None and Timeline(self._store, info).at(head).idle
        except PlaybillError:
            return False
