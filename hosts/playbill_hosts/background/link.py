"""A link that sees to it that a queued run has a worker to act on what it is sent."""

import os
from contextlib import ExitStack
from functools import partial

import trio

from playbill_actors.config.home import Home
from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol.frames import Command, Inject, Reply, Submit
from playbill_actors.runs.listing import is_a_workers
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import Handover, handing


class WakingLink(RemoteLink):
    """If the worker lacks the run's own environment, it is offered this process's."""

    def __init__(self, store: Store, info: RunInfo, name: str, home: Home) -> None:
        super().__init__(store, info, name, home)
        self._handing = partial(handing, home, [info.uid], Handover({**os.environ}), first=False)

    async def send(self, command: Command) -> None:
        info = await trio.to_thread.run_sync(self._store.run, self._info.uid)
        with ExitStack() as stack:
            if info and is_a_workers(info) and isinstance(command, Submit | Inject | Reply):
                await trio.to_thread.run_sync(stack.enter_context, self._handing())
                if info.summary["status"] == "queued":
                    # The worker stays for such a run, and may have to open it to take the command.
                    stack.close()
            await super().send(command)
