"""`--detach`: opens a run here, where it can be refused, and leaves the work to a worker."""

from contextlib import ExitStack
from typing import TypeGuard

import trio
from attrs import evolve

from playbill_actors.runs.holding import HeldRun, hold_run, sign, surroundings
from playbill_actors.runs.opening import FrontendPresence
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.variables import models_ahead
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST, Event
from playbill_events.errors import UsageError
from playbill_events.run import RunNoted, RunQueued
from playbill_hosts.background.handover import handing
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.sign_ins import sign_in_warnings
from playbill_hosts.fleet.sources import remote_of
from playbill_hosts.fleet.submitting import handover_of
from playbill_hosts.notices.following import Notifier
from playbill_projections.run_state import RunState


def detach(program: str | None, options: ProgramInput) -> tuple[RunState, list[str]]:
    """Start, resume or fork a run, unless it has nothing to do. Also returns the warnings."""
    home, environ = surroundings(options)

    async def log_queued(held: HeldRun) -> None:
        journal, run = held.journal, held.folds.run
        if journal.info.imported:
            raise UsageError(
                f"Run {run.id} has events from a bundle, and no worker takes such a run. "
                "Go on with it without --detach."
            )
        if run.seq >= held.first_seq:
            if home.is_local:
                await Notifier(held).begin()
            stack.enter_context(handing(home, [run.uid], handover_of(options)))
            queued = run.queued or RunQueued(remote_of(run.settings.workspace))
            journal.append(HOST, evolve(queued, detached=True, not_before=""))
            sign(journal, home, environ)
            await journal.flush()

    async def open_run() -> HeldRun:
        async with hold_run(program, options, FrontendPresence(), Secrets(), shown=False) as held:
            await log_queued(held)
        return held

    with open_queue(home) as queue, ExitStack() as stack:
        held = trio.run(open_run)
        if (run := held.folds.run).status == "queued" and run.queued:
            queue.withdraw(held.journal.info)
            queue.defer(held.journal.info, run.queued)
        news = (each.event for each in queue.store.records(held.journal.info, held.first_seq - 1))
        warnings = [event.text for event in news if _is_warning(event)]
    if run.status == "queued":
        warnings += sign_in_warnings(models_ahead(held.folds), held.environ, home)
    return run, [f"Warning: {text}" for text in warnings]


def _is_warning(event: Event) -> TypeGuard[RunNoted]:
    return isinstance(event, RunNoted) and event.level == "warning"
