"""A link that sees to it that a queued run has a worker to act on what it is sent."""

import os
from contextlib import ExitStack, suppress

import trio

from playbill_actors.config.home import Home
from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol.frames import Abort, Command, Inject, Reply, Submit
from playbill_actors.runs.listing import fold_run, is_a_workers
from playbill_actors.runs.variables import differences
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.batch_end import ending_without_writer
from playbill_hosts.background.handover import Handover, handing, wake_worker
from playbill_hosts.background.registry import Registry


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
        elif isinstance(command, Abort) and not await self._is_held():
            async with ending_without_writer(self._store, info, self._home):
                await super().send(command)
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

    async def _is_held(self) -> bool:
        return await trio.to_thread.run_sync(self._store.is_held, self._info.uid)
