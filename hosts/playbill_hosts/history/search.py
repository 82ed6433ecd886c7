"""Finds the events that hold a text."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from operator import itemgetter

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UNREADABLE, StoreError, UsageError
from playbill_events.indexes.base import Place
from playbill_events.indexes.texts import Text, Texts
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.history.catching_up import Progress, catch_up
from playbill_projections.searchable import excerpt, kind_of, tidied, words_of

RUNS, EACH = 20, 5
"""How many runs a person is shown at first, and how many hits of each."""


@frozen
class Hit:
    """An event that holds the text."""

    run: str
    seq: int
    time: str
    actor: str
    type: str
    kind: str
    text: str
    """The words around it, on one line and safe for a terminal."""


@frozen
class RunHits:
    """A run's first hits, and how many `more` it has."""

    info: RunInfo
    hits: list[Hit]
    more: int

    @property
    def title(self) -> str:
        summary: Json = self.info.summary
        return str(summary.get("title") or summary.get("program") or "")


@frozen
class Found:
    """The runs with hits, newest first."""

    runs: list[RunHits]
    more: bool
    """Whether older runs have hits too."""
    notes: list[str]


def search(
    store: Store,
    text: str,
    *,
    among: Collection[str] | None = None,
    runs: int | None = RUNS,
    each: int | None = EACH,
    progress: Progress | None = None,
) -> Found:
    """Look in the runs whose uids are `among`, or in all. Case and blanks do not count."""
    if not (wanted := tidied(text).casefold()):
        raise UsageError("There is nothing to search for. Give some text.")
    index, found, more = Texts.of(store), list[RunHits](), False
    notes = catch_up(index, partial(_read, store), progress)
    for uid, places in groupby(index.holding(wanted, among), itemgetter(0)):
        # An older release prunes a run and leaves its rows.
        if (info := store.run(uid)) is None:
            continue
        if more := len(found) == runs:
            break
        seqs = sorted(seq for _, seq in places)
        if hits := [hit for seq in seqs[:each] if (hit := _hit(store, info, seq, wanted))]:
            found.append(RunHits(info, hits, len(seqs) - len(seqs[:each])))
    return Found(sorted(found, key=lambda run: run.info.created, reverse=True), more, notes)


def _read(store: Store, place: Place) -> Iterator[tuple[int, list[Text], int]]:
    for record in store.records(place.info, place.seq, place.info.head):
        words = words_of(record.event, store.blob).casefold()
        yield record.seq, [(record.seq, words)] if words else [], len(words)


def _hit(store: Store, info: RunInfo, seq: int, wanted: str) -> Hit | None:
    """What is shown comes from the log, and never from the index."""
    with suppress(StoreError, *UNREADABLE):
        for record in store.records(info, seq - 1, seq):
            event = record.event
            if text := excerpt(words_of(event, store.blob), wanted):
                where = record.time, record.actor, event.TYPE
                return Hit(info.id, seq, *where, kind_of(event), text)
    return None
