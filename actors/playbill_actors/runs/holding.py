"""One process's hold on a run, from taking the lease to letting it go."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from playbill_actors.clouds.catalog import added_vendors
from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.config.home import Home
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.leases import hold
from playbill_actors.runs.listing import fold_run
from playbill_actors.runs.opening import FrontendPresence, Opening, RunOpener
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import Secrets
from playbill_events.agent import AgentPrompted
from playbill_events.base import HOST
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, cannot
from playbill_events.run import RunFinished, RunOutcome
from playbill_events.signing import seal_head, signing_key
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from playbill_events.store.rows import RunInfo
from playbill_projections.run_state import RunState
from playbill_projections.transcript import Transcript

if TYPE_CHECKING:
    from playbill_actors.clouds.sign_in import SignIns

RECENT_ENTRIES = 50
"""How much of the transcript a snapshot carries."""

OPENING_AT_ONCE = 8
_doors = trio.lowlevel.RunVar[trio.CapacityLimiter]("doors")
"""Runs that wait to open have a queue of their own, so that those already open get threads."""


@frozen
class HeldRun:
    """A run that this process alone may write to, with what its host is built from."""

    options: ProgramInput
    home: Home
    environ: Mapping[str, str]
    secrets: Secrets
    folds: RunFolds
    journal: Journal
    leases: ExitStack
    first_seq: int
    """The first event that this process logs; past the end of the log if there is nothing to do."""
    crashed: bool
    """Whether the last writer may have left processes behind."""
    by_worker: bool
    files_as_logged: bool
    """Whether this process has just made the folder from the log, so that nothing can differ."""
    sign_ins: "SignIns"


def surroundings(options: ProgramInput) -> tuple[Home, Mapping[str, str]]:
    environ = dict(os.environ if options.environ is None else options.environ)
    if isinstance(options.home, Home):
        return options.home, environ
    chosen = {"PLAYBILL_HOME": os.fspath(options.home)} if options.home else {}
    return Home.locate(environ | chosen), environ


@asynccontextmanager
async def hold_run(
    program: str | AgentPrompted | None,
    options: ProgramInput,
    presence: FrontendPresence,
    secrets: Secrets,
    *,
    shown: bool,
) -> AsyncIterator[HeldRun]:
    """Open a run and append its first events, which the caller flushes.

    If it is `shown` to frontends, the folds keep the recent transcript too.
    """
    home, environ = surroundings(options)
    folds = RunFolds(Transcript(limit=RECENT_ENTRIES) if shown else None)
    with ExitStack() as stores, ExitStack() as leases:

        def open_run() -> tuple[Store, Opening]:
            store = stores.enter_context(open_store(home.store))
            # Found out only when the run stops, a bad key would leave it unsigned.
            signing_key(home.data, environ)
            added_vendors(home)  # A wrong table is refused before anything is made.
            opener = RunOpener(store, home, environ, options, presence, folds, leases)
            return store, opener.open(program)

        _doors.set(door := _doors.get(trio.CapacityLimiter(OPENING_AT_ONCE)))
        try:
            store, opening = await trio.to_thread.run_sync(open_run, limiter=door)
        except OSError as error:
            where = error.filename or "the current folder"
            raise UsageError(cannot(f"use {where}", error)) from None
        first_seq = folds.run.seq + 1
        journal = Journal(
            store, opening.info, folds.run, folds.evolve, secrets, creates=opening.creates
        )
        for _, event in opening.events[:2]:
            if settings := getattr(event, "settings", None):
                environ = {**settings.addresses, **environ}
                secrets.workspace = settings.workspace
                learn_environment(secrets, environ, home)
                learn_env_files(secrets, Path(settings.workspace))
        for sign_in in opening.sign_ins.values():
            sign_in.redact_with(secrets)
        for actor, event in opening.events:
            journal.append(actor, event)
        held = (options, home, environ, secrets, folds, journal, leases, first_seq)
        yield HeldRun(
            *held, opening.crashed, presence.by_worker, opening.files_as_logged, opening.sign_ins
        )


async def fork_aside(
    parent: RunInfo, folder: Path | None, home: Home, environ: Mapping[str, str]
) -> RunState:
    """Fork a run at its head, and leave the fork waiting."""
    options = ProgramInput(
        folder, resume=parent.id, fork_at=parent.head, home=home, environ=environ
    )
    async with hold_run(None, options, FrontendPresence(), Secrets(), shown=False) as held_run:
        held_run.journal.append(HOST, RunFinished(RunOutcome.WAITING, reason="It was just forked."))
        sign(held_run.journal, home, environ)
        await held_run.journal.flush()
    return held_run.folds.run


@asynccontextmanager
async def amend(store: Store, info: RunInfo, home: Home | None = None) -> AsyncIterator[Journal]:
    """Append to a run that has no writer, without resuming it. Raises RunHeld if it has one."""
    home = home or Home.locate(os.environ)
    signing_key(home.data, os.environ)
    with ExitStack() as leases:
        info = await trio.to_thread.run_sync(hold, store, info, leases)
        run = await trio.to_thread.run_sync(fold_run, store, info)
        secrets = Secrets()
        learn_environment(secrets, os.environ, home)
        journal = Journal(store, info, run, run.evolve, secrets, creates=False)
        yield journal
        if run.seq > info.head:
            sign(journal, home, os.environ)
        await journal.flush()


def sign(journal: Journal, home: Home, environ: Mapping[str, str]) -> None:
    """Sign the head of the chain, in the commit that holds it."""
    run = journal.run
    # The key was usable at the start. If it has gone since, the events matter more than their
    # signature, whose absence `verify` reports.
    with suppress(UsageError):
        journal.seal(seal_head(home.data, environ, run.uid, run.seq, run.hash))
