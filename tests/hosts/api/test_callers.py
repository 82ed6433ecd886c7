import asyncio
import threading

import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from playbill_hosts.api.callers import run_for_caller


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_callback_that_asyncio_cancels_before_it_begins_does_not_hang_the_run():
    """A loop that shuts down cancels every task, the newest too."""
    held, sent, called = threading.Event(), threading.Event(), []

    async def drive(caller, _):
        held.wait()
        with trio.fail_after(60):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(caller.notify, lambda: called.append(1))
                await wait_all_tasks_blocked()
                sent.set()
        return "over"

    async def main():
        run = asyncio.create_task(run_for_caller(drive, apart=True))
        await asyncio.sleep(0)
        held.set()
        sent.wait()
        await asyncio.sleep(0)
        (callback,) = asyncio.all_tasks() - {run, asyncio.current_task()}
        callback.cancel()
        return await run

    assert asyncio.run(main()) == "over" and not called
