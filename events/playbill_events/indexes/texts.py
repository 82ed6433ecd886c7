"""The index of what events say. Either database finds a piece of text by its trigrams."""

import time
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import TypeAlias

from playbill_events.errors import StoreError, UsageError
from playbill_events.indexes.base import Index
from playbill_events.store.base import Sql, Store

Text: TypeAlias = tuple[int, str]
"""An event's `seq`, and its text in the form in which it is compared."""

_SEQ_BITS = 32
"""A row's id is its run's number and then its `seq`, so a run is one range of ids."""
_TRIGRAMS = 24
"""So many narrow a search enough, however long its text is."""
_MERGED_PAGES = 200
"""A run that wants to commit waits for no more than this."""


def _ids_of(number: int) -> tuple[int, int]:
    return number << _SEQ_BITS, ((number + 1) << _SEQ_BITS) - 1


class Texts(Index[Text]):
    """One row for each event that has words."""

    TABLE = "index_texts"

    @staticmethod
    def of(store: Store) -> "Texts":
        return _SqliteTexts(store) if store.is_local else _PostgresTexts(store)

    @abstractmethod
    def _selection(self, text: str) -> tuple[str, str, Sequence[str]]:
        """The FROM and WHERE of the rows that hold the text; their id's name; and the values."""

    def holding(self, text: str, among: Collection[str] | None) -> Iterator[tuple[str, int]]:
        """The uid and `seq` of each event with this text, from the last run and event backwards."""
        selection, id, values = self._selection(text)
        if among is not None:
            known = self.store.query("SELECT uid, number FROM indexed WHERE name = ?", self.TABLE)
            numbers = ",".join(str(number) for uid, number in known if uid in among)
            selection += f" AND {id} >> {_SEQ_BITS} IN ({numbers or 0})"
        below, page = 2**63 - 1, 1000
        while True:
            rows = self.store.query(
                f"SELECT id, (SELECT uid FROM indexed WHERE number = id >> {_SEQ_BITS})"
                f" FROM {selection} AND {id} < {below} ORDER BY {id} DESC LIMIT {page}",
                *values,
            )
            yield from ((uid, found % 2**_SEQ_BITS) for found, uid in rows if uid)
            if len(rows) < page:
                return
            below, page = rows[-1][0], page * 8

    def _delete(self, sql: Sql, number: int) -> None:
        sql("DELETE FROM index_texts WHERE id BETWEEN ? AND ?", *_ids_of(number))


class _SqliteTexts(Texts):
    def _schema(self) -> Sequence[str]:
        return (
            "CREATE TABLE index_texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL)",
            "CREATE VIRTUAL TABLE index_trigrams USING fts5 (text, content = index_texts,"
            " content_rowid = id, tokenize = 'trigram case_sensitive 1', detail = none,"
            " columnsize = 0)",
        )

    def _insert(self, sql: Sql, rows: Sequence[tuple[int, Text]]) -> None:
        for table in ("index_texts", "index_trigrams"):
            statement = f"INSERT INTO {table} (rowid, text) VALUES (?,?)"
            for number, (seq, text) in rows:
                sql(statement, number << _SEQ_BITS | seq, text)

    def _delete(self, sql: Sql, number: int) -> None:
        sql(
            "INSERT INTO index_trigrams (index_trigrams, rowid, text)"
            " SELECT 'delete', id, text FROM index_texts WHERE id BETWEEN ? AND ?",
            *_ids_of(number),
        )
        super()._delete(sql, number)

    def _purge(self) -> None:
        """A deleted row's trigrams stay in the shadow tables until all segments are merged."""

        def merge(sql: Sql) -> bool:
            [(before,)] = sql("SELECT total_changes()")
            command = "INSERT INTO index_trigrams (index_trigrams, rank) VALUES ('merge', ?)"
            sql(command, -_MERGED_PAGES)
            return bool(sql("SELECT total_changes()")[0][0] - before > 1)

        while self.store.change(merge):
            time.sleep(0.012)  # Long enough for a run that waits to try again.

    def _selection(self, text: str) -> tuple[str, str, Sequence[str]]:
        trigrams = list(dict.fromkeys(text[at : at + 3] for at in range(len(text) - 2)))
        if not trigrams:
            return "index_texts WHERE instr(text, ?)", "id", [text]
        some = trigrams[:: -(-len(trigrams) // _TRIGRAMS)]
        quoted = " ".join('"{}"'.format(each.replace('"', '""')) for each in some)
        selection = (
            "index_trigrams CROSS JOIN index_texts ON id = index_trigrams.rowid"
            " WHERE index_trigrams MATCH ? AND instr(index_texts.text, ?)"
        )
        return selection, "index_trigrams.rowid", [quoted, text]


class _PostgresTexts(Texts):
    def _schema(self) -> Sequence[str]:
        statements = ["CREATE TABLE index_texts (id BIGINT PRIMARY KEY, text TEXT NOT NULL)"]
        with suppress(StoreError):  # Another process may be doing the same.
            self.store.change(lambda sql: sql("CREATE EXTENSION IF NOT EXISTS pg_trgm"))
        where = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = ?"
        if not (found := self.store.query(where, "pg_trgm")):
            raise UsageError(
                f"Searching needs the extension pg_trgm, which cannot be created in "
                f"{self.store.name}. Have its administrator run `CREATE EXTENSION pg_trgm` there."
            )
        trigrams = f"CREATE INDEX ON index_texts USING gin (text {found[0][0]}.gin_trgm_ops)"
        return [*statements, trigrams]

    def _insert(self, sql: Sql, rows: Sequence[tuple[int, Text]]) -> None:
        sql(
            "INSERT INTO index_texts SELECT * FROM unnest(?::bigint[], ?::text[])",
            [number << _SEQ_BITS | seq for number, (seq, _) in rows],
            [text for _, (_, text) in rows],
        )

    def _selection(self, text: str) -> tuple[str, str, Sequence[str]]:
        literal = text.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_")
        return "index_texts WHERE text LIKE ?", "id", [f"%{literal}%"]
