"""The runs behind the web listener: those that it hosts, and those of other processes."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

import trio
from attrs import evolve
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from playbill_actors.host.meaning import with_attachments
from playbill_actors.protocol.frames import Abort, Frame, Ready, Snapshot, Submit
from playbill_actors.protocol.port import Link
from playbill_actors.runs.listing import is_a_workers, is_live
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json, Record
from playbill_events.errors import UsageError
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.store.base import Store
from playbill_events.store.opening import find_run
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.api.supervisor import Supervisor
from playbill_hosts.web.budgets import amount_in, log_limit
from playbill_hosts.web.feed import Feed
from playbill_hosts.web.receipts import Receipts
from playbill_hosts.web.run_list import RunList
from playbill_hosts.web.target import Target
from playbill_hosts.web.view import Standing
from playbill_projections.answering import BATCH_COST

NAME = "web"
LETTING_GO = 20.0
"""Seconds for which a run that was told to stop is waited for."""


class Hub(ABC):
    """Finds the run that a request names. Every browser acts as the same frontend."""

    only_run: str | None = None
    """The id of the one run that it reaches, if it does not reach all."""

    def __init__(self, store: Store) -> None:
        self.store, self.receipts = store, Receipts(store, NAME)
        self.closing = False
        """Set once no run goes on here any more."""

    async def find(self, connection: HTTPConnection) -> RunInfo:
        try:
            return await trio.to_thread.run_sync(self._find, connection.path_params["run"])
        except UsageError as error:
            raise HTTPException(404, str(error)) from None

    async def reach(self, connection: HTTPConnection) -> Target:
        info = await self.find(connection)
        target = self._target(info)
        return evolve(target, send=partial(self.receipts.send, connection, info, target.send))

    @abstractmethod
    async def standing(self, info: RunInfo) -> Standing: ...

    @abstractmethod
    def _find(self, name: str) -> RunInfo: ...

    @abstractmethod
    def _target(self, info: RunInfo) -> Target: ...


class OneRunHub(Hub):
    """Reaches the one run whose link it is given."""

    def __init__(self, store: Store, link: Link) -> None:
        super().__init__(store)
        self._link, self.only_run = link, link.run_id

    async def standing(self, info: RunInfo) -> Standing:
        return "here" if self.closing or (await self._link.snapshot()).live else "behind"

    def _find(self, name: str) -> RunInfo:
        own = self._link.run_id
        info = find_run(self.store, own if name == "last" else name, Path(), anywhere=True)
        if info.id != own:
            raise UsageError(f"This address serves run {own} only. `playbill serve` serves all.")
        return info

    def _target(self, info: RunInfo) -> Target:
        return Target(self._link, self._link.frames, self._link.send)


class HostingHub(Hub):
    """Reaches every run in the store, through a supervisor that hosts those started here."""

    def __init__(self, store: Store, served: ServeOptions, nursery: trio.Nursery) -> None:
        super().__init__(store)
        self.served, own = served, served.options
        # A run goes on under its own settings: this server's options are for new runs.
        resuming = ProgramInput(home=own.home, control_timeout=own.control_timeout)
        self.supervisor = Supervisor(nursery, store, NAME, resuming, served.credentials)
        self.run_list = RunList(store)
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()

    async def standing(self, info: RunInfo) -> Standing:
        return "here" if self.supervisor.hosted(info) else "elsewhere"

    def _find(self, name: str) -> RunInfo:
        return find_run(self.store, name, self.served.workspace, anywhere=True)

    def _target(self, info: RunInfo) -> Target:
        frames, send = partial(self._frames, info), partial(self.supervisor.send, info)
        return Target(self.supervisor.link(info), frames, send)

    async def start(
        self, program: str, message: str | None, values: dict[str, Json], *, strict: bool = False
    ) -> str:
        """Return the id of a new run, once it is live."""
        own = self.served.options
        if program == self.served.program:
            values = {**own.values, **values}
        options = evolve(own, message=message, values=values)
        # A command's `@files` are read by the agent, under the rules.
        vet = partial(self.served.calls_a_file, strict=strict)
        if message and (strict or own.typed) and await trio.to_thread.run_sync(vet, message):
            options = evolve(options, typed=True)
        elif message:
            whole = await trio.to_thread.run_sync(self._attached, message)
            options = evolve(options, message=whole.text, images=[*own.images, *whole.images])
        return (await self.supervisor.start(program, options)).run_id

    def _attached(self, message: str) -> Submit:
        settings = self.served.settings()
        return with_attachments(Submit(message), settings.workspace, settings.policies)

    async def go_on(self, info: RunInfo) -> None:
        """Resume a run that has stopped: a worker's on a worker, and any other here."""
        if not is_a_workers(info):
            await self.supervisor.resume(info)
        elif not await trio.to_thread.run_sync(is_live, self.store, info):
            await trio.to_thread.run_sync(self._queue_again, info)

    def _queue_again(self, info: RunInfo) -> None:
        from playbill_hosts.fleet.access import open_queue
        from playbill_hosts.fleet.submitting import resubmit

        with open_queue(self.served.home) as queue:
            resubmit(queue, self.served.home, info, ProgramInput())

    async def raise_budget(self, info: RunInfo, request_id: str, limit: str) -> None:
        from playbill_hosts.fleet.resuming import raise_cap

        home, number = self.served.home, amount_in(limit)
        asked = {each["id"]: each.get("option") for each in info.summary.get("pending", ())}
        if asked.get(request_id) == BATCH_COST and is_a_workers(info):
            await trio.to_thread.run_sync(raise_cap, home, info, number)
        else:
            await log_limit(self.store, info, home, request_id, number, NAME)
            await self.go_on(info)

    async def take_over(self, info: RunInfo) -> None:
        """Stop a run that is live in another process, and go on with it here."""
        if self.supervisor.hosted(info):
            return
        if await trio.to_thread.run_sync(is_live, self.store, info):
            await self.supervisor.send(info, Abort("taken over by the browser"))
        with trio.move_on_after(LETTING_GO):
            while await trio.to_thread.run_sync(self.store.is_held, info.uid):
                await trio.sleep(0.05)
        await self.supervisor.resume(info)

    async def _frames(self, info: RunInfo, after: int | None) -> AsyncIterator[Frame]:
        """One unbroken series of events, however often the run stops, and wherever it goes on."""
        if hosted := self.supervisor.hosted(info):
            async for frame in hosted.frames(after):
                yield frame
                if isinstance(frame, Record) or (isinstance(frame, Snapshot) and after is None):
                    after = frame.seq
            known = after or 0
        else:
            # The inbox takes commands from anyone, so here the browser always may answer.
            snapshot = evolve(await self.supervisor.link(info).snapshot(), live=True)
            yield Ready()
            yield snapshot
            known = snapshot.seq
        cursor = known if after is None else after
        feed = self._feeds.setdefault(info.uid, Feed(self.store, evolve(info, head=known)))
        while not self.supervisor.stopping:
            records = await feed.read(cursor)
            for record in records:
                yield record
                cursor = record.seq
            for request in _still_open(each for each in records if each.seq > known):
                yield request


def _still_open(records: Iterable[Record]) -> list[RequestOpened]:
    requests = {}
    for event in (record.event for record in records):
        if isinstance(event, RequestOpened):
            requests[event.id] = event
        elif isinstance(event, RequestAnswered | RequestClosed):
            requests.pop(event.id, None)
    return list(requests.values())
