"""Logs what was sent to a queued run by a process that went away before it could do so itself."""

from contextlib import suppress

import trio

from playbill_actors.config.home import Home
from playbill_actors.host.remote import log_inbox
from playbill_actors.runs.holding import amend
from playbill_actors.runs.listing import is_a_workers
from playbill_events.errors import PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo


def log_stray_letters(store: Store, home: Home) -> None:
    async def log(info: RunInfo) -> None:
        async with amend(store, info, home) as journal:
            await log_inbox(journal)

    for info in store.runs_among([uid for (uid,) in store.query("SELECT DISTINCT uid FROM inbox")]):
        if is_a_workers(info) and not store.is_held(info.uid):
            with suppress(PlaybillError):
                trio.run(log, info)
