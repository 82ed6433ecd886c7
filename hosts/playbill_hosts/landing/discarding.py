"""Removes a run's worktree and branch, and keeps its log."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress

import trio

from playbill_actors.config.home import Home
from playbill_actors.host.remote import withdraw_requests
from playbill_actors.processes.commands import end_orphans
from playbill_actors.runs.names import user_name
from playbill_actors.runtime.context import copies_of
from playbill_actors.workspace.git import ask_git
from playbill_actors.workspace.isolation import folder_in, half_made
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError, RunHeld
from playbill_events.landing import RunDiscarded
from playbill_events.run import RunFinished, RunOutcome
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.batch_end import ending_without_writer
from playbill_hosts.landing.history import History
from playbill_hosts.landing.readiness import has_own_folder
from playbill_hosts.landing.results import Result
from playbill_hosts.landing.stopped import StoppedRun, as_of_now, hold_stopped, result_for
from playbill_hosts.landing.trash import throw_away
from playbill_hosts.landing.work import start_of
from playbill_hosts.landing.worktree import Contents, Worktree
from playbill_projections.text import count, some_names


def discard(
    store: Store, home: Home, runs: Sequence[RunInfo], *, force: bool = False
) -> Iterator[Result]:
    """A result for each run, as it is dealt with. It blocks, so call it in a thread of its own.

    With `force`, what only the worktree or the branch holds goes too.
    """

    async def one(info: RunInfo) -> Result:
        info = as_of_now(store, info)
        ends = info.summary["status"] in ("waiting", "crashed")
        ending = ending_without_writer(store, info, home) if ends else nullcontext()
        async with ending, hold_stopped(store, info, home) as held:
            return await _discard(held, home, force)

    for info in runs:
        try:
            yield trio.run(one, info)
        except RunHeld as error:
            yield result_for(info, home, "held", str(error))
        except (PlaybillError, OSError) as error:
            yield result_for(info, home, "refused", str(error))


async def _discard(held: StoppedRun, home: Home, force: bool) -> Result:
    journal, run, worktree = held.journal, held.run, held.worktree
    if run.status == "queued":
        raise PlaybillError(f"It is queued. `playbill cancel {run.id}` stops it first.")
    if not (has_own_folder(run) or run.parent or journal.info.imported):
        raise PlaybillError(
            f"It has no worktree or branch. `playbill undo {run.id}` puts back its files."
        )
    if run.status == "running":
        await end_orphans(run.uid)
    tip = worktree.branch_tip() if worktree else None
    there = bool(worktree and (tip or worktree.exists))
    if run.landing.state in ("landed", "discarded") and not there:
        return result_for(journal.info, home, "already", f"It was {run.landing.state} already.")
    contents = worktree.contents(held.history, held.secrets) if worktree and not force else None
    if worktree and contents and (lost := only_there(worktree, contents, held.history)):
        raise PlaybillError(
            f"Its log lacks {lost}, in {worktree.folder if worktree.exists else worktree.branch}. "
            f"Save what you need; `playbill discard {run.id} --force` then removes the rest."
        )
    if run.status in ("running", "waiting"):
        withdraw_requests(journal)
        journal.append(HOST, RunFinished(RunOutcome.ABORTED, reason="discarded"))
    if run.landing.state not in ("landed", "discarded"):
        journal.append(HOST, RunDiscarded(user_name(), tip or ""))
    await journal.flush()
    drop_copies(home, run.uid, held.history.tries)
    if worktree and (stays := worktree.remove(home)):
        return result_for(journal.info, home, "refused", stays)
    removed = "Removed its worktree and branch" if there else "It has no worktree here"
    return result_for(journal.info, home, "discarded", f"{removed}. Its log is kept.")


def drop_copies(home: Home, uid: str, tries: Iterable[str]) -> None:
    """Remove the copies of a stopped run's tries. That of a parallel item may hold wanted work."""
    copies = copies_of(home, uid)
    for copy in {*half_made(copies), *(folder_in(copies, item) for item in tries)}:
        if copy.exists():
            throw_away(copy, home)
    with suppress(OSError):
        copies.rmdir()


def only_there(worktree: Worktree, contents: Contents, history: History) -> str:
    """In words, what removing the worktree and the branch would lose. Empty if nothing."""
    run, repository = worktree.run, worktree.repository
    landed = run.landing.finished if run.landing.state == "landed" else None
    start = landed.tip if landed and repository.has(landed.tip) else start_of(run, history)
    if not repository.has(start):
        start = ask_git(repository.top, "merge-base", "HEAD", contents.commit) or contents.commit
    paths = worktree.unlogged(contents, history, start) + worktree.ignored_by_hand(history)
    commits = worktree.commits_by_hand(history, start)
    lost = [some_names(paths)] if paths else []
    lost += [f"{count(len(commits), 'commit')} made by hand"] if commits else []
    return ", and ".join(lost)
