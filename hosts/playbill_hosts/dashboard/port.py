"""The dashboard as a frontend of the runs that its process hosts."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Self, TypeVar

from playbill_actors.config.home import Home
from playbill_actors.credentials.protocol import CredentialsProvider
from playbill_actors.protocol.frames import Command, Snapshot
from playbill_actors.protocol.port import FrontendPort, Link
from playbill_actors.runs.options import ProgramInput
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

if TYPE_CHECKING:
    import trio

    from playbill_hosts.api.supervisor import HostedRun, Supervisor

T = TypeVar("T")

GRACE = 15.0
"""Seconds that runs get to stop in good order."""


class DashboardPort:
    """The main thread's way to a supervisor on a trio thread. Only `stop` waits for a run.

    On that thread no repaint can stall a run. It is started, and trio imported, at first use,
    which someone who only looks never pays for. It ends with the `with` block.

    The screens read the log itself, so a frame only tells them when to look.
    """

    name = "dashboard"

    def __init__(
        self, store: Store, home: Home, credentials: CredentialsProvider | None = None
    ) -> None:
        self._store, self._home, self.credentials = store, home, credentials
        self._thread = threading.Thread(target=self._host, name="trio", daemon=True)
        self._ready: Future[tuple[trio.lowlevel.TrioToken, trio.Nursery, Supervisor]] = Future()
        self.runs: list[HostedRun] = []
        """Every run that has been live here, in order."""
        self.options: dict[str, ProgramInput] = {}
        """What each of those was last started with, by its id."""
        self.answering: dict[str, bool] = {}
        """For each run that is live here, False while another frontend is ahead of this one."""
        self.on_news: Callable[[bool], None] = lambda standing_changed: None
        """Called from the trio thread when a run has moved on."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if self._thread.is_alive():
            token, nursery, _ = self._ready.result()
            token.run_sync_soon(nursery.cancel_scope.cancel)
            self._thread.join(2)

    def _host(self) -> None:
        import trio

        from playbill_hosts.api.supervisor import Supervisor

        async def stay() -> None:
            options = ProgramInput(home=self._home)
            async with trio.open_nursery() as nursery:
                supervisor = Supervisor(nursery, self._store, self.name, options, self.credentials)
                self._ready.set_result((trio.lowlevel.current_trio_token(), nursery, supervisor))
                await trio.sleep_forever()

        trio.run(stay)

    def _call(self, work: Callable[["Supervisor"], Awaitable[T]]) -> Future[T]:
        """Start `work` under trio. Cancelling the future does not stop it."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        async def settle() -> None:
            try:
                future.set_result(await work(supervisor))
            except Exception as error:
                future.set_exception(error)

        if self._thread.ident is None:
            self._thread.start()
        token, nursery, supervisor = self._ready.result()
        token.run_sync_soon(nursery.start_soon, settle)
        return future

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

        async def start(supervisor: "Supervisor") -> "HostedRun":
            # An error is told after the screen has been given back: see `farewell`.
            run = await supervisor.start(
                program, options, self, ahead=ahead, on_end=lambda run: None
            )
            self.runs.append(run)
            self.options[run.run_id] = options
            return run

        return self._call(start)

    def send(self, info: RunInfo, command: Command) -> Future[None]:
        return self._call(lambda supervisor: supervisor.link(info).send(command))

    def end(self, run_id: str, command: Command) -> Future[None]:
        """The future is done when the run has left this process."""
        run = [run for run in self.runs if run.run_id == run_id][-1]
        return self._call(lambda supervisor: run.stop(command))

    def stop(self, command: Command) -> None:
        if self._thread.is_alive():
            wait([self._call(lambda supervisor: supervisor.stop(command))], GRACE)
