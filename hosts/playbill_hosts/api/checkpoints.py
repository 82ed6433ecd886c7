"""Makes and finds the checkpoints from which a screen can start anywhere in a long run."""

import json
from collections.abc import Iterable
from contextlib import suppress

from playbill_events.base import Record
from playbill_events.codec import from_data, to_data
from playbill_events.errors import UNREADABLE, PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.checkpoints import StoredCheckpoints
from playbill_events.store.picking import Picker
from playbill_events.store.rows import RunInfo
from playbill_projections.view_fold import Checkpoint, ViewFold

STRIDE = 400
"""A checkpoint is at a multiple of so many events, or where an indexer finished."""
VERSION = 10
"""Raise it when any part of `ViewFold` changes, so that old checkpoints are ignored."""
BYTES_AN_EVENT = 100
"""An indexer leaves more events between large checkpoints, so that its cost for each stays flat."""


class Checkpoints:
    """Blocks, and belongs to one thread. Any checkpoint may be deleted at any time."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._stored = StoredCheckpoints(store, info, f"scene/{VERSION}")
        self._picker = Picker(store, info)
        self.unsaved: dict[int, bytes] = {}

    def last(self, upto: int) -> int:
        """The event of the last checkpoint up to this one, or 0."""
        return max((seq for seq in (*self._stored.owners, *self.unsaved) if seq <= upto), default=0)

    def restore(self, upto: int) -> ViewFold:
        """The fold at the last checkpoint up to this event that can be read, or else a new one."""
        while seq := self.last(upto):
            with suppress(PlaybillError, *UNREADABLE):
                data = json.loads(self.unsaved.get(seq) or self._stored.get(seq) or b"")
                view_fold = ViewFold.restore(from_data(data, Checkpoint), self._picker.at)
                if view_fold.seq == seq:
                    return view_fold
            self._stored.owners.pop(seq, None)
            self.unsaved.pop(seq, None)
        return ViewFold()

    def add(self, view_fold: ViewFold) -> int:
        """Make one of the fold as it is now, and return its size."""
        data = to_data(view_fold.checkpoint())
        state = json.dumps(data, separators=(",", ":"), default=sorted).encode()
        self.unsaved[view_fold.seq] = state
        return len(state)

    def save(self) -> None:
        """Store the new ones. If the store takes none, they stay in memory."""
        with suppress(PlaybillError):
            if self.unsaved and self._stored.put(self.unsaved):
                self.unsaved = {}


class Indexer:
    """Leaves checkpoints for screens to come. It goes on from the last that a run has."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._checkpoints = Checkpoints(store, info)
        self._fold, self._due = self._checkpoints.restore(info.head), 0

    @property
    def seq(self) -> int:
        return self._fold.seq

    def take(self, records: Iterable[Record]) -> None:
        """Fold the events that follow `seq`."""
        for record in records:
            self._fold.evolve(record)
            if record.seq % STRIDE == 0 and record.seq >= self._due:
                self._due = record.seq + self._checkpoints.add(self._fold) // BYTES_AN_EVENT
                self._checkpoints.save()

    def finish(self) -> None:
        """A screen opens at the end, which the wide gaps would leave far from a checkpoint."""
        if self.seq - self._checkpoints.last(self.seq) >= STRIDE:
            self._checkpoints.add(self._fold)
            self._checkpoints.save()
