"""What every index does: it knows how far it has read each run, and can drop all of a run.

Each run has a number in each index. A number is never used twice, so rows that were made from a
log before it was dropped, or erased from, can no longer be added.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, Generic, TypeVar

from playbill_events.classes import frozen
from playbill_events.store.base import Sql, Store
from playbill_events.store.rows import RunInfo

Row = TypeVar("Row")

# `salvage` knows a row by the types of its columns, so no table here may look like the log's.
_PLACES = (
    "CREATE TABLE indexed (number {serial}, name TEXT NOT NULL, uid TEXT NOT NULL,"
    " seq BIGINT NOT NULL, UNIQUE (name, uid))"
)
_BEHIND = (
    "SELECT runs.uid, number, seq FROM runs"
    " LEFT JOIN indexed ON name = ? AND indexed.uid = runs.uid WHERE seq IS NULL OR seq < head"
)


@frozen
class Place:
    """An index has the events of a run up to `seq`. A fork's first are there under its parent."""

    info: RunInfo
    number: int
    seq: int


@frozen
class Addition(Generic[Row]):
    """The rows for a run's events from a place up to `upto`."""

    place: Place
    upto: int
    rows: Sequence[Row]


class Index(ABC, Generic[Row]):
    """A projection of every log. It is made when first asked for."""

    TABLE: ClassVar[str]

    def __init__(self, store: Store) -> None:
        self.store = store

    @abstractmethod
    def _schema(self) -> Sequence[str]: ...

    @abstractmethod
    def _insert(self, sql: Sql, rows: Sequence[tuple[int, Row]]) -> None:
        """Each row comes with the number of its run."""

    @abstractmethod
    def _delete(self, sql: Sql, number: int) -> None: ...

    def settle(self) -> None:
        """Call after adding many rows: PostgreSQL plans badly until it has figures for them."""
        if not self.store.is_local:
            self.store.query(f"ANALYZE {self.TABLE}")

    def _purge(self) -> None:
        """Remove whatever deleted rows have left behind."""

    def behind(self) -> list[Place]:
        """The runs that have events which the index lacks, oldest first."""
        store = self.store
        serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        serial = "INTEGER PRIMARY KEY AUTOINCREMENT" if store.is_local else serial
        store.install("indexed", lambda: [_PLACES.format(serial=serial)])
        store.install(self.TABLE, self._schema)
        found = store.query(_BEHIND, self.TABLE)
        if any(number is None for _, number, _ in found):
            store.change(
                lambda sql: sql(
                    "INSERT INTO indexed (name, uid, seq) SELECT ?, uid, parent_seq FROM runs"
                    " WHERE uid NOT IN (SELECT uid FROM indexed WHERE name = ?)"
                    " ORDER BY created ON CONFLICT DO NOTHING",
                    *(self.TABLE, self.TABLE),
                )
            )
            found = store.query(_BEHIND, self.TABLE)
        places = {uid: (number, seq) for uid, number, seq in found if number is not None}
        behind = [Place(info, *places[info.uid]) for info in store.runs_among([*places])]
        return sorted(behind, key=lambda place: place.number)

    def add(self, additions: Sequence[Addition[Row]]) -> None:
        """In one transaction. What another process has added or dropped meanwhile is left out."""

        def write(sql: Sql) -> None:
            claim = "UPDATE indexed SET seq = ? WHERE number = ? AND seq = ? RETURNING 1"
            ours = [a for a in additions if sql(claim, a.upto, a.place.number, a.place.seq)]
            self._insert(sql, [(each.place.number, row) for each in ours for row in each.rows])

        self.store.change(write)

    def drop(self, uids: Collection[str]) -> None:
        """Drop these runs, and any that the store no longer has."""
        if not self.store.has_table(self.TABLE):
            return
        known = "SELECT number, uid, uid IN (SELECT uid FROM runs) FROM indexed WHERE name = ?"
        for number, uid, exists in self.store.query(known, self.TABLE):
            if uid in uids or not exists:
                self._drop(number)
        self._purge()

    def _drop(self, number: int) -> None:
        def write(sql: Sql) -> None:
            sql("DELETE FROM indexed WHERE number = ?", number)
            self._delete(sql, number)

        self.store.change(write)
