"""Reads chosen events of a long log, and leaves it to the database to pass over the others.

Each is checked against the hash of the event before it. A missing one goes unnoticed.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from json.encoder import encode_basestring_ascii as quoted
from typing import TypeAlias

from eventsourcing.persistence import StoredEvent

from playbill_events.amending import chained_digest
from playbill_events.base import Event, Record
from playbill_events.chain import GENESIS, Entry, check_link
from playbill_events.codec import decode
from playbill_events.errors import UNREADABLE, Damaged
from playbill_events.store.base import ORPHANED, PAGE, Store
from playbill_events.store.rows import RunInfo, from_stored

Abridge: TypeAlias = Callable[[Entry], Entry]

_SELECT = (
    "SELECT originator_id, originator_version, topic, state,"
    " (SELECT substr(state, 1, 32) FROM events earlier WHERE originator_id = events.originator_id"
    " AND originator_version = events.originator_version - 1)"
    " FROM events WHERE originator_id = ? AND originator_version > ? AND originator_version <= ?"
)


class Picker:
    """Picks from one run's history, a fork's inherited events included. Raises Damaged."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info

    def at(self, seqs: Sequence[int]) -> Iterator[Record]:
        """The events with these ascending numbers."""
        for start in range(0, len(seqs), PAGE):
            page = seqs[start : start + PAGE]
            clause = f"originator_version IN ({','.join('?' * len(page))})"
            yield from self._where(clause, page, page[0] - 1, page[-1], False, None)

    def of(
        self,
        types: Collection[type[Event]],
        after: int,
        upto: int,
        actor: str | None = None,
        *,
        backwards: bool = False,
        abridge: Abridge | None = None,
    ) -> Iterator[Record]:
        """The events of these types in a stretch of the log: one actor's, or else everyone's.

        `abridge` may take out of a checked entry what is not worth loading.
        """
        clause = f"topic IN ({','.join('?' * len(types))})"
        values: list[object] = [each.TYPE for each in types]
        if actor is not None:
            # This may also match a payload, so the actor is looked at again below.
            finding = "instr(state, ?)" if self._store.is_local else "position(? in state)"
            clause += f" AND {finding} > 0"
            values.append(f'",{quoted(actor)}'.encode())
        for record in self._where(clause, values, after, upto, backwards, abridge):
            if actor in (None, record.actor):
                yield record

    def _where(
        self,
        clause: str,
        values: Sequence[object],
        after: int,
        upto: int,
        backwards: bool,
        abridge: Abridge | None,
    ) -> Iterator[Record]:
        # Whoever reads backwards mostly wants one event, and a page is not sent until it is full.
        order, size = ("DESC", 1) if backwards else ("ASC", PAGE)
        runs = list(self._store.lineage(self._info, upto))
        if runs[-1][0].parent_uid:
            raise Damaged(1, ORPHANED, self._info.id)
        for run, last in runs if backwards else reversed(runs):
            low, high = max(after, run.parent_seq), last
            while low < high:
                statement = f"{_SELECT} AND {clause} ORDER BY 2 {order} LIMIT {size}"
                rows = self._store.query(statement, run.uid, low, high, *values)
                for *stored, previous in rows:
                    yield self._checked(StoredEvent(*stored), previous, abridge)
                if len(rows) < size:
                    break
                low, high = (low, rows[-1][1] - 1) if backwards else (rows[-1][1], high)
                size = min(size * 8, PAGE)

    def _checked(
        self, stored: StoredEvent, previous: bytes | None, abridge: Abridge | None
    ) -> Record:
        seq, info = stored.originator_version, self._info
        if previous is None and seq > 1:
            # A fork's first event follows one of its parent's.
            [earlier] = self._store.records(info, seq - 2, seq - 1)
            previous = bytes.fromhex(earlier.hash)
        try:
            entry = from_stored(stored)
            check_link(previous.hex() if previous else GENESIS, seq, entry, chained_digest(entry))
            return decode(info.id, abridge(entry) if abridge else entry, self._store.blob)
        except Damaged as damage:
            raise Damaged(seq, damage.problem, info.id) from None
        except UNREADABLE:
            raise Damaged(seq, "it cannot be read", info.id) from None
