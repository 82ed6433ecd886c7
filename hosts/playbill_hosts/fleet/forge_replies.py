"""Looks on the forge for the replies that a worker's parked runs wait for."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import trio

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import fold_run
from playbill_events.classes import define
from playbill_events.errors import PlaybillError, RunHeld
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.sources import forge_location
from playbill_projections.run_state import RunState

SOONEST, LATEST = 2.0, 120.0
"""Seconds between two looks for one run: a tenth of the time that it has waited, within these."""

SURVEY_SECONDS = 60.0
"""How often the store is searched for the runs that other workers have parked."""

_WAITING = (
    "SELECT uid, head FROM runs WHERE imported = 0"
    """ AND summary LIKE ? AND summary NOT LIKE ?"""
)


@define
class _Parked:
    head: int
    run: RunState | None
    """None if it has no thread to watch."""
    since: float
    due: float = 0.0
    complaint: str = ""


class ReplyWatch:
    """A look is not logged. The answer that it finds is, with its author and its link."""

    def __init__(
        self,
        store: Store,
        home: Home,
        environ_of: Callable[[str], Mapping[str, str]],
        say: Callable[[str], object],
    ) -> None:
        self._store, self._home, self._environ_of, self._say = store, home, environ_of, say
        self._parked: dict[str, _Parked] = {}
        self._heads: dict[str, int] = {}
        self._survey_at = 0.0

    def nudge(self) -> None:
        """A run has stopped, and may have parked."""
        self._survey_at = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        done = threading.Event()

        def watch() -> None:
            while not done.wait(SOONEST):
                # The store may be away for a while.
                with suppress(PlaybillError):
                    self._look()

        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _look(self) -> None:
        if time.monotonic() >= self._survey_at:
            self._survey_at = time.monotonic() + SURVEY_SECONDS
            rows = self._store.query(_WAITING, '%"status":"waiting"%', '%"batch":null%')
            self._heads = {row[0]: row[1] for row in rows}
            self._parked = {uid: p for uid, p in self._parked.items() if uid in self._heads}
        for uid, head in [*self._heads.items()]:
            parked, now = self._parked.get(uid), time.monotonic()
            if parked and parked.head == head and (parked.run is None or parked.due > now):
                continue
            if (info := self._store.run(uid)) is None or info.summary.get("status") != "waiting":
                del self._heads[uid]
                continue
            self._heads[uid] = info.head
            if parked is None or parked.head != info.head:
                parked = self._parked[uid] = parked or _Parked(0, None, now)
                parked.head, parked.run = info.head, None
                run = fold_run(self._store, info)
                is_watched = run.forge.thread and run.pending and not run.settings.no_forge
                parked.run = run if is_watched else None
            if parked.run and parked.due <= now:
                self._attend(info, parked)

    def _attend(self, info: RunInfo, parked: _Parked) -> None:
        assert parked.run
        complaint = ""
        try:
            trio.run(self._hear, info, parked.run)
        except RunHeld:
            pass
        except PlaybillError as error:
            complaint = f"{info.id}: no reply can be read. {error}"
        if complaint not in ("", parked.complaint):
            self._say(complaint)
        now = time.monotonic()
        pause = LATEST if complaint else min(max((now - parked.since) / 10, SOONEST), LATEST)
        parked.complaint, parked.due = complaint, now + pause

    async def _hear(self, info: RunInfo, run: RunState) -> None:
        from playbill_actors.forge.access import open_forge
        from playbill_actors.forge.asking import awaited, find_replies
        from playbill_actors.forge.errand import Sender
        from playbill_actors.host.forge_thread import post_requests
        from playbill_actors.host.remote import RemoteLink
        from playbill_actors.runs.holding import amend
        from playbill_actors.secrets.known import Secrets

        environ, folder = self._environ_of(info.uid), Path(run.settings.workspace)
        source = run.queued.source if run.queued else ""
        location = forge_location(run.settings.workspace, source, self._home, environ)
        async with open_forge(location, environ) as forge:
            replies = await find_replies(forge, run) if awaited(run) else []
        if run.pending.keys() - run.forge.asked.keys() and folder.is_dir():
            # The forge was away when the run parked.
            async with amend(self._store, info, self._home) as journal:
                sender = Sender(journal, Secrets(), self._home, environ, folder)
                failure = await post_requests(sender, [*journal.run.pending])
            if failure:
                raise PlaybillError(failure)
        for reply in replies:
            await RemoteLink(self._store, info, reply.by, self._home).send(reply)
            self._say(f"{info.id}: {reply.by} answered {reply.id}, at {reply.evidence}")
