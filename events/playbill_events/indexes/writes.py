"""The index of what runs did to files, by path."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from playbill_events.indexes.base import Index
from playbill_events.store.base import Sql


class WriteRow(NamedTuple):
    """`fact` is JSON. One that is about a whole run has no path and no folder."""

    path: str
    folder: str
    time: float
    fact: str


class Writes(Index[WriteRow]):
    """Facts come back oldest first, each with the number of its run."""

    TABLE = "index_writes"

    def _schema(self) -> Sequence[str]:
        return (
            "CREATE TABLE index_writes (number BIGINT NOT NULL, path TEXT NOT NULL,"
            " folder TEXT NOT NULL, time DOUBLE PRECISION NOT NULL, fact TEXT NOT NULL)",
            "CREATE INDEX index_writes_run ON index_writes (number)",
            "CREATE INDEX index_writes_path ON index_writes (path, time)",
            "CREATE INDEX index_writes_folder ON index_writes (folder, time)",
        )

    def _insert(self, sql: Sql, rows: Sequence[tuple[int, WriteRow]]) -> None:
        for start in range(0, len(rows), 100):
            page = rows[start : start + 100]
            values = (value for number, row in page for value in (number, *row))
            sql(f"INSERT INTO index_writes VALUES {','.join(['(?,?,?,?,?)'] * len(page))}", *values)

    def _delete(self, sql: Sql, number: int) -> None:
        sql("DELETE FROM index_writes WHERE number = ?", number)

    def of_paths(self, paths: Collection[str]) -> list[tuple[int, str]]:
        return self._facts(f"path IN ({','.join('?' * len(paths))})", *paths)

    def of_runs(self, numbers: Collection[int]) -> list[tuple[int, str]]:
        return self._facts(f"number IN ({','.join(map(str, numbers)) or 0})")

    def latest_in(self, folder: str, before: float, most: int) -> list[tuple[int, str]]:
        """The last facts about files in a folder, newest first."""
        latest = "folder = ? AND time < ? ORDER BY time DESC LIMIT ?"
        rows = self.store.query(f"{_FACTS} {latest}", folder, before, most)
        return [(number, fact) for number, fact in rows]

    def earliest(self) -> float | None:
        """The time of the first fact about a whole run."""
        [(time,)] = self.store.query("SELECT min(time) FROM index_writes WHERE folder = ''")
        return None if time is None else float(time)

    def _facts(self, where: str, *values: object) -> list[tuple[int, str]]:
        rows = self.store.query(f"{_FACTS} {where} ORDER BY time", *values)
        return [(number, fact) for number, fact in rows]


# An older release prunes a run and leaves its rows.
_FACTS = (
    "SELECT number, fact FROM index_writes WHERE EXISTS (SELECT 1 FROM indexed"
    " JOIN runs USING (uid) WHERE indexed.number = index_writes.number) AND"
)
