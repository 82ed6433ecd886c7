"""Takes hold of runs that have stopped, so that nothing resumes one while its files are handled."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import trio

from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.config.home import Home
from playbill_actors.host.remote import log_inbox
from playbill_actors.runs.holding import amend
from playbill_actors.runs.listing import is_live
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import Secrets
from playbill_events.classes import frozen
from playbill_events.errors import RunHeld
from playbill_events.files import logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import wake_worker
from playbill_hosts.landing.history import History
from playbill_hosts.landing.results import Outcome, Result
from playbill_hosts.landing.worktree import Worktree
from playbill_projections.run_state import RunState
from playbill_projections.text import one_line

PATIENCE = 5.0
"""Seconds to wait for the lease of a run that has stopped. Its worker may still be tidying up."""


@frozen
class StoppedRun:
    """A run whose lease we hold."""

    journal: Journal
    history: History
    worktree: Worktree | None
    secrets: Secrets

    @property
    def run(self) -> RunState:
        return self.journal.run


@asynccontextmanager
async def hold_stopped(store: Store, info: RunInfo, home: Home) -> AsyncIterator[StoppedRun]:
    """Raises RunHeld."""
    async with AsyncExitStack() as stack:
        deadline = trio.current_time() + PATIENCE
        while True:
            try:
                journal = await stack.enter_async_context(amend(store, info, home))
                break
            except RunHeld:
                if is_live(store, info) or trio.current_time() > deadline:
                    raise
                await trio.sleep(0.05)
        secrets = Secrets()
        secrets.workspace = journal.info.workspace
        learn_environment(secrets, os.environ, home)
        if journal.info.workspace:
            for folder in filter(None, (journal.info.workspace, journal.run.settings.origin)):
                learn_env_files(secrets, Path(folder))
        worktree = Worktree.of(journal.run, journal.info, home)
        yield StoppedRun(journal, History.read(store, journal.info), worktree, secrets)
        # Whoever sent something meanwhile took us for the run's writer.
        status = journal.run.status
        await log_inbox(journal)
    if status != journal.run.status == "queued":
        wake_worker(home, [info.uid])


def result_for(
    info: RunInfo,
    home: Home,
    outcome: Outcome,
    message: str,
    *notes: str | None,
    commit: str | None = None,
    obstacle: str | None = None,
    paths: tuple[str, ...] = (),
) -> Result:
    said, *noted = (one_line(home.worded(logged_name(t)), 2000) for t in (message, *notes) if t)
    title = str(info.summary.get("title", info.id))
    return Result(info.id, title, outcome, said, commit, obstacle, paths, tuple(noted))
