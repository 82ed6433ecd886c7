"""Takes batches from a trio loop to the store, on a thread.

While one commit is under way, the batches of the loop's other runs queue, and then share
commits. So a crowd of runs costs one thread and one sync at a time.
"""

from collections import deque
from functools import partial
from typing import TypeAlias

import outcome
from trio import lowlevel

from playbill.events.errors import PlaybillError
from playbill.events.store.base import Store
from playbill.events.store.rows import Batch

_Group: TypeAlias = dict[lowlevel.Task, Batch]
_Errors: TypeAlias = outcome.Outcome[list[PlaybillError | None]]

GROUP = 8
"""A commit takes this many batches, or one in this many of a long queue.

Runs that are let go together come back together, and in such a wave each waits for all the
others at every step. Small groups spread them out; larger ones let a slow disk catch up.
"""

_queues = lowlevel.RunVar[dict[Store, deque[tuple[lowlevel.Task, Batch]]]]("queues")
"""Who waits, for each store that has a commit under way."""


@lowlevel.enable_ki_protection
async def commit(store: Store, batch: Batch) -> None:
    """`Store.commit`. Cancellation waits for it, so the caller always learns how it ended."""
    _queues.set(queues := _queues.get({}))
    idle = store not in queues
    queues.setdefault(store, deque()).append((lowlevel.current_task(), batch))
    if idle:
        _start_next(store)
    await lowlevel.wait_task_rescheduled(lambda _: lowlevel.Abort.FAILED)


def _start_next(store: Store) -> None:
    # Out of the table until its commit has started, in case that fails.
    if queue := _queues.get().pop(store):
        size = min(len(queue), max(GROUP, len(queue) // GROUP))
        group = dict(queue.popleft() for _ in range(size))
        token = lowlevel.current_trio_token()
        lowlevel.start_thread_soon(
            partial(store.commit_all, list(group.values())),
            lambda result: token.run_sync_soon(_finish, store, group, result),
        )
        _queues.get()[store] = queue


def _finish(store: Store, group: _Group, result: _Errors) -> None:
    errors = [result.error] * len(group) if isinstance(result, outcome.Error) else result.unwrap()
    for task, error in zip(group, errors, strict=True):
        lowlevel.reschedule(task, outcome.Error(error) if error else outcome.Value(None))
    _start_next(store)
