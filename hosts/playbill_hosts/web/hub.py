"""The runs behind the web listener: those that it hosts, and those of other processes."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from weakref import WeakValueDictionary

import trio
from attrs import evolve, frozen
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from playbill_actors.protocol.frames import Command, Frame, Ready, Snapshot
from playbill_actors.protocol.port import Link
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json, Record
from playbill_events.errors import UsageError
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.store.base import Store
from playbill_events.store.opening import find_run
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.api.supervisor import Supervisor
from playbill_hosts.web.feed import Feed
from playbill_hosts.web.view import BrowserView

NAME = "web"


class Hub(ABC):
    """Finds the run that a request names. Every browser acts as the same frontend."""

    store: Store

    async def find(self, name: str) -> RunInfo:
        try:
            return await trio.to_thread.run_sync(self._find, name)
        except UsageError as error:
            raise HTTPException(404, str(error)) from None

    async def reach(self, connection: HTTPConnection) -> "_Run":
        return _Run(self, await self.find(connection.path_params["run"]))

    @abstractmethod
    def _find(self, name: str) -> RunInfo: ...

    @abstractmethod
    def link(self, info: RunInfo) -> Link: ...

    async def send(self, info: RunInfo, command: Command) -> None:
        await self.link(info).send(command)

    def frames(self, info: RunInfo, after: int | None) -> AsyncIterator[Frame]:
        return self.link(info).frames(after)


class OneRunHub(Hub):
    """Reaches the one run whose link it is given."""

    def __init__(self, store: Store, link: Link) -> None:
        self.store, self._link = store, link

    def _find(self, name: str) -> RunInfo:
        own = self._link.run_id
        info = find_run(self.store, own if name == "last" else name, Path(), anywhere=True)
        if info.id != own:
            raise UsageError(f"This address serves run {own} only. `playbill serve` serves all.")
        return info

    def link(self, info: RunInfo) -> Link:
        return self._link


class HostingHub(Hub):
    """Reaches every run in the store, through a supervisor that hosts those started here."""

    def __init__(self, store: Store, served: ServeOptions, nursery: trio.Nursery) -> None:
        self.store, self.served, own = store, served, served.options
        # A run goes on under its own settings: this server's options are for new runs.
        resuming = ProgramInput(home=own.home, control_timeout=own.control_timeout)
        self.supervisor = Supervisor(nursery, store, NAME, resuming, served.credentials)
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()

    def _find(self, name: str) -> RunInfo:
        return find_run(self.store, name, self.served.workspace, anywhere=True)

    def link(self, info: RunInfo) -> Link:
        return self.supervisor.link(info)

    async def start(self, program: str, message: str | None, values: dict[str, Json]) -> str:
        """Return the id of a new run, once it is live."""
        own = self.served.options
        if program == self.served.program:
            values = {**own.values, **values}
        options = evolve(own, message=message, values=values)
        return (await self.supervisor.start(program, options)).run_id

    async def send(self, info: RunInfo, command: Command) -> None:
        await self.supervisor.send(info, command)

    async def frames(self, info: RunInfo, after: int | None) -> AsyncIterator[Frame]:
        """One unbroken series of events, however often the run stops, and wherever it goes on."""
        if hosted := self.supervisor.hosted(info):
            async for frame in hosted.frames(after):
                yield frame
                if isinstance(frame, Record) or (isinstance(frame, Snapshot) and after is None):
                    after = frame.seq
            known = after or 0
        else:
            # The inbox takes commands from anyone, so here the browser always may answer.
            snapshot = evolve(await self.link(info).snapshot(), live=True)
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


@frozen
class _Run:
    """A `Target`: one run of a hub."""

    hub: Hub
    info: RunInfo

    def frames(self, after: int | None) -> AsyncIterator[Frame]:
        return self.hub.frames(self.info, after)

    async def state(self) -> dict[str, Json]:
        return (await self.hub.link(self.info).snapshot()).state

    async def send(self, command: Command) -> None:
        await self.hub.send(self.info, command)

    def viewer(self) -> BrowserView:
        return BrowserView(self.hub.store, self.info)
