"""Reads one run on a thread of its own, so that neither the store nor a fold delays a key."""

import sys
import threading
import time
from collections.abc import Callable
from datetime import datetime

from playbill_events.classes import frozen
from playbill_events.errors import Damaged, PlaybillError, StoreError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.timeline import Timeline
from playbill_projections.entries import Entry
from playbill_projections.view_snapshot import ViewSnapshot

FRAME = 0.08
"""Seconds between two views of a run that is moving."""
POLL = 0.2
LONGEST_PAUSE = 2.0
"""Playing skips the rest of a longer gap between two events."""


@frozen
class View:
    """What the panes draw: a snapshot of the run, and where it lies in the log."""

    snapshot: ViewSnapshot
    head: int
    held: bool
    """Whether a live process writes the run."""
    live: bool
    """Whether the snapshot is the latest, and stays so."""
    indexed: int
    playing: bool

    @property
    def status(self) -> str:
        crashed = self.live and self.snapshot.status == "running" and not self.held
        return "crashed" if crashed else self.snapshot.status


@frozen
class Earlier:
    """The entries just before `first`; none if that is where the transcript begins."""

    first: Entry
    entries: tuple[Entry, ...]


class Follower:
    """Tells `show` what to draw whenever that changes. Its methods return at once."""

    def __init__(
        self, store: Store, info: RunInfo, show: Callable[[View | Earlier | PlaybillError], object]
    ) -> None:
        self._store, self._info, self._show = store, info, show
        self._wake = threading.Event()
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._follow, name="follower", daemon=True)
        self._closed = False
        self._position: int | None = None
        self._speed = 0.0
        self._due = 0.0
        self._hops = 0
        self._sound = sys.maxsize
        """The last event before any damage that has been found."""
        self._first: Entry | None = None

    @property
    def position(self) -> int | None:
        """The event that was asked for last; None for the live end."""
        return self._position

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self._thread.join(5)

    def poke(self) -> None:
        """Look at the store now: it has something new."""
        self._wake.set()

    def seek(self, seq: int | None) -> None:
        with self._lock:
            self._position, self._speed = seq, 0.0
        self._wake.set()

    def hop(self, entries: int) -> None:
        """Move to where the next entry of the transcript begins, or the one before."""
        with self._lock:
            self._hops += entries
        self._wake.set()

    def play(self, speed: float) -> None:
        """Move on by the log's own clock, times `speed`. 0 pauses."""
        with self._lock:
            self._speed, self._due = speed, time.monotonic()
        self._wake.set()

    def read_before(self, first: Entry) -> None:
        self._first = first
        self._wake.set()

    def _follow(self) -> None:
        timeline, shown, failed = None, None, ""
        while not self._closed:
            self._wake.clear()
            try:
                timeline = timeline or Timeline(self._store, self._info)
                view = self._look(timeline, shown)
                if view != shown:
                    opening, shown = shown is None, view
                    self._show(view)
                    if opening and timeline.indexed < view.head:
                        # Indexing would fight the first paint for the interpreter.
                        self._wake.wait(POLL)
                    if view.playing or (view.live and view.held):
                        time.sleep(FRAME)
                if first := self._first:
                    self._first = None
                    self._show(Earlier(first, timeline.before(first)))
                if timeline.indexed < view.head:
                    timeline.index_for(POLL, view.head, self._wake.is_set)
                elif not view.playing:
                    self._wake.wait(POLL)
                else:
                    self._wake.wait(FRAME)
            except Exception as error:
                # Whatever is wrong with one log, the dashboard stays up: it may host other runs.
                unknown = f"Run {self._info.id} cannot be shown: {error!r}"
                told = str(error) if isinstance(error, PlaybillError) else unknown
                if told != failed:
                    self._show(PlaybillError(failed := told))
                timeline = None
                if isinstance(error, Damaged) and error.seq and 1 < error.seq <= self._sound:
                    self._sound = error.seq - 1
                else:
                    self._wake.wait(1)
        if timeline:
            timeline.save()

    def _look(self, timeline: Timeline, shown: View | None) -> View:
        # In this order, a writer that ends between the two reads is not taken for a crash.
        held = self._store.is_held(self._info.uid)
        head = min(self._store.head(self._info.uid), self._sound)
        if not head:
            raise StoreError(f"Run {self._info.id} is no longer in the store.")
        if self._speed and shown:
            self._play_on(shown.snapshot, head)
        with self._lock:
            hops, self._hops, position = self._hops, 0, self._position
        if hops and position:
            position = self._position = timeline.hop(position, hops, head)
        seq = head if position is None else max(1, min(position, head))
        if shown and shown.snapshot.seq == seq and (shown.snapshot.exact or timeline.indexed < seq):
            snapshot = shown.snapshot
        else:
            snapshot = timeline.at(seq)
        if not held and snapshot.status == "running" and position is None:
            held = self._store.is_held(self._info.uid)
        return View(snapshot, head, held, position is None, timeline.indexed, self._speed > 0)

    def _play_on(self, snapshot: ViewSnapshot, head: int) -> None:
        with self._lock:
            if not self._speed or self._position != snapshot.seq:
                return
            seq, clock = snapshot.seq, datetime.fromisoformat(snapshot.record.time)
            now = time.monotonic()
            for entry in self._store.entries(self._info, seq, min(seq + 1000, head)):
                then = datetime.fromisoformat(entry.time)
                gap = min(max((then - clock).total_seconds(), 0.0), LONGEST_PAUSE) / self._speed
                if self._due + gap > now:
                    break
                seq, clock, self._due = entry.seq, then, self._due + gap
            self._position = seq
            if seq >= head:
                self._speed = 0.0
