"""Removes runs from a store, but none that is live and none that a fork stands on."""

from collections import Counter
from collections.abc import Iterator, Sequence

from attrs import frozen

from playbill.actors.listing import status_of
from playbill.events.store.base import Store
from playbill.events.store.rows import RunInfo


@frozen
class Pruned:
    info: RunInfo
    kept_because: str = ""


def prune(store: Store, chosen: Sequence[RunInfo], *, dry_run: bool) -> Iterator[Pruned]:
    """Remove each chosen run that can go, forks before their parents. Blobs are left to `sweep`."""
    forks = Counter(info.parent_uid for info in store.runs())
    waiting = {info.uid: info for info in chosen}
    ready = [info for info in waiting.values() if not forks[info.uid]]
    while ready:
        info = ready.pop()
        del waiting[info.uid]
        obstacle = _remove(store, info, dry_run)
        yield Pruned(info, obstacle)
        if not obstacle and info.parent_uid in waiting:
            forks[info.parent_uid] -= 1
            if not forks[info.parent_uid]:
                ready.append(waiting[info.parent_uid])
    for info in waiting.values():
        yield Pruned(info, "a fork stands on it")


def _remove(store: Store, info: RunInfo, dry_run: bool) -> str:
    if status_of(store, info) == "queued":
        return "it is queued; cancel it first"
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
