"""Keeps the states that a fold had at some of a run's events, among the store's snapshots."""

import sys
from collections.abc import Mapping

from playbill_events.blobs import pack
from playbill_events.erasure import TextErased
from playbill_events.store.base import PUT_SNAPSHOT, Sql, Store
from playbill_events.store.rows import RunInfo

_KEYS = "SELECT key FROM snapshots WHERE uid = ? AND substr(key, 1, ?) = ?"
_HEAD_UNLESS_ERASED = (
    "SELECT head FROM runs WHERE uid = ? AND NOT EXISTS (SELECT 1 FROM events"
    " WHERE originator_id = ? AND originator_version > ? AND topic = ?)"
)


class StoredCheckpoints:
    """Those of one fold and one run. A fork also has its parent's, for the events that they share.

    Make it before reading any event: it refuses what may have been folded before an erasure.
    """

    def __init__(self, store: Store, info: RunInfo, fold: str) -> None:
        self._store, self._uid, self._prefix = store, info.uid, f"{fold}/"
        self._heads: dict[str, int] = {}
        self.owners: dict[int, str] = {}
        """By event, the uid of the run that has a checkpoint there."""
        for run, last in store.lineage(info, sys.maxsize):
            self._heads[run.uid] = store.head(run.uid)
            for (key,) in store.query(_KEYS, run.uid, len(self._prefix), self._prefix):
                if (seq := int(key.removeprefix(self._prefix))) <= last:
                    self.owners[seq] = run.uid

    def get(self, seq: int) -> bytes | None:
        return self._store.snapshot(self.owners[seq], f"{self._prefix}{seq}")

    def put(self, states: Mapping[int, bytes]) -> bool:
        """Store them, unless the run has since been removed or had a text erased."""
        rows = [(self._uid, f"{self._prefix}{seq}", pack(state)) for seq, state in states.items()]

        def insert(sql: Sql) -> dict[str, int]:
            heads = {}
            for uid, head in self._heads.items():
                if not (found := sql(_HEAD_UNLESS_ERASED, uid, uid, head, TextErased.TYPE)):
                    return {}
                heads[uid] = found[0][0]
            for row in rows:
                sql(PUT_SNAPSHOT, *row)
            return heads

        if heads := self._store.change(insert):
            self._heads = heads
            self.owners |= dict.fromkeys(states, self._uid)
        return bool(heads)
