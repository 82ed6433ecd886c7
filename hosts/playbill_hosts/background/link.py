"""A link that sees to it that a queued run has a worker to act on what it is sent."""

import os
from contextlib import ExitStack, suppress
from functools import partial

import trio

from playbill_actors.config.home import Home
from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol.frames import Abort, Command, Inject, Reply, Submit
from playbill_actors.runs.listing import fold_run, is_a_workers
from playbill_actors.runs.variables import differences
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import Handover, handing, wake_worker
from playbill_hosts.background.registry import Registry
from playbill_hosts.notices import ledger


def missing_environment(store: Store, info: RunInfo, home: Home) -> str:
    """How this process's environment is not the run's own, if no local worker has one that is."""
    settings, registry = fold_run(store, info).settings, Registry(home.store)
    if not (other := differences(settings, os.environ, home)):
        return ""
    for card in registry.live():
        with suppress(OSError):
            reply = registry.ask(card, {"do": "offers", "key": info.uid, "release": card.release})
            if any(not differences(settings, each, home) for each in reply.get("environs", ())):
                return ""
    return other


class WakingLink(RemoteLink):
    """If the worker lacks the run's own environment, it is offered this process's."""

    _home: Home

    def __init__(self, store: Store, info: RunInfo, name: str, home: Home) -> None:
        super().__init__(store, info, name, home)

    async def send(self, command: Command) -> None:
        info = await trio.to_thread.run_sync(self._store.run, self._info.uid)
        if not (info and is_a_workers(info)):
            await super().send(command)
        elif isinstance(command, Submit | Inject | Reply):
            await self._send_work(info, command)
        elif isinstance(command, Abort) and info.summary["batch"]:
            await self._abort_in_batch(info, command)
        else:
            await super().send(command)

    async def _send_work(self, info: RunInfo, command: Command) -> None:
        store, home = self._store, self._home
        if info.summary["status"] == "queued" or await self._is_held():
            # Another process may be slow to take it, and the queue must not stand still meanwhile.
            await trio.to_thread.run_sync(wake_worker, home, [info.uid])
            await super().send(command)
            now = await trio.to_thread.run_sync(store.run, info.uid)
            if now and now.summary["status"] == "queued":
                await trio.to_thread.run_sync(wake_worker, home, [info.uid])
            return
        with ExitStack() as stack:
            door = handing(home, [info.uid], Handover({**os.environ}), first=False)
            await trio.to_thread.run_sync(stack.enter_context, door)
            await super().send(command)

    async def _abort_in_batch(self, info: RunInfo, command: Abort) -> None:
        """With no writer to stop, nothing else would look whether the batch has now ended."""
        store, home = self._store, self._home
        if await self._is_held():
            await super().send(command)
            return
        registry = Registry(home.store) if home.is_local else None
        with ExitStack() as stack:
            if registry:
                # A worker that stayed only for this run must not leave before the run is marked.
                await trio.to_thread.run_sync(stack.enter_context, registry.queueing())
            await super().send(command)
            is_owed = await trio.to_thread.run_sync(ledger.expect_again, store, info.uid)
            has_no_worker = registry and not await trio.to_thread.run_sync(registry.live)
        if is_owed and has_no_worker:
            await self._send_notices()

    async def _send_notices(self) -> None:
        """What cannot be sent from here stays owed, for the next worker."""
        from playbill_hosts.notices.sending import FILLING, send_due

        send = partial(send_due, self._store, self._home, [self._info.uid], os.environ)
        report = await trio.to_thread.run_sync(send)
        if report.unfinished and not report.problems:
            # The batch is so new that it may still be growing.
            await trio.sleep(FILLING)
            await trio.to_thread.run_sync(send)

    async def _is_held(self) -> bool:
        return await trio.to_thread.run_sync(self._store.is_held, self._info.uid)
