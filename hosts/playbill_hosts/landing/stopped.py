"""Takes hold of runs that have stopped, so that nothing resumes one while its files are handled."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.host.remote import log_inbox
from playbill_actors.runs.listing import summary_of
from playbill_actors.runs.local_secrets import local_secrets
from playbill_actors.runs.stopped import amend_stopped
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_events.classes import frozen
from playbill_events.files import logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import wake_worker
from playbill_hosts.landing.history import History
from playbill_hosts.landing.results import MENDABLE, Outcome, Result
from playbill_hosts.landing.worktree import Worktree
from playbill_projections.run_state import RunState
from playbill_projections.text import one_line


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

    @property
    def prefix(self) -> str:
        """The way from the top of the repository to the run's folder."""
        return base.prefix if (base := self.history.changes.base) else ""

    @property
    def has_logged_commits(self) -> bool:
        """Whether the log's commits hold all its work, and may be taken.

        A stranger's may not, because `diff` would not show all that they hold.
        """
        is_ours = not self.journal.info.imported
        return bool(self.run.branch) and self.history.is_committed and is_ours


@asynccontextmanager
async def hold_stopped(store: Store, info: RunInfo, home: Home) -> AsyncIterator[StoppedRun]:
    """Raises RunHeld."""
    async with amend_stopped(store, info, home) as journal:
        workspace = journal.info.workspace
        secrets = local_secrets(
            home, workspace, workspace, workspace and journal.run.settings.origin
        )
        worktree = Worktree.of(journal.run, journal.info, home)
        yield StoppedRun(journal, History.read(store, journal.info), worktree, secrets)
        # Whoever sent something meanwhile took us for the run's writer.
        status = journal.run.status
        await log_inbox(journal)
    if status != journal.run.status == "queued":
        wake_worker(home, [info.uid])


def as_of_now(store: Store, info: RunInfo) -> RunInfo:
    """The run's row, with its live status."""
    info = store.run(info.uid) or info
    return evolve(info, summary=summary_of(store, info))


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


def not_yet_mended(run: RunState, info: RunInfo, home: Home) -> Result:
    """The refusal of a run that `is_handed_back`, whose files may be half merged."""
    last = run.landing.refusal
    obstacle = last.obstacle if last and last.obstacle in MENDABLE else "conflict"
    return result_for(info, home, "refused", "Its agent has yet to mend it.", obstacle=obstacle)
