"""Sees to the notice that a batch has ended, when its last run is ended from outside."""

import os
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial

import trio

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import is_a_workers
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.registry import Registry
from playbill_hosts.notices import ledger


@asynccontextmanager
async def ending_without_writer(store: Store, info: RunInfo, home: Home) -> AsyncIterator[None]:
    """For a block that ends a run which has no writer. Nothing else would look at its batch."""
    if not (is_a_workers(info) and info.summary["batch"]):
        yield
        return
    registry = Registry(home.store) if home.is_local else None
    with ExitStack() as stack:
        if registry:
            # A worker that stayed only for this run must not leave before the run is marked.
            await trio.to_thread.run_sync(stack.enter_context, registry.queueing())
        yield
        is_owed = await trio.to_thread.run_sync(ledger.expect_again, store, info.uid)
        has_no_worker = registry and not await trio.to_thread.run_sync(registry.live)
    if is_owed and has_no_worker:
        await _send_notices(store, info, home)


async def _send_notices(store: Store, info: RunInfo, home: Home) -> None:
    """What cannot be sent from here stays owed, for the next worker."""
    from playbill_hosts.notices.sending import FILLING, send_due

    send = partial(send_due, store, home, [info.uid], os.environ)
    report = await trio.to_thread.run_sync(send)
    if report.unfinished and not report.problems:
        # The batch is so new that it may still be growing.
        await trio.sleep(FILLING)
        await trio.to_thread.run_sync(send)
