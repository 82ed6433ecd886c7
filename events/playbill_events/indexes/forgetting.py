"""Takes runs out of every index."""

from collections.abc import Iterable

from playbill_events.indexes.texts import Texts
from playbill_events.indexes.writes import Writes
from playbill_events.store.base import Store


def forget_runs(store: Store, uids: Iterable[str] = ()) -> None:
    """Drop all that the indexes hold of these runs, of their forks, and of runs that are gone.

    Call it after changing or deleting a log, and outside any transaction. No table, SQLite's
    shadow tables included, then has a trace of them; free pages are left to the caller. A run
    that still exists is read again by the next search or blame.
    """
    if not store.has_table("indexed"):
        return
    dropped = set(uids)
    forks = store.query("SELECT uid, parent_uid FROM runs WHERE parent_uid IS NOT NULL")
    while more := {uid for uid, parent in forks if parent in dropped} - dropped:
        dropped |= more
    for index in (Writes(store), Texts.of(store)):
        index.drop(dropped)
