"""Takes the lease that makes this process a run's only writer."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from playbill_events.errors import RunHeld
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

_kept: ContextVar[str | None] = ContextVar("kept", default=None)


@contextmanager
def keep_hold(store: Store, info: RunInfo) -> Iterator[RunInfo]:
    """Keep a run's lease across the sessions that the block opens, with no gap between them."""
    with ExitStack() as leases:
        info = hold(store, info, leases)
        leases.callback(_kept.reset, _kept.set(info.uid))
        yield info


def hold(store: Store, info: RunInfo, leases: ExitStack) -> RunInfo:
    """Take a run's lease, and return its row as it is once nobody else can write."""
    if _kept.get() == info.uid:
        return store.run(info.uid) or info
    lease = store.acquire(info.uid)
    if lease is None:
        raise RunHeld(
            f"Run {info.id} is held by another live process. "
            f"`playbill watch {info.id}` follows it, and `playbill cancel {info.id}` stops it."
        )
    leases.callback(lease.release)
    return store.run(info.uid) or info
