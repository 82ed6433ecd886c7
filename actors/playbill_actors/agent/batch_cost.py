"""Holds the runs of a batch to one sum. What the others have spent enters the log as an event."""

import trio

from playbill_actors.runtime.actor import Lookup
from playbill_actors.runtime.context import RunContext
from playbill_events.agent import BatchCounted
from playbill_events.classes import frozen
from playbill_events.store.base import Store
from playbill_projections.answering import BATCH_COST
from playbill_projections.run_state import RunState
from playbill_projections.text import money


@frozen
class CountBatch(Lookup):
    """Add up what the run's batch has spent."""


def is_capped(run: RunState) -> bool:
    return bool(run.queued and run.queued.batch_cost is not None and not run.imported)


def count_batch(store: Store, run: RunState) -> BatchCounted:
    """The highest cap of any run counts, so that raising it reaches those at work too."""
    assert run.queued and run.queued.batch_cost is not None
    others = [info.summary for info in store.batch(run.queued.batch) if info.uid != run.uid]
    spent = sum(other["usage"]["cost"] for other in others) + (run.usage.cost or 0.0)
    cap = max([run.queued.batch_cost, *(other.get("batch_cost") or 0.0 for other in others)])
    return BatchCounted(round(spent, 8), cap)


async def look_up_batch(context: RunContext) -> BatchCounted:
    return await trio.to_thread.run_sync(count_batch, context.journal.store, context.run)


def over_cap(counted: BatchCounted) -> str:
    """Why no more model calls may start, if that is so."""
    if counted.spent < counted.cap:
        return ""
    return f"The batch has spent {money(counted.spent)} of its ${counted.cap:g} ({BATCH_COST})."
