"""The way from a command to the fleet. It imports nothing of the extra until it is needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, cast

from playbill_actors.config.home import Home
from playbill_events.errors import UsageError
from playbill_events.store.opening import open_store

if TYPE_CHECKING:
    from playbill_events.store.postgres import PostgresStore


@contextmanager
def fleet_store(home: Home) -> Iterator["PostgresStore"]:
    if not home.store.startswith(("postgresql://", "postgres://")):
        raise UsageError(
            "A fleet shares a PostgreSQL store. Set PLAYBILL_STORE=postgresql://USER@HOST/DATABASE."
        )
    if not find_spec("procrastinate"):
        raise UsageError("This needs the fleet extra: in Playbill's clone, pip install '.[fleet]'.")
    with open_store(home.store) as store:
        yield cast("PostgresStore", store)
