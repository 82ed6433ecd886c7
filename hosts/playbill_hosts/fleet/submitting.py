"""Puts runs in the queue. A queued run is a log: its settings, its program and `run.queued`."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.config.version import VERSION
from playbill_actors.host.work import withdraw_budgets
from playbill_actors.runs.best_of import with_best_of
from playbill_actors.runs.holding import amend, sign
from playbill_actors.runs.names import new_id, user_name
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from playbill_actors.runs.until import with_until
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import NOTIFY
from playbill_events.base import HOST
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError, quoted
from playbill_events.program import PROGRAM, ProgramLoaded
from playbill_events.run import InputReceived, RunConfigured, RunQueued, RunStarted
from playbill_events.signing import signing_key
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import Handover, handing
from playbill_hosts.fleet.plans import Plan
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.sources import remote_of
from playbill_hosts.notices import ledger
from playbill_hosts.notices.urls import with_urls
from playbill_projections.run_state import RunState

AT_ONCE = 200
"""So many new runs share a commit."""


def run_ids(batch: str, runs: int) -> list[str]:
    return [f"{batch}-{number:0{len(str(runs))}}" for number in range(1, runs + 1)]


@contextmanager
def new_batch(store: Store, batch: str, runs: int) -> Iterator[list[str]]:
    """Submit inside this, so that nobody else takes the name. Gives the ids. Raises UsageError."""
    ids = run_ids(batch, runs)
    with ExitStack() as stack:
        if lease := store.acquire(f"batch {batch}"):
            stack.callback(lease.release)
        if not lease or store.batch(batch) or any(map(store.is_taken, ids)):
            raise UsageError(f"The batch name {quoted(batch)} is taken. Choose another.")
        yield ids


def handover_of(options: ProgramInput) -> Handover:
    """What a local worker needs of this process to work on a run with these options."""
    environ = os.environ if options.environ is None else options.environ
    return Handover(with_urls(environ, options.notify), dict(options.answers))


def submit(
    queue: Queue,
    home: Home,
    plans: Sequence[Plan],
    ids: Sequence[str],
    batch: str,
    handover: Handover,
) -> None:
    """Log each run, then give it a job. If we die between the two, upkeep gives it one."""
    signing_key(home.data, os.environ)
    uids = [new_id() for _ in plans]
    logs = map(partial(_log, queue.store, home, batch), plans, ids, uids)

    async def commit(journals: Sequence[Journal]) -> None:
        async with trio.open_nursery() as nursery:
            for journal in journals:
                nursery.start_soon(journal.flush)

    with handing(home, uids, handover):
        if home.is_local:
            ledger.expect(queue.store, uids, handover.environ.get(NOTIFY, "").split())
        while journals := list(islice(logs, AT_ONCE)):
            try:
                trio.run(commit, journals)
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
            for journal in journals:
                queue.defer(journal.info, journal.run.queued or RunQueued())


def _log(store: Store, home: Home, batch: str, plan: Plan, run_id: str, uid: str) -> Journal:
    # No lease is needed: the run is unknown to others until its one commit is made.
    run, info = RunState(), RunInfo(uid, run_id, plan.settings.workspace, "", 0, {})
    journal = Journal(store, info, run, run.evolve, Secrets(), creates=True)
    tags = tuple(dict.fromkeys((*plan.tags, batch) if batch else plan.tags))
    name, settings = plan.program.name, plan.settings
    started = RunStarted(run_id, info.uid, name, settings, BEHAVIOUR, 1, VERSION, plan.user, tags)
    journal.append(HOST, started, *plan.notes)
    if plan.images:
        journal.append(HOST, InputReceived(new_id(), "See the attached.", "inject", plan.images))
    journal.append(HOST, *filter(None, [plan.trial]), *plan.messages)
    journal.append(PROGRAM, plan.program)
    journal.append(HOST, evolve(plan.queued, batch=batch))
    sign(journal, home, os.environ)
    return journal


def resubmit(
    queue: Queue,
    home: Home,
    info: RunInfo,
    options: ProgramInput,
    priority: int | None = None,
    batch_cost: float | None = None,
) -> None:
    """Queue a run that has stopped, with the options on top of its own settings.

    On the local store it gets this process's environment, if that is like its own.
    """
    if info.imported:
        raise UsageError(
            f"Run {info.id} was imported, so its settings carry no authority on a worker. "
            f"`playbill resume {info.id}` goes on with it here."
        )

    async def log() -> tuple[RunInfo, RunQueued]:
        async with amend(queue.store, info, home) as journal:
            run, resolver = journal.run, SettingsResolver(options, home, os.environ)
            folder = Path(run.settings.workspace)
            settings = resolver.continued(run.settings, folder, imported=False)
            settings = evolve(settings, workspace=run.settings.workspace)
            if options.until is not None or options.best_of is not None:
                events = (record.event for record in queue.store.records(journal.info))
                loads = [event for event in events if isinstance(event, ProgramLoaded)]
                loaded = loads[-1] if loads else None
                settings = with_until(settings, options, loaded, resolver.notes)
                settings = with_best_of(settings, options, loaded)
            if settings.binding != run.settings.binding:
                settings = resolver.model.with_model(settings, needed=False)
            if settings != run.settings:
                journal.append(HOST, RunConfigured(settings, user_name()), *resolver.notes)
            if options.message:
                images = tuple(options.images)
                journal.append(
                    HOST, InputReceived(new_id(), options.message, "inject", images, "-m")
                )
            withdraw_budgets(journal)
            queued = run.queued or RunQueued(remote_of(str(folder)))
            queued = queued if priority is None else evolve(queued, priority=priority)
            queued = queued if batch_cost is None else evolve(queued, batch_cost=batch_cost)
            journal.append(HOST, queued := evolve(queued, not_before=""))
        return journal.info, queued

    with handing(home, [info.uid], handover_of(options)):
        logged, queued = trio.run(log)
    # A job that is still waiting has the old priority.
    queue.withdraw(info)
    queue.defer(logged, queued)
