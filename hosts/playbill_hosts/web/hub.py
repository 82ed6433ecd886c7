"""The runs behind the web listener: those that it hosts, and those of other processes."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

import trio
from attrs import evolve, frozen
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol.frames import (
    Command,
    Frame,
    Ready,
    Reply,
    Shutdown,
    Snapshot,
    Submit,
)
from playbill_actors.protocol.port import Link, Refused
from playbill_actors.runs.listing import is_live
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json, Record
from playbill_events.errors import PlaybillError, RunHeld, UsageError
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.run import InputReceived
from playbill_events.store.base import Store
from playbill_events.store.opening import find_run
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.running import run_program
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.web.feed import Feed
from playbill_hosts.web.view import View

NAME = "web"


class Hub:
    """Reaches one run, whose link it is given. Every browser acts as the same frontend."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.links: dict[str, Link] = {}

    async def find(self, name: str) -> RunInfo:
        try:
            return await trio.to_thread.run_sync(self._find, name)
        except UsageError as error:
            raise HTTPException(404, str(error)) from None

    def _find(self, name: str) -> RunInfo:
        [own] = self.links
        info = find_run(self.store, own if name == "last" else name, Path(), anywhere=True)
        if info.id != own:
            raise UsageError(f"This address serves run {own} only. `playbill serve` serves all.")
        return info

    async def reach(self, connection: HTTPConnection) -> "_Run":
        return _Run(self, await self.find(connection.path_params["run"]))

    def link(self, info: RunInfo) -> Link:
        return self.links[info.id]

    async def send(self, info: RunInfo, command: Command) -> None:
        await self.link(info).send(command)

    def frames(self, info: RunInfo, after: int | None) -> AsyncIterator[Frame]:
        return self.link(info).frames(after)


class HostingHub(Hub):
    """Reaches every run in the store, and hosts those that it starts or resumes."""

    def __init__(self, store: Store, offer: ServeOptions, nursery: trio.Nursery) -> None:
        super().__init__(store)
        self.offer, self._nursery = offer, nursery
        self._resuming = trio.Lock()
        self._sending: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()
        self._feeds: WeakValueDictionary[str, Feed] = WeakValueDictionary()
        self._closed = False

    def _find(self, name: str) -> RunInfo:
        return find_run(self.store, name, self.offer.workspace, anywhere=True)

    def link(self, info: RunInfo) -> Link:
        return self.links.get(info.id) or RemoteLink(self.store, info, NAME, self.offer.home)

    async def start(self, program: str, message: str | None, values: dict[str, Json]) -> str:
        """Return the id of a new run, once it is live."""
        own = self.offer.options
        if program == self.offer.program:
            values = {**own.values, **values}
        options = evolve(own, message=message, values=values)
        run_id: str = await self._nursery.start(self._host, program, options)
        return run_id

    async def resume(self, info: RunInfo) -> None:
        """Go on under the run's own settings: this server's options are for new runs."""
        if info.imported >= info.head or not info.workspace:
            raise Refused(f"Run {info.id} was imported. Resume it in a terminal, in your folder.")
        own = self.offer.options
        options = ProgramInput(resume=info.id, home=own.home, control_timeout=own.control_timeout)
        async with self._resuming:
            if info.id not in self.links:
                await self._nursery.start(self._host, None, options)

    async def send(self, info: RunInfo, command: Command) -> None:
        """A reply or a message to a run that has stopped makes it go on, here."""
        if hosted := self.links.get(info.id):
            await hosted.send(command)
            return
        # Logging a command takes the lease for a moment, which another would take for a live run.
        async with self._sending.setdefault(info.uid, trio.Lock()):
            await self._send_and_wake(info, command)

    async def _send_and_wake(self, info: RunInfo, command: Command) -> None:
        if info.id not in self.links and await self._needs_writer(info, command):
            await self.resume(info)
        await self.link(info).send(command)
        if info.id in self.links or not await trio.to_thread.run_sync(self._is_unheard, info):
            return
        try:
            with suppress(RunHeld):
                await self.resume(info)
        except PlaybillError as error:
            raise Refused(f"That is logged, but the run cannot go on here: {error}") from None

    async def _needs_writer(self, info: RunInfo, command: Command) -> bool:
        """A log can hold a message or an answer for later, but no slash command and no secret."""
        if not await trio.to_thread.run_sync(self._is_stopped, info):
            return False
        if isinstance(command, Reply):
            pending = (await self.link(info).snapshot()).pending
            return any(q.sensitive for r in pending if r.id == command.id for q in r.questions)
        return isinstance(command, Submit) and command.text.startswith(("/", "!"))

    def _is_stopped(self, info: RunInfo) -> bool:
        return not is_live(self.store, info)

    def _is_unheard(self, info: RunInfo) -> bool:
        """Whether the log ends with input that no writer was there to act on."""
        last = list(self.store.records(info, max(self.store.head(info.uid) - 1, 0)))[-1:]
        unheard = any(isinstance(r.event, RequestAnswered | InputReceived) for r in last)
        return unheard and self._is_stopped(info)

    async def frames(self, info: RunInfo, after: int | None) -> AsyncIterator[Frame]:
        """One unbroken series of events, however often the run stops, and wherever it goes on."""
        if hosted := self.links.get(info.id):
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
        while not self._closed:
            records = await feed.read(cursor)
            for record in records:
                yield record
                cursor = record.seq
            for request in _still_open(each for each in records if each.seq > known):
                yield request

    async def close(self) -> None:
        """Have every hosted run stop, in a state from which it can be resumed."""
        self._closed = True
        for link in list(self.links.values()):
            with suppress(PlaybillError):
                await link.send(Shutdown())

    async def _host(
        self, program: str | None, options: ProgramInput, task_status: trio.TaskStatus[str]
    ) -> None:
        if self._closed:
            raise Refused("The server is stopping.")
        seat = _Seat(self, task_status)
        try:
            await run_program(
                program, options, credentials=self.offer.credentials, frontends=[seat]
            )
        except Exception as error:
            if not seat.taken:
                raise
            # Nobody waits for this run any more, and the others must go on.
            logging.getLogger("playbill").error("Run %s stopped: %s", seat.taken, error)


def _still_open(records: Iterable[Record]) -> list[RequestOpened]:
    requests = {}
    for event in (record.event for record in records):
        if isinstance(event, RequestOpened):
            requests[event.id] = event
        elif isinstance(event, RequestAnswered | RequestClosed):
            requests.pop(event.id, None)
    return list(requests.values())


class _Seat:
    """The browsers' place in a hosted run's line. It outlasts connections, which phones drop."""

    name = NAME
    patient = True

    def __init__(self, hub: HostingHub, task_status: trio.TaskStatus[str]) -> None:
        self._hub, self._task_status = hub, task_status
        self.taken = ""
        """The run's id, once it is live."""

    async def serve(self, link: Link) -> None:
        links = self._hub.links
        links[link.run_id], self.taken = link, link.run_id
        self._task_status.started(link.run_id)
        try:
            async for _ in link.frames():
                pass
        finally:
            if links.get(link.run_id) is link:
                del links[link.run_id]


@frozen
class _Run:
    hub: Hub
    info: RunInfo

    def frames(self, after: int | None) -> AsyncIterator[Frame]:
        return self.hub.frames(self.info, after)

    async def state(self) -> dict[str, Json]:
        return (await self.hub.link(self.info).snapshot()).state

    async def send(self, command: Command) -> None:
        await self.hub.send(self.info, command)

    def viewer(self) -> View:
        return View(self.hub.store, self.info)
