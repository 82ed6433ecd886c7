"""Appends to a run that has just stopped, and whose worker may still be tidying up."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import trio

from playbill_actors.config.home import Home
from playbill_actors.runs.holding import amend
from playbill_actors.runs.listing import is_live
from playbill_actors.runtime.journal import Journal
from playbill_events.errors import RunHeld
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo


@asynccontextmanager
async def amend_stopped(
    store: Store, info: RunInfo, home: Home, patience: float = 5.0
) -> AsyncIterator[Journal]:
    """As `amend`, but waits `patience` seconds for the lease, unless the run is live."""
    async with AsyncExitStack() as stack:
        deadline = trio.current_time() + patience
        while True:
            try:
                journal = await stack.enter_async_context(amend(store, info, home))
                break
            except RunHeld:
                if is_live(store, info) or trio.current_time() > deadline:
                    raise
                await trio.sleep(0.05)
        yield journal
