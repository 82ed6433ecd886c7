"""Brings an index up to date with the logs. It blocks, and may be interrupted at any point."""

from collections.abc import Callable, Iterator
from typing import Generic, TypeAlias

from attrs import evolve

from playbill_events.errors import Damaged, UsageError
from playbill_events.indexes.base import Addition, Index, Place, Row

Progress: TypeAlias = Callable[[int, int], None]
"""Is told how many events have been read, and of how many."""

Reader: TypeAlias = Callable[[Place], Iterator[tuple[int, list[Row], int]]]
"""For each event after a place: its `seq`, its rows, and about how many bytes those take."""

_BATCH_BYTES = 256 * 1024
"""A run that wants to commit to SQLite waits for no more than this."""
_EVENT_BYTES = 50
"""What an event counts for by itself, so that progress is saved even where there are no rows."""


def catch_up(index: Index[Row], read: Reader[Row], progress: Progress | None) -> list[str]:
    """Returns a sentence for each run that could not be read to its end."""
    behind, notes = index.behind(), []
    batch = _Batch(index, sum(place.info.head - place.seq for place in behind), progress)
    for place in behind:
        upto, rows = place.seq, list[Row]()
        try:
            for upto, more, size in read(place):
                rows += more
                batch.size += size + _EVENT_BYTES
                if batch.size > _BATCH_BYTES:
                    batch.take(place, upto, rows)
                    batch.write()
                    place, rows = evolve(place, seq=upto), []
        except (Damaged, UsageError) as error:
            if index.store.run(place.info.uid):
                notes.append(f"Run {place.info.id} was read only up to event {upto}. {error}")
        batch.take(place, upto, rows)
    batch.write()
    if batch.done > 10_000:
        index.settle()
    return notes


class _Batch(Generic[Row]):
    """Gathers the rows of several runs for one transaction."""

    def __init__(self, index: Index[Row], total: int, progress: Progress | None) -> None:
        self._index, self._total, self._progress = index, total, progress
        self._additions: list[Addition[Row]] = []
        self.size = self.done = 0

    def take(self, place: Place, upto: int, rows: list[Row]) -> None:
        if upto > place.seq:
            self._additions.append(Addition(place, upto, rows))
            self.done += upto - place.seq

    def write(self) -> None:
        if self._additions:
            self._index.add(self._additions)
            self._additions, self.size = [], 0
            if self._progress:
                self._progress(self.done, self._total)
