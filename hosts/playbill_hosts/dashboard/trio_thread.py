"""Hosts the dashboard's runs under trio, on a thread where no repaint can stall them."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from playbill_actors.credentials.protocol import CredentialsProvider
from playbill_actors.protocol.frames import Command, Snapshot
from playbill_actors.protocol.port import Link
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import PlaybillError
from playbill_events.store.rows import RunInfo

if TYPE_CHECKING:
    import trio

T = TypeVar("T")
GRACE = 15.0
"""Seconds that runs get to stop in good order."""


class DashboardPort:
    """The dashboard's attachment to a run that this process hosts.

    The screens read the log itself, so a frame only tells them when to look.
    """

    name = "dashboard"

    def __init__(self, tell: Callable[[bool], None]) -> None:
        self._tell = tell
        self.link: Future[Link] = Future()
        self.run_id: str | None = None
        self.live = False
        self.over = False

    async def serve(self, link: Link) -> None:
        self.run_id = link.run_id
        self.link.set_result(link)
        try:
            async for frame in link.frames():
                if isinstance(frame, Snapshot):
                    self.live = frame.live
                self._tell(isinstance(frame, Snapshot))
        finally:
            self.over = True
            self._tell(True)


class TrioThread:
    """A context manager. Its methods are for the main thread, and none waits for a run but `stop`.

    Trio and the host are imported on first use, which someone who only looks never pays for.
    """

    def __init__(self, credentials: CredentialsProvider | None = None) -> None:
        self._credentials = credentials
        self._ports: list[DashboardPort] = []
        self._ready: Future[tuple[trio.lowlevel.TrioToken, trio.Nursery]] = Future()
        self._thread = threading.Thread(target=self._serve, name="engine", daemon=True)
        self.outcomes: list[tuple[DashboardPort, Future[object]]] = []
        self.on_news: Callable[[bool], None] = lambda standing_changed: None
        """Called from the engine's thread when a run has moved on."""

    def __enter__(self) -> "TrioThread":
        return self

    def __exit__(self, *raised: object) -> None:
        if self._thread.is_alive():
            token, nursery = self._ready.result()
            token.run_sync_soon(nursery.cancel_scope.cancel)
            self._thread.join(2)

    def _serve(self) -> None:
        import trio

        async def stay() -> None:
            async with trio.open_nursery() as nursery:
                self._ready.set_result((trio.lowlevel.current_trio_token(), nursery))
                await trio.sleep_forever()

        trio.run(stay)

    def call(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        """Start `work` under trio. Cancelling the future does not stop it."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        async def settle() -> None:
            try:
                future.set_result(await work())
            except Exception as error:
                future.set_exception(error)

        if self._thread.ident is None:
            self._thread.start()
        token, nursery = self._ready.result()
        token.run_sync_soon(nursery.start_soon, settle)
        return future

    def new_port(self) -> DashboardPort:
        self._ports.append(port := DashboardPort(lambda changed: self.on_news(changed)))
        return port

    def host(self, program: str | None, options: ProgramInput) -> Future[Link]:
        """Start, resume or fork a run. The future fails if the run is refused."""
        port = self.new_port()

        async def run() -> object:
            from playbill_hosts.api.running import run_program

            return await run_program(
                program, options, credentials=self._credentials, frontends=[port]
            )

        outcome = self.call(run)

        def report(done: Future[object]) -> None:
            if not port.link.done():
                refusal = PlaybillError("The run stopped before it could be shown.")
                port.link.set_exception(done.exception() or refusal)

        port.link.set_running_or_notify_cancel()
        outcome.add_done_callback(report)
        self.outcomes.append((port, outcome))
        return port.link

    def _attached(self) -> list[DashboardPort]:
        return [port for port in self._ports if port.run_id and not port.over]

    def has_hosted(self, info: RunInfo) -> bool:
        return any(port.run_id == info.id for port in self._ports)

    def port(self, info: RunInfo) -> DashboardPort | None:
        """The attachment to this run, for as long as this process hosts it."""
        return next((p for p in self._attached() if p.run_id == info.id), None)

    def answers(self, info: RunInfo) -> bool:
        """False while another frontend of this process is first in line."""
        port = self.port(info)
        return port is None or port.live

    def stop(self, command: Command) -> None:
        """Send the command to every run that is hosted here, and wait for them to end."""

        async def send(link: Link) -> None:
            with suppress(PlaybillError):
                await link.send(command)

        wait([port.link for port, _ in self.outcomes], GRACE)
        for port in self._attached():
            self.call(partial(send, port.link.result()))
        wait([outcome for _, outcome in self.outcomes], GRACE)
