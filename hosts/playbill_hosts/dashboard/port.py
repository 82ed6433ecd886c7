"""The dashboard as a frontend of the runs that its process hosts."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import cached_property
from typing import TYPE_CHECKING

from playbill_actors.config.home import Home
from playbill_actors.credentials.protocol import CredentialsProvider
from playbill_actors.protocol.frames import Command, Snapshot
from playbill_actors.protocol.port import FrontendPort, Link
from playbill_actors.runs.options import ProgramInput
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.trio_thread import TrioThread

if TYPE_CHECKING:
    from playbill_hosts.api.supervisor import HostedRun, Supervisor

GRACE = 15.0
"""Seconds that runs get to stop in good order."""


class DashboardPort:
    """The main thread's way to a supervisor on the trio thread. Only `stop` waits for a run.

    The screens read the log itself, so a frame only tells them when to look.
    """

    name = "dashboard"

    def __init__(
        self,
        thread: TrioThread,
        store: Store,
        home: Home,
        credentials: CredentialsProvider | None = None,
    ) -> None:
        self._thread, self._store, self._home, self._credentials = thread, store, home, credentials
        self.runs: list[HostedRun] = []
        """Every run that has been live here, in order."""
        self.answering: dict[str, bool] = {}
        """For each run that is live here, False while another frontend is ahead of this one."""
        self.on_news: Callable[[bool], None] = lambda standing_changed: None
        """Called from the trio thread when a run has moved on."""

    @cached_property
    def _supervisor(self) -> "Supervisor":
        """Made on the trio thread at first use, which someone who only looks never pays for."""
        from playbill_hosts.api.supervisor import Supervisor

        options = ProgramInput(home=self._home)
        return Supervisor(self._thread.nursery, self._store, self.name, options, self._credentials)

    async def serve(self, link: Link) -> None:
        self.answering[link.run_id] = False
        try:
            async for frame in link.frames():
                if isinstance(frame, Snapshot):
                    self.answering[link.run_id] = frame.live
                self.on_news(isinstance(frame, Snapshot))
        finally:
            del self.answering[link.run_id]
            self.on_news(True)

    def start(
        self, program: str | None, options: ProgramInput, ahead: Sequence[FrontendPort] = ()
    ) -> "Future[HostedRun]":
        """Start, resume or fork a run. The future fails if the run is refused."""

        async def start() -> "HostedRun":
            # An error is told after the screen has been given back: see `farewell`.
            run = await self._supervisor.start(
                program, options, self, ahead=ahead, on_end=lambda run: None
            )
            self.runs.append(run)
            return run

        return self._thread.call(start)

    def send(self, info: RunInfo, command: Command) -> Future[None]:
        return self._thread.call(lambda: self._supervisor.link(info).send(command))

    def stop(self, command: Command) -> None:
        if self._thread.started:
            wait([self._thread.call(lambda: self._supervisor.stop(command))], GRACE)
