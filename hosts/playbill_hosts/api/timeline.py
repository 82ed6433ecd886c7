"""Gives a run at any of its events, quickly, from checkpoints that the store keeps."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from attrs import evolve

from playbill_events.base import Record
from playbill_events.codec import decode, from_data, to_data
from playbill_events.errors import StoreError
from playbill_events.messages import Usage
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.entries import Entry, key_of
from playbill_projections.transcript import Transcript
from playbill_projections.view_fold import Checkpoint, ViewFold
from playbill_projections.view_snapshot import ViewSnapshot

STRIDE = 400
"""Events between two checkpoints."""
PAGE = 10
"""Checkpoints in one snapshot of the store, which saves a commit for each."""
REACH = 5 * STRIDE
"""Further than this from a checkpoint, a snapshot is a sketch until the index gets there."""
VERSION = 6
"""Raise it when any part of `ViewFold` changes, so that old checkpoints are ignored."""


class Timeline:
    """Blocks, and belongs to one thread. Any of its snapshots may be deleted at any time."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info
        self._front = ViewFold()
        """The furthest fold: it makes the checkpoints, and then follows the live run."""
        self._cursor = ViewFold()
        self._unsaved: dict[int, list[bytes]] = {}
        self._page: tuple[int, list[bytes]] = (-1, [])
        page = info.head // STRIDE // PAGE
        while not (lines := self._lines(page)) and page:
            page -= 1
        self._front = self._restore(page * PAGE + len(lines)) or ViewFold()

    @property
    def indexed(self) -> int:
        return self._front.seq

    def index(self, head: int) -> None:
        """Fold on towards `head`, by one stride at most."""
        number = self._front.seq // STRIDE + 1
        self._advance(self._front, min(head, number * STRIDE))
        if self._front.seq == number * STRIDE:
            page, place = divmod(number - 1, PAGE)
            data = to_data(self._front.checkpoint())
            line = json.dumps(data, separators=(",", ":"), default=sorted).encode()
            self._unsaved[page] = [*self._lines(page)[:place], line]
            if place == PAGE - 1:
                self.save()

    def save(self) -> None:
        """Store new checkpoints. If the store takes none, they stay in memory."""
        with suppress(StoreError):
            for page, lines in list(self._unsaved.items()):
                self._store.set_snapshot(self._info.uid, _key(page), b"\n".join(lines))
                self._page = page, self._unsaved.pop(page)

    def at(self, seq: int) -> ViewSnapshot:
        """The run just after this event."""
        if seq > self._front.seq + REACH:
            return self._sketch(seq)
        while self._front.seq < seq:
            self.index(seq)
        if seq == self._front.seq:
            return self._front.snapshot()
        if not seq - seq % STRIDE <= self._cursor.seq <= seq:
            restored = self._restore(seq // STRIDE)
            if restored is None:
                self._front = ViewFold()
                return self.at(seq)
            self._cursor = restored
        self._advance(self._cursor, seq)
        return self._cursor.snapshot()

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
        number, transcript = after // STRIDE, Transcript()
        saved = self._checkpoint(number)
        earlier = self._fetch(saved.sources) if saved else ()
        since = self._store.records(self._info, saved.run.seq if saved else 0, upto)
        for record in chain(earlier, since):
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

    def _advance(self, view_fold: ViewFold, seq: int) -> None:
        if view_fold.seq < seq:
            for record in self._store.records(self._info, view_fold.seq, seq):
                view_fold.evolve(record)
        if view_fold.seq < seq:
            raise StoreError(
                f"Event {view_fold.seq + 1} of run {self._info.id} is not in the store."
            )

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

    def _lines(self, page: int) -> list[bytes]:
        if page in self._unsaved:
            return self._unsaved[page]
        if self._page[0] != page:
            content = None
            with suppress(StoreError):
                content = self._store.snapshot(self._info.uid, _key(page))
            self._page = page, content.split(b"\n") if content else []
        return self._page[1]

    def _restore(self, number: int) -> ViewFold | None:
        """The fold at checkpoint `number`; None if that is missing or unreadable."""
        if number == 0:
            return ViewFold()
        with suppress(ValueError, LookupError, TypeError):
            if saved := self._checkpoint(number):
                return ViewFold.restore(saved, self._fetch)
        return None

    def _checkpoint(self, number: int) -> Checkpoint | None:
        page, place = divmod(number - 1, PAGE)
        with suppress(ValueError, LookupError, TypeError):
            saved: Checkpoint = from_data(json.loads(self._lines(page)[place]), Checkpoint)
            return saved if saved.run.seq == number * STRIDE else None
        return None

    def _fetch(self, seqs: list[int]) -> Iterator[Record]:
        wanted, start = set(seqs), 0
        for place, seq in enumerate(seqs):
            if place + 1 == len(seqs) or seqs[place + 1] - seq > 16:
                for entry in self._store.entries(self._info, seqs[start] - 1, seq):
                    if entry.seq in wanted:
                        yield decode(self._info.id, entry, self._store.blob)
                start = place + 1


def _key(page: int) -> str:
    return f"scene/{VERSION}/{page}"
