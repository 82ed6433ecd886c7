"""Keeps many runs alive in one process, for whichever frontend serves them."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from weakref import WeakValueDictionary

import trio
from attrs import evolve

from playbill_actors.credentials.protocol import CredentialsProvider
from playbill_actors.host.frontend_queue import is_patient, steers
from playbill_actors.protocol.frames import Command, Reply, Shutdown, Submit
from playbill_actors.protocol.port import FrontendPort, Link, Refused
from playbill_actors.runs.holding import amend, surroundings
from playbill_actors.runs.listing import fold_run, is_live
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.variables import differences, way_out
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError, RunHeld
from playbill_events.requests import RequestAnswered
from playbill_events.run import InputReceived, RunConfigured, RunFinished, RunOutcome
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.results import ProgramOutcome
from playbill_hosts.api.running import run_program
from playbill_hosts.background.link import WakingLink


class HostedRun:
    """A run from when this process takes it up until it lets go of the lease.

    To the run it is a FrontendPort, which passes its link on to `frontend`. With no frontend
    it keeps a place for people who come and go, as a phone's connection does.
    """

    def __init__(self, name: str, frontend: FrontendPort | None) -> None:
        self.name, self._frontend = name, frontend
        self.patient = frontend is None or is_patient(frontend)
        self.steers = frontend is None or steers(frontend)
        self.run_id = ""
        """Empty until the run is live, and for ever if it was refused."""
        self.link: Link | None = None
        """For as long as the run takes commands."""
        self.outcome: ProgramOutcome | None = None
        """Once it has stopped in good order."""
        self.error: Exception | None = None
        """What refused the run or made it break off. A run that merely fails has none."""
        self.opened, self.ended = trio.Event(), trio.Event()

    async def serve(self, link: Link) -> None:
        self.run_id, self.link = link.run_id, link
        self.opened.set()
        try:
            if self._frontend:
                await self._frontend.serve(link)
            else:
                async for _ in link.frames():
                    pass
        finally:
            self.link = None

    async def stop(self, command: Command | None = None) -> None:
        """Send the command, by default a shutdown, and wait for the run to end."""
        await self.opened.wait()
        if self.link:
            with suppress(PlaybillError):
                await self.link.send(command or Shutdown())
        await self.ended.wait()


def _log_error(run: HostedRun) -> None:
    if run.error:
        logging.getLogger("playbill").error("Run %s stopped: %s", run.run_id, run.error)


class Supervisor:
    """Hosts runs as tasks of `nursery`, and reaches any other run through the store.

    One run's error ends no other. `name` is logged as the author of what is sent from here.
    `options` gives the home, and whatever else `resume` adds to a run's own settings.
    """

    def __init__(
        self,
        nursery: trio.Nursery,
        store: Store,
        name: str,
        options: ProgramInput,
        credentials: CredentialsProvider | None = None,
    ) -> None:
        self.store, self._nursery, self._name = store, nursery, name
        self._options, self._credentials = options, credentials
        self._runs: list[HostedRun] = []
        self._resuming = trio.Lock()
        self._sending: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()
        self.stopping = False

    async def start(
        self,
        program: str | None,
        options: ProgramInput,
        frontend: FrontendPort | None = None,
        *,
        ahead: Sequence[FrontendPort] = (),
        on_end: Callable[[HostedRun], object] = _log_error,
    ) -> HostedRun:
        """Start, resume or fork a run as `options` say. Return once it is live, or raise why not.

        The frontends `ahead` get to answer first. `on_end` is called for a run that was live.
        """
        if self.stopping:
            raise Refused("The server is stopping.")
        run = HostedRun(self._name, frontend)

        async def host() -> None:
            try:
                run.outcome = await run_program(
                    program, options, credentials=self._credentials, frontends=[*ahead, run]
                )
            except Exception as error:
                run.error = error
            finally:
                self._runs.remove(run)
                run.opened.set()
                run.ended.set()
                if run.run_id:
                    on_end(run)

        self._runs.append(run)
        self._nursery.start_soon(host)
        await run.opened.wait()
        if not run.run_id:
            raise run.error or PlaybillError("The run stopped before it could be shown.")
        return run

    async def resume(self, info: RunInfo) -> None:
        """Go on with a run under its own settings, unless it is going on here already."""
        if info.imported >= info.head or not info.workspace:
            raise Refused(f"Run {info.id} was imported. Resume it in a terminal, in your folder.")
        async with self._resuming:
            if not self.hosted(info):
                await self._check_environment(info)
                await self.start(None, evolve(self._options, resume=info.id))

    async def _check_environment(self, info: RunInfo) -> None:
        """Whoever resumes a run from afar cannot see our variables, so none may differ."""
        home, environ = surroundings(self._options)
        run = await trio.to_thread.run_sync(fold_run, self.store, info)
        keys = self._credentials is None
        if other := differences(run.settings, environ, home, keys=keys):
            reason = home.worded(f"{other} {way_out(run.id)}")
            if run.status == "waiting" or run.inputs:
                async with amend(self.store, info, home) as journal:
                    journal.append(HOST, RunFinished(RunOutcome.WAITING, reason=reason))
            raise Refused(reason)

    def hosted(self, info: RunInfo) -> Link | None:
        """The link to a run, if it is going on in this process."""
        return next((run.link for run in self._runs if run.link and run.run_id == info.id), None)

    def link(self, info: RunInfo) -> Link:
        """A link to any run. Sending on it resumes nothing."""
        home, _ = surroundings(self._options)
        return self.hosted(info) or WakingLink(self.store, info, self._name, home)

    async def send(self, info: RunInfo, command: Command) -> None:
        """A reply or a message to a run that has stopped makes it go on, here."""
        if link := self.hosted(info):
            await link.send(command)
            return
        # Logging a command takes the lease for a moment, which another would take for a live run.
        async with self._sending.setdefault(info.uid, trio.Lock()):
            await self._send_and_wake(info, command)

    async def stop(self, command: Command | None = None) -> None:
        """Take no more runs, and stop each that is hosted here, even one that is still opening."""
        self.stopping = True
        async with trio.open_nursery() as nursery:
            for run in self._runs:
                nursery.start_soon(run.stop, command)

    async def _send_and_wake(self, info: RunInfo, command: Command) -> None:
        if not self.hosted(info) and await self._needs_writer(info, command):
            await self.resume(info)
        await self.link(info).send(command)
        if self.hosted(info) or not await trio.to_thread.run_sync(self._is_unheard, info):
            return
        try:
            with suppress(RunHeld):
                await self.resume(info)
        except PlaybillError as error:
            raise Refused(f"That is logged, but the run cannot go on here: {error}") from None

    async def _needs_writer(self, info: RunInfo, command: Command) -> bool:
        """A log can hold a message or an answer for later, but no slash command and no secret."""
        if await trio.to_thread.run_sync(is_live, self.store, info):
            return False
        if isinstance(command, Reply):
            pending = (await self.link(info).snapshot()).pending
            return any(q.sensitive for r in pending if r.id == command.id for q in r.questions)
        return isinstance(command, Submit) and command.text.startswith(("/", "!"))

    def _is_unheard(self, info: RunInfo) -> bool:
        """Whether the log ends with input that no writer was there to act on."""
        records = self.store.records(info, max(self.store.head(info.uid) - 2, 0))
        # The rules that "always" adds follow its answer.
        last = [r.event for r in records if not isinstance(r.event, RunConfigured)][-1:]
        unheard = any(isinstance(event, RequestAnswered | InputReceived) for event in last)
        return unheard and not is_live(self.store, info)
