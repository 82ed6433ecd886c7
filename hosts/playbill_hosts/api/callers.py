"""Keeps a run and the code that called it out of each other's way.

A run that is awaited under asyncio, or whose caller watches its progress, gets a trio loop in
a thread of its own. The caller's callbacks then come back to the caller's loop, where its own
queues and events are safe to touch, and where a slow one holds up nothing of the run.
"""

import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeAlias, TypeVar

import outcome
import trio

from playbill_actors.models.endpoints import PROCESS_CLOCK
from playbill_hosts.api.abort import AbortSignal

TIDYING = 3.0
"""Seconds that a cancelled tool gets to end, so that what it changes as it does is recorded."""

T = TypeVar("T")
Job: TypeAlias = Callable[[], Coroutine[Any, Any, None]]
Action: TypeAlias = Callable[[], object]
Spawn: TypeAlias = Callable[[Job, Action], Action]
"""Starts a job in the caller's loop, from another thread, and returns how to cancel it.

The action is called when the job is over, even if it was cancelled before it began.
"""


class Caller:
    """Calls the caller's code. With no `spawn`, the run is in the caller's own loop."""

    def __init__(self, spawn: Spawn | None = None) -> None:
        self._spawn = spawn

    async def notify(self, function: Callable[[], None]) -> None:
        """Call a plain function, which may be slow."""

        async def call() -> None:
            function()

        if self._spawn:
            await self._in_loop(call)
        else:
            await trio.to_thread.run_sync(function, limiter=trio.CapacityLimiter(1))

    async def ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function of either kind. A plain one may block, so it gets a thread."""
        if inspect.iscoroutinefunction(function):
            return await self._in_loop(lambda: function(*arguments))
        # In a list, because trio refuses a coroutine as the result of a thread.
        (found,) = await trio.to_thread.run_sync(
            lambda: [function(*arguments)], abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
        )
        return await self._in_loop(lambda: found) if inspect.isawaitable(found) else found

    async def run_tool(self, start: Callable[[], Awaitable[T]]) -> T | None:
        return await self._in_loop(start, TIDYING)

    async def _in_loop(self, start: Callable[[], Awaitable[T]], grace: float = 0) -> T | None:
        """None if the caller's loop cancelled it. If we do, it is waited for `grace` seconds."""
        if self._spawn is None:
            return await start()
        token, done = trio.lowlevel.current_trio_token(), trio.Event()
        results: list[outcome.Outcome[T]] = []

        async def job() -> None:
            try:
                results.append(outcome.Value(await start()))
            except Exception as error:
                results.append(outcome.Error(error))

        def over() -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(done.set)

        cancel = self._spawn(job, over)
        try:
            await done.wait()
        finally:
            cancel()
            if grace:
                with trio.move_on_after(grace, shield=True):
                    await done.wait()
        return results[0].unwrap() if results else None


Drive: TypeAlias = Callable[[Caller, AbortSignal], Awaitable[T]]
"""Does the run. The signal is aborted if the caller is cancelled."""


async def run_for_caller(drive: Drive[T], *, apart: bool) -> T:
    """Drive the run, under trio or asyncio. If cancelled, the run first ends as aborted."""
    if not trio.lowlevel.in_trio_task():
        return await _from_asyncio(drive)
    if apart:
        return await _from_trio(drive)
    return await drive(Caller(), AbortSignal())


def _start(
    drive: Drive[T], spawn: Spawn, stop: AbortSignal, wake: Callable[[], object]
) -> list[outcome.Outcome[T]]:
    results: list[outcome.Outcome[T]] = []

    def run() -> T:
        return trio.run(drive, Caller(spawn), stop, clock=PROCESS_CLOCK)

    def work() -> None:
        results.append(outcome.capture(run))
        wake()

    threading.Thread(target=work, name="playbill run").start()
    return results


async def _from_trio(drive: Drive[T]) -> T:
    token, done, stop = trio.lowlevel.current_trio_token(), trio.Event(), AbortSignal()
    jobs, new_jobs = trio.open_memory_channel[tuple[Job, Action, trio.CancelScope]](float("inf"))

    def spawn(job: Job, over: Action) -> Action:
        scope = trio.CancelScope()
        token.run_sync_soon(jobs.send_nowait, (job, over, scope))
        return lambda: token.run_sync_soon(scope.cancel)

    async def do(job: Job, over: Action, scope: trio.CancelScope) -> None:
        try:
            with scope:
                await job()
        finally:
            over()

    async def serve_jobs() -> None:
        with trio.CancelScope(shield=True):
            async with trio.open_nursery() as running:
                async for job, over, scope in new_jobs:
                    running.start_soon(do, job, over, scope)
                running.cancel_scope.cancel()

    def wake() -> None:
        token.run_sync_soon(jobs.close)
        token.run_sync_soon(done.set)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(serve_jobs)
        results = _start(drive, spawn, stop, wake)
        try:
            await done.wait()
        finally:
            stop.abort("cancelled")
    return results[0].unwrap()


async def _from_asyncio(drive: Drive[T]) -> T:
    import asyncio

    loop, done, stop = asyncio.get_running_loop(), asyncio.Event(), AbortSignal()
    context = copy_context()

    def soon(action: Action) -> None:
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(action)

    def spawn(job: Job, over: Action) -> Action:
        tasks: list[asyncio.Task[None]] = []

        def begin() -> None:
            tasks.append(loop.create_task(job(), context=context.copy()))
            tasks[0].add_done_callback(lambda _: over())

        loop.call_soon_threadsafe(begin)
        return lambda: soon(lambda: tasks[0].cancel())

    results = _start(drive, spawn, stop, lambda: soon(done.set))
    try:
        await done.wait()
    except asyncio.CancelledError:
        stop.abort("cancelled")
        await done.wait()
        raise
    return results[0].unwrap()


def block_on(start: Callable[[], Awaitable[T]]) -> T:
    """Await from plain code, also where a loop is running, as in a notebook."""
    if trio.lowlevel.in_trio_run():
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(lambda: block_on(start)).result()
    try:
        return trio.run(start, clock=PROCESS_CLOCK)
    except BaseExceptionGroup as group:
        if group.subgroup(KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise
