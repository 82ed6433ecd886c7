"""Gives a run at any of its events, quickly, from checkpoints that the store keeps."""

import time
from collections.abc import Callable
from itertools import chain

from attrs import evolve

from playbill_events.codec import from_data
from playbill_events.errors import StoreError
from playbill_events.messages import Usage
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.checkpoints import STRIDE, Checkpoints
from playbill_projections.entries import Entry, key_of
from playbill_projections.transcript import Transcript
from playbill_projections.view_fold import ViewFold
from playbill_projections.view_snapshot import ViewSnapshot

REACH = 6 * STRIDE
"""Further than this past the last checkpoint, a snapshot is a sketch until the index gets there."""
UNSAVED = 10
"""So many new checkpoints share a commit."""


class Timeline:
    """Blocks, and belongs to one thread. It adds the checkpoints that it finds missing."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info
        self._checkpoints = Checkpoints(store, info)
        self._front = self._checkpoints.restore(info.head)
        """The furthest fold, which follows a live run."""
        self._cursor = ViewFold()

    @property
    def indexed(self) -> int:
        return self._front.seq

    def index(self, head: int) -> None:
        """Fold on towards `head`, by one stride at most."""
        self._advance(self._front, min(head, (self._front.seq // STRIDE + 1) * STRIDE))

    def index_for(
        self, seconds: float, head: int, stop: Callable[[], bool] = lambda: False
    ) -> None:
        """Fold on towards `head` for about so long, unless `stop` says otherwise."""
        deadline = time.monotonic() + seconds
        while self.indexed < head and time.monotonic() < deadline and not stop():
            self.index(head)

    def save(self) -> None:
        self._checkpoints.save()

    def at(self, seq: int) -> ViewSnapshot:
        """The run just after this event."""
        if seq > self._front.seq + REACH:
            return self._sketch(seq)
        if seq >= self._front.seq:
            return self._advance(self._front, seq).snapshot()
        if not self._checkpoints.last(seq) <= self._cursor.seq <= seq:
            self._cursor = self._checkpoints.restore(seq)
        return self._advance(self._cursor, seq).snapshot()

    def before(self, first: Entry) -> tuple[Entry, ...]:
        """Some of the entries that come just before this one."""
        # A little later their calls have ended, which is how a reader expects to find them.
        for seq in (min(first.seq + 40, self._store.head(self._info.uid)), first.seq):
            entries = self.at(seq).entries
            keys = [key_of(entry) for entry in entries]
            if key_of(first) in keys[1:]:
                return entries[: keys.index(key_of(first))]
        return self.at(first.seq - 1).entries if first.seq > 1 else ()

    def between(self, after: int, upto: int, head: int) -> list[Entry]:
        """The entries that began in this stretch of the log, as they stand at `head`."""
        while self._front.seq < after:
            self.index(head)
        saved = self._checkpoints.restore(after)
        transcript = saved.endless_transcript()
        for record in self._store.records(self._info, saved.seq, upto):
            transcript.evolve(record)
        return transcript.conclude(after, self._store.records(self._info, upto, head))

    def hop(self, seq: int, entries: int, head: int) -> int:
        """The event that begins the entry so many entries after `seq`, or before it."""
        if entries < 0:
            starts = sorted({entry.seq for entry in self.at(seq).entries if entry.seq < seq})
            return starts[max(len(starts) + entries, 0)] if starts else 1
        ahead, upto = Transcript(), min(seq + REACH, head)
        # A reply that is under way must not be taken for a new one.
        for record in self._store.records(self._info, max(seq - STRIDE, 0), upto):
            ahead.evolve(record)
            if record.seq > seq and any(entry.seq == record.seq for entry in ahead.recent(1)):
                entries -= 1
                if not entries:
                    return record.seq
        return upto

    def _advance(self, view_fold: ViewFold, seq: int) -> ViewFold:
        checkpoints = self._checkpoints
        if view_fold.seq < seq:
            for record in self._store.records(self._info, view_fold.seq, seq):
                view_fold.evolve(record)
                if record.seq % STRIDE == 0 and checkpoints.last(record.seq) < record.seq:
                    checkpoints.add(view_fold)
                    if len(checkpoints.unsaved) % UNSAVED == 0:
                        checkpoints.save()
        if view_fold.seq < seq:
            raise StoreError(
                f"Event {view_fold.seq + 1} of run {self._info.id} is not in the store."
            )
        return view_fold

    def _sketch(self, seq: int) -> ViewSnapshot:
        view_fold, info = ViewFold(), self._store.run(self._info.uid) or self._info
        opening = self._store.records(info, 0, 20)
        for record in chain(opening, self._store.records(info, seq - STRIDE, seq)):
            view_fold.evolve(record)
        spent = from_data(info.summary.get("usage", {}) if seq == info.head else {}, Usage)
        return evolve(
            view_fold.snapshot(exact=False),
            usage=spent,
            outline=(),
            only_step=None,
            changes=(),
            samples=(),
        )
