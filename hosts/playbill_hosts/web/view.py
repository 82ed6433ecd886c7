"""What the page draws of one run: its latest entries as they change, and any stretch before."""

import sys
from collections.abc import Callable
from datetime import datetime
from typing import Literal, TypeAlias, TypeVar

from playbill_actors.runs.listing import LIVE, summary_of
from playbill_actors.runtime import clock
from playbill_events.base import Json
from playbill_events.codec import to_data
from playbill_events.errors import Damaged, StoreError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.checkpoints import STRIDE
from playbill_hosts.api.timeline import Timeline
from playbill_hosts.web.entries import as_shown, entry_data, key_text
from playbill_hosts.web.request_cards import card_data
from playbill_projections.checks import check_lines, doubted_first
from playbill_projections.entries import Entry
from playbill_projections.marks import step_status
from playbill_projections.modes import mode_of
from playbill_projections.run_state import ENDED
from playbill_projections.text import one_line, printable
from playbill_projections.unmet import unmet_lines
from playbill_projections.view_fold import WINDOW
from playbill_projections.view_snapshot import ViewSnapshot
from playbill_projections.waits import seconds_left

Standing: TypeAlias = Literal["here", "behind", "elsewhere"]
"""A live run is hosted by this process, maybe with another frontend ahead of the page, or not."""
T = TypeVar("T")

UNMET = 100
STRETCH = 40
"""Entries that one stretch has at least, unless the log ends first."""
INDEXING = 0.25
"""Seconds of indexing between two views."""


class RunView:
    """One tab's view of a run. Its methods block."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info
        self._timeline: Timeline | None = None
        self._damage: Damaged | None = None
        self._sent: dict[str, Entry] = {}
        self._carded: set[str] = set()
        self._last: object = None
        self.seq = 0
        """The catalogue's head, when the last view was made."""
        self.exact = False

    def update(self, standing: Standing) -> dict[str, Json] | None:
        """The view at the head of the log, less the entries and cards that the tab has.

        None if it has all of it. The first view of a long run is a sketch, until it is indexed.
        """
        if (info := self._store.run(self._info.uid)) is None:
            raise StoreError(f"Run {self._info.id} is no longer in the store.")
        run, self.seq = summary_of(self._store, info), info.head
        if self._last and not self.exact:
            self._up_to_damage(info, lambda timeline, head: timeline.index_for(INDEXING, head))
        elif self._last == (info.head, run["status"], standing, True):
            return None
        snapshot = self._up_to_damage(info, Timeline.at)
        self.exact = snapshot.exact
        if self._last == (now := (info.head, run["status"], standing, self.exact)):
            return None
        self._last = now
        return {
            "seq": snapshot.seq,
            "run": run | {"pending": None, "effort": snapshot.settings.effort},
            "mode": mode_of(snapshot.settings.rules),
            "standing": standing,
            "damage": self._damage and str(self._damage),
            **_panes(snapshot, run["status"]),
            **self._controls(snapshot, run),
            **self._requests(snapshot, run),
            **self._latest(snapshot, run["status"]),
        }

    def stretch(self, after: int | None, upto: int | None) -> dict[str, Json]:
        """The entries that began between two events. With one end, some from that end on."""
        status = summary_of(self._store, self._info)["status"]

        def read(timeline: Timeline, head: int) -> dict[str, Json]:
            start = min((upto or 0) if after is None else after, head)
            stop = max(start, min(start if upto is None else upto, head))
            entries = timeline.between(start, stop, head) if start < stop else []
            while len(entries) < STRETCH and after is None and start > 0:
                start, end = (start - 1) // STRIDE * STRIDE, start
                entries = timeline.between(start, end, head) + entries
            while len(entries) < STRETCH and upto is None and stop < head:
                end, stop = stop, min((stop // STRIDE + 1) * STRIDE, head)
                entries += timeline.between(end, stop, head)
            shown = [entry_data(entry) for entry in as_shown(entries, status)]
            return {"after": start, "upto": stop, "entries": shown}

        try:
            return self._up_to_damage(self._info, read)
        finally:
            self.close()

    def close(self) -> None:
        if self._timeline:
            self._timeline.save()

    def _up_to_damage(self, info: RunInfo, read: Callable[[Timeline, int], T]) -> T:
        """A run is shown as far as it is sound."""
        while True:
            sound = self._damage.seq - 1 if self._damage and self._damage.seq else sys.maxsize
            try:
                self._timeline = self._timeline or Timeline(self._store, info)
                return read(self._timeline, min(info.head, sound))
            except Damaged as damage:
                if not (damage.seq and 1 < damage.seq <= sound):
                    raise
                self._timeline, self._damage = None, damage

    def _controls(self, snapshot: ViewSnapshot, run: dict[str, Json]) -> dict[str, Json]:
        status, now = run["status"], clock.now()
        running, over = status == "running", status in ENDED
        doing, since = snapshot.doing if running and not snapshot.pending else ("", "")
        took = (now - datetime.fromisoformat(since)).total_seconds() if doing else 0
        wait = None if over else snapshot.wait
        return {
            "doing": doing and {"words": printable(doing), "seconds": took},
            "wait": wait and {"model": printable(wait.model), "seconds": seconds_left(wait, now)},
            "queued": [one_line(text, 300) for text in snapshot.queued],
            "idle": running and snapshot.idle,
            "interruptible": running and snapshot.interruptible,
            "takes_input": snapshot.converses or run["calls"] > 0,
            "resumable": status not in (*LIVE, "success")
            and not self._damage
            and not (status == "waiting" and run["pending"]),
        }

    def _requests(self, snapshot: ViewSnapshot, run: dict[str, Json]) -> dict[str, Json]:
        # A sketch skips events, and so knows neither which requests are open nor all about them.
        requests = [held.request for held in snapshot.pending if snapshot.exact]
        new = [request for request in requests if request.id not in self._carded]
        self._carded = {request.id for request in requests}
        return {
            "pending": [request.id for request in requests],
            "cards": [card_data(request, snapshot, run) for request in new],
            "exact": snapshot.exact,
        }

    def _latest(self, snapshot: ViewSnapshot, status: str) -> dict[str, Json]:
        """`keys` has all entries that began past the event `after`. `open` ones may yet change."""
        entries = snapshot.entries
        after = entries[0].seq if len(entries) == WINDOW else 0
        if not snapshot.exact:
            after = max(after, snapshot.seq - STRIDE)
        latest = [entry for entry in entries if entry.seq > after]
        older = [entry for entry in snapshot.unsettled if entry.seq <= after and snapshot.exact]
        before, self._sent = self._sent, {key_text(e): e for e in as_shown(older + latest, status)}
        return {
            "after": after,
            "keys": [key_text(entry) for entry in latest],
            "open": [key_text(entry) for entry in snapshot.unsettled],
            "entries": [entry_data(e) for key, e in self._sent.items() if before.get(key) != e],
        }


def _panes(snapshot: ViewSnapshot, status: str) -> dict[str, Json]:
    checks = doubted_first(snapshot.checks) if snapshot.exact else []
    verdicts = [
        "ok" if c.passed and c.current else "warning" if c.passed else "failed" for c in checks
    ]
    changed = [change.after and change.after.digest for change in snapshot.changes]
    return {
        "steps": [
            to_data(row)
            | {"label": one_line(row.label, 200), "note": one_line(row.note, 300)}
            | {"status": "idle" if idle else step_status(row.status, status)}
            for row in snapshot.outline
            for idle in [status == row.status == "running" and snapshot.idle]
        ],
        "tasks": [{"text": one_line(t.text, 300), "status": t.status} for t in snapshot.tasks],
        "checks": list(zip(verdicts, check_lines(checks, 3), strict=False)),
        "unmet": [] if status in LIVE else unmet_lines(snapshot.unmet, UNMET),
        "changes": str(hash((*changed, snapshot.file_notes))),
    }
