"""Takes batches from a trio loop to the store, on a thread.

While one commit is under way, the batches of the loop's other runs queue, and then share
commits. So a crowd of runs costs one thread and one sync at a time.

The thread only frees the loop for other work. So a run that has the loop to itself, and nothing
to do but wait for the sync, does without it.
"""

from collections import deque
from functools import partial
from typing import TypeAlias

import outcome
from trio import lowlevel

from playbill_events.store.base import Store, Verdicts
from playbill_events.store.rows import Batch

_Group: TypeAlias = dict[lowlevel.Task, Batch]

GROUP = 8
"""The most batches in one commit.

Runs that are let go together come back together, and in such a wave each waits for all the
others at every step. Small groups spread them out, and still keep up with one core's worth of
runs on a disk that takes 10 ms to sync.
"""

_queues = lowlevel.RunVar[dict[Store, deque[tuple[lowlevel.Task, Batch]]]]("queues")
"""Who waits, for each store that has a commit under way."""

_reserved = lowlevel.RunVar[bool]("reserved", False)


def reserve_loop() -> None:
    """Say that this loop serves one run and no frontend, so nobody else would wait for a sync."""
    _reserved.set(True)


@lowlevel.enable_ki_protection
async def commit(store: Store, batch: Batch, *, idle: bool) -> None:
    """`Store.commit`. Cancellation waits for it, so the caller always learns how it ended."""
    if idle and _reserved.get() and (sync := store.begin([batch])):
        if error := sync()[0]:
            raise error
        return
    try:
        queues = _queues.get()
    except LookupError:
        _queues.set(queues := {})
    first = store not in queues
    queues.setdefault(store, deque()).append((lowlevel.current_task(), batch))
    if first:
        _start_next(store)
    await lowlevel.wait_task_rescheduled(lambda _: lowlevel.Abort.FAILED)


def _start_next(store: Store) -> None:
    # Out of the table until its commit has started, in case that fails.
    if queue := _queues.get().pop(store):
        group = dict(queue.popleft() for _ in range(min(len(queue), GROUP)))
        batches, token = list(group.values()), lowlevel.current_trio_token()
        lowlevel.start_thread_soon(
            store.begin(batches) or partial(store.commit_all, batches),
            lambda result: token.run_sync_soon(_finish, store, group, result),
        )
        _queues.get()[store] = queue


def _finish(store: Store, group: _Group, result: outcome.Outcome[Verdicts]) -> None:
    errors = [result.error] * len(group) if isinstance(result, outcome.Error) else result.unwrap()
    for task, error in zip(group, errors, strict=True):
        lowlevel.reschedule(task, outcome.Error(error) if error else outcome.Value(None))
    _start_next(store)
