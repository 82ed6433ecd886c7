"""Moves runs from the dashboard's process to a worker, after the screen has been given back."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import wait

from playbill_actors.host.meaning import LeaveRunning
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.ending import write_lines
from playbill_hosts.background.handover import hand_over
from playbill_hosts.dashboard.services import DashboardServices
from playbill_hosts.fleet.sources import remote_of
from playbill_hosts.fleet.submitting import handover_of

_PATIENT = (
    "Waiting for a command to end, so that it is not cut short. "
    "You can close the terminal; ctrl+c stops the run instead."
)


def leave_running(
    services: DashboardServices, runs: Sequence[RunInfo], interrupted: Callable[[], bool]
) -> None:
    """Returns once each is queued, or when the person has had enough of waiting."""
    port = services.port

    def tell_worker() -> None:
        for info in runs:
            hand_over(services.home, [info.uid], handover_of(port.options[info.id]))

    # A worker that is alive must know first. One that has ended meanwhile is replaced afterwards.
    tell_worker()
    leaving = [port.end(info.id, LeaveRunning(source=remote_of(info.workspace))) for info in runs]
    if wait(leaving, 1).not_done:
        write_lines(sys.stderr, [_PATIENT])
    while wait(leaving, 0.1).not_done:
        if interrupted():
            return
    tell_worker()
