"""Opens the dashboard in this terminal, and turns the way it closed into an exit code."""

import gc
import os
import signal
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from types import FrameType
from typing import TYPE_CHECKING

from playbill_actors.config.home import Home
from playbill_actors.protocol.frames import Abort, Shutdown
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import UsageError, exit_code_of
from playbill_events.store.opening import open_store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.identity import Identity
from playbill_hosts.dashboard.farewell import farewell
from playbill_hosts.dashboard.port import DashboardPort
from playbill_hosts.dashboard.services import DashboardServices

if TYPE_CHECKING:
    from playbill_hosts.dashboard.app import Dashboard

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_in_dashboard(program: str | None, options: ProgramInput, who: Identity) -> int:
    """Start, resume or fork a run, and show it.

    A run that is refused raises before the terminal is taken over.
    """
    from playbill_actors.runs.holding import surroundings

    home, environ = surroundings(options)
    with _set_up(home, environ, who._replace(binding=options.binding)) as (services, caught):
        store, opening = services.store, services.port.start(program, options)
        while not (opening.done() or caught):
            wait([opening], 0.05)
        if not opening.done():
            return 128 + caught[0]
        info = store.named(opening.result().run_id)[0]
        code = _show(services, info, caught)
        status = (store.run(info.uid) or info).summary.get("status", "")
        return code or (0 if status == "queued" else exit_code_of(status))


def open_dashboard(home: Home, run: RunInfo | None, who: Identity) -> int:
    """Show one stored run, or the list of them all."""
    with _set_up(home, dict(os.environ), who) as (services, caught):
        return _show(services, run, caught)


@contextmanager
def _set_up(
    home: Home, environ: Mapping[str, str], who: Identity
) -> Iterator[tuple[DashboardServices, "_Caught"]]:
    title, program, credentials, binding = who
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            f"The dashboard needs a terminal. Without one, use `{title} runs`, "
            f"`{title} events RUN --follow`, or the option --ci."
        )
    with (
        open_store(home.store) as store,
        DashboardPort(store, home, credentials) as port,
        _catching() as caught,
    ):
        yield DashboardServices(title, home, environ, store, port, program, binding), caught


class _Caught(list[int]):
    """The signals that have come, and the application that they end."""

    app: "Dashboard | None" = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.append(number)
        if len(self) > 1 and number == signal.SIGINT and self.app is None:
            raise KeyboardInterrupt
        if self.app:
            # Textual restores the terminal only if it ends by its own loop.
            self.app.exit_soon(128 + number)


@contextmanager
def _catching() -> Iterator[_Caught]:
    caught = _Caught()
    before = {number: signal.signal(number, caught) for number in _SIGNALS}
    try:
        yield caught
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _show(services: DashboardServices, info: RunInfo | None, caught: _Caught) -> int:
    # What importing makes lives to the end. Collecting it would cost a pause in each full sweep.
    gc.disable()
    from playbill_hosts.dashboard.app import Dashboard

    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()
    caught.app = app = Dashboard(services, info)
    try:
        code = 128 + caught[0] if caught else app.run() or app.return_code or 0
    finally:
        caught.app = None
        # Textual leaves handlers that would take the screen again, and a hang-up brings SIGCONT.
        for number in (signal.SIGCONT, signal.SIGTSTP):
            signal.signal(number, signal.SIG_DFL)
    if app.left_running and not code:
        from playbill_hosts.dashboard.leaving import leave_running

        leave_running(services, app.left_running, lambda: bool({*caught} - {signal.SIGHUP}))
        code = next((128 + number for number in caught if number != signal.SIGHUP), 0)
    names = {128 + number: signal.Signals(number).name for number in _SIGNALS}
    services.port.stop(Abort(names.get(code, "the dashboard failed")) if code else Shutdown())
    farewell(services, info)
    return code
