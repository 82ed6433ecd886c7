"""Indexes a log while it is written, or once it is imported, so that a screen need not."""

from contextlib import suppress

import trio

from playbill_actors.runtime.journal import RECENT, Journal
from playbill_events.errors import PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

SHORT = 2000
"""A screen folds so many events in a blink. A run with fewer imports and stores nothing here."""
HANDFUL = RECENT // 2
"""Events that are folded at a time. The journal still has them, so none is read back."""


async def index_as_written(journal: Journal, scope: trio.CancelScope) -> None:
    """An observer, until `scope` is cancelled. What it leaves undone, the first screen does."""
    # Whatever goes wrong here, the run goes on. A screen meets the same fault, and reports it.
    with suppress(Exception):
        indexer = None
        with scope:
            # A fork is not in the store before its first commit.
            await journal.reach(max(SHORT, journal.run.seq))
            from playbill_hosts.api.checkpoints import Indexer

            indexer = await trio.to_thread.run_sync(Indexer, journal.store, journal.info)
            while records := await journal.read(indexer.seq):
                await trio.to_thread.run_sync(indexer.take, records)
                await journal.reach(indexer.seq + HANDFUL)
        if indexer:
            await trio.to_thread.run_sync(indexer.finish)


def index_stored(store: Store, info: RunInfo) -> None:
    if info.head >= SHORT:
        from playbill_hosts.api.checkpoints import Indexer

        with suppress(PlaybillError):
            indexer = Indexer(store, info)
            indexer.take(store.records(info, indexer.seq))
            indexer.finish()
