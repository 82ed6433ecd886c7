"""Queues again the runs of a batch that have not finished."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from playbill_actors.config.home import Home
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import PlaybillError, RunHeld, UsageError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import handing
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.submitting import handover_of, resubmit
from playbill_projections.answering import BATCH_COST


def queue_again(
    queue: Queue, home: Home, runs: Sequence[RunInfo], given: ProgramInput, cap: float | None
) -> Iterator[tuple[RunInfo, PlaybillError | None]]:
    """Yields each run, and why it was refused if it was. No local worker starts on one before all
    have their new settings."""
    with handing(home, [info.uid for info in runs], handover_of(given)):
        for info in runs:
            try:
                # One that a worker has taken meanwhile is going on already.
                with suppress(RunHeld):
                    resubmit(queue, home, info, given, batch_cost=cap)
            except PlaybillError as error:
                yield info, error
            else:
                yield info, None


def at_cap(members: Sequence[RunInfo]) -> list[RunInfo]:
    return [i for i in members if any(p.get("option") == BATCH_COST for p in i.summary["pending"])]


def check_cap(store: Store, batch: str, cap: float, chosen: Sequence[RunInfo]) -> None:
    """A cap is logged by the runs that are queued again, so there must be some."""
    members = [info.summary for info in store.batch(batch)]
    if cap < (old := max(run.get("batch_cost") or 0.0 for run in members)):
        raise UsageError(f"The batch {batch} has a cap of ${old:g}, which can only be raised.")
    if not chosen and any(run["status"] == "running" for run in members):
        raise UsageError(
            f"Each unfinished run of {batch} is at work, so none can log the new cap. "
            "Raise it once one waits."
        )


def raise_cap(home: Home, info: RunInfo, cap: float) -> None:
    """The cap is the batch's, so raising it for one run frees all that wait for it. It blocks."""
    with open_queue(home) as queue:
        batch = info.summary["batch"]
        check_cap(queue.store, batch, cap, waiting := at_cap(queue.store.batch(batch)))
        for _, error in list(queue_again(queue, home, waiting, ProgramInput(), cap)):
            if error:
                raise error
