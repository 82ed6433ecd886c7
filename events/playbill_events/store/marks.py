"""A mark is a fact about a run, or about anything else with a name, that is no part of a log."""

from collections.abc import Mapping

from playbill_events.classes import frozen
from playbill_events.store.base import Store
from playbill_events.store.rows import MarkKind


@frozen
class Marks:
    """A store's marks of one kind, by name. Those named by a run's uid are deleted with the run."""

    _store: Store
    _kind: MarkKind

    def get(self, name: str) -> str:
        """Empty if there is none."""
        found = self._store.query("SELECT value FROM meta WHERE key = ?", self._key(name))
        return str(found[0][0]) if found else ""

    def all(self) -> dict[str, str]:
        starting, prefix = "SELECT key, value FROM meta WHERE substr(key, 1, ?) = ?", self._key("")
        rows = self._store.query(starting, len(prefix), prefix)
        return {key.removeprefix(prefix): value for key, value in rows}

    def set(self, values: Mapping[str, str]) -> None:
        put = "INSERT INTO meta VALUES (?,?) ON CONFLICT (key) DO UPDATE SET value = excluded.value"
        rows = sorted((self._key(name), value) for name, value in values.items())
        self._store.change(lambda sql: [sql(put, *row) for row in rows])

    def drop(self, name: str, value: str) -> None:
        """Remove it, unless it has changed since it was read."""
        if value:
            statement = "DELETE FROM meta WHERE key = ? AND value = ?"
            self._store.change(lambda sql: sql(statement, self._key(name), value))

    def _key(self, name: str) -> str:
        return f"{self._kind} {name}"
