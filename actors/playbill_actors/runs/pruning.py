"""Removes runs from a store, but none that is live and none that a fork stands on."""

from collections import Counter
from collections.abc import Iterator, Sequence

from playbill_actors.runs.listing import status_of
from playbill_events.classes import frozen
from playbill_events.errors import UNREADABLE, StoreError
from playbill_events.indexes.forgetting import forget_runs
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo


@frozen
class Pruned:
    """What pruning did with one run: it is gone, unless there is a reason to keep it."""

    info: RunInfo
    kept_because: str = ""


def prune(
    store: Store, chosen: Sequence[RunInfo], *, waiting_too: bool, dry_run: bool
) -> Iterator[Pruned]:
    """Remove each chosen run that can go, forks before their parents. Blobs are left to `sweep`."""
    forks = Counter(info.parent_uid for info in store.runs())
    left = {info.uid: info for info in chosen}
    ready = [info for info in left.values() if not forks[info.uid]]
    while ready:
        info = ready.pop()
        del left[info.uid]
        obstacle = _remove(store, info, waiting_too, dry_run)
        yield Pruned(info, obstacle)
        if not obstacle and info.parent_uid in left:
            forks[info.parent_uid] -= 1
            if not forks[info.parent_uid]:
                ready.append(left[info.parent_uid])
    if not dry_run:
        forget_runs(store)
    for info in left.values():
        yield Pruned(info, "a fork stands on it")


def sweep(store: Store) -> int:
    try:
        return store.sweep()
    except UNREADABLE:
        raise StoreError(
            "No blob was removed, because a remaining run has an event that cannot be read. "
            "`playbill verify RUN` finds it."
        ) from None


def _remove(store: Store, info: RunInfo, waiting_too: bool, dry_run: bool) -> str:
    status = status_of(store, info)
    if status == "queued":
        return "it is queued; cancel it first"
    if status == "waiting" and not waiting_too:
        return "it waits for an answer; name it, or give --status waiting"
    if dry_run:
        return "it is live" if store.is_held(info.uid) else ""
    lease = store.acquire(info.uid)
    if lease is None:
        return "it is live"
    try:
        if store.head(info.uid) != info.head:
            return "it has just been resumed"
        return "" if store.delete(info.uid) else "a fork stands on it"
    finally:
        lease.release()
