"""Opens a store's queue. Nothing of the fleet extra is imported until it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from playbill_actors.config.home import Home
from playbill_events.errors import UsageError, way_to_extra
from playbill_events.store.opening import open_store
from playbill_hosts.fleet.queue import Queue

if TYPE_CHECKING:
    from playbill_events.store.postgres import PostgresStore


@contextmanager
def open_queue(home: Home, patience: float | None = None) -> Iterator[Queue]:
    """`patience` is how many seconds a database may be away."""
    if not (home.is_local or find_spec("procrastinate")):
        raise UsageError(f"This needs the fleet extra. {way_to_extra('fleet')}")
    with open_store(home.store) as store:
        if home.is_local:
            yield Queue(store)
            return
        from playbill_hosts.fleet.postgres.jobs import open_jobs

        with open_jobs(cast("PostgresStore", store), patience) as queue:
            yield queue
