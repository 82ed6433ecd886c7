"""Finds what a run has to land: in its worktree if that is here, and else in its log."""

from contextlib import suppress
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.commits import put_commits
from playbill_actors.workspace.disk import check_path
from playbill_actors.workspace.git import (
    Repository,
    TreeEntry,
    ask_git,
    git,
    is_ancestor,
    output_line,
)
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.files import FileVersion, disk_name
from playbill_events.landing import LandingFinished
from playbill_hosts.landing.checkout import Checkout
from playbill_hosts.landing.history import History
from playbill_hosts.landing.places import is_same
from playbill_hosts.landing.stopped import StoppedRun
from playbill_hosts.landing.trees import commit_with
from playbill_hosts.landing.worktree import Contents
from playbill_projections.changes import Load
from playbill_projections.run_state import RunState
from playbill_projections.text import some_names


@frozen
class Work:
    """Two commits. What differs between them is to be landed."""

    base: str
    tip: str
    contents: Contents | None = None
    """The worktree's, if they were taken from there."""
    notes: tuple[str, ...] = ()
    """On what the log may have missed, if they were taken from that."""


def find_work(held: StoppedRun, checkout: Checkout, head: str, home: Home) -> Work | None:
    """What has not been landed yet. Raises PlaybillError if it cannot be had in this checkout."""
    repository, worktree, run = checkout.repository, held.worktree, held.run
    ours = worktree and is_same(worktree.repository, repository)
    if worktree and ours and (contents := worktree.contents(held.history, held.secrets)):
        base = _base_of(repository, run, start_of(run, held.history), contents.commit, head)
        return Work(base, contents.commit, contents)
    workspace = Path(held.journal.info.workspace)
    here = workspace.is_relative_to(checkout.top) and workspace.is_dir()
    if here and not (run.branch or workspace.is_relative_to(home.data.resolve())):
        raise PlaybillError(
            "It worked in this checkout, so its changes are here already, for you to commit. "
            "A run with --worktree has a branch to land."
        )
    after = run.landing.finished_at if last_landing(held, repository, head) else 0
    if after and run.landing.state == "landed":
        return None
    work = in_log(repository, held.history, after, held.journal.store.blob)
    if tip := _logged_tip(held, repository):
        return Work(_base_of(repository, run, start_of(run, held.history), tip, head), tip)
    caveats = held.history.changes.unrecorded(after).caveats()
    return work and evolve(work, notes=tuple(each.text for each in caveats if each.loss))


def _logged_tip(held: StoppedRun, repository: Repository) -> str | None:
    """The last commit of a task's branch, which may also have files that were not recorded."""
    run, journal = held.run, held.journal
    with suppress(UsageError):
        if held.has_logged_commits and not (run.landing.onto or run.landing.finished):
            return put_commits(journal.store, journal.info, repository.top)
    return None


def last_landing(held: StoppedRun, repository: Repository, head: str) -> LandingFinished | None:
    """One that a bundle tells of counts only if this branch has it."""
    landing = held.run.landing
    if (finished := landing.finished) and landing.finished_at <= held.journal.info.imported:
        here = repository.has(finished.commit)
        return finished if here and is_ancestor(repository.top, finished.commit, head) else None
    return finished


def start_of(run: RunState, history: History) -> str:
    """The commit at which the run's files began, if the log says."""
    base = history.tree.base
    return (base and base.revision) or (run.queued.branch_from if run.queued else "")


def _base_of(repository: Repository, run: RunState, start: str, tip: str, head: str) -> str:
    """Only what came after `start` is the run's, whatever else its branch has that `head` lacks."""
    top = repository.top
    if run.landing.onto:
        start = run.landing.onto
    elif landed := run.landing.finished:
        if is_ancestor(top, landed.commit, tip):
            start = landed.commit
        elif repository.has(landed.tip):
            return landed.tip
    shared = ask_git(top, "merge-base", head, tip)
    if shared != start and repository.has(start) and is_ancestor(top, start, tip):
        # A person or the agent may have merged the branch's newer commits in.
        return shared if shared and is_ancestor(top, start, shared) else start
    if shared is None:
        raise PlaybillError("Its branch shares no commit with this one.")
    return shared


def in_log(repository: Repository, history: History, after: int, load: Load) -> Work | None:
    """The run's own changes after an event. None if it made none."""
    base, top = history.changes.base, repository.top
    changes = [trail.net for trail in history.changes.trails(after) if trail.differs]
    lacking = [each.path for each in changes if each.after and not each.after.content]
    if (stopped := history.changes.unrecorded().stopped) or lacking:
        what = "its later changes" if stopped else some_names(lacking)
        raise PlaybillError(
            f"Its files are not here, and its log lacks {what}. `playbill show` says why. "
            "Land it on the machine where it worked."
        )
    if base is None or not changes:
        return None
    if not base.revision:
        raise PlaybillError("It worked in a folder with no git. `playbill diff` gives its patch.")
    if not repository.has(base.revision):
        raise PlaybillError(
            f"It began at the commit {base.revision[:12]}, which {top} does not have. "
            "Fetch it, or name the right checkout with -C."
        )
    committed, submodules = repository.tree(base.revision)
    befores: dict[str, TreeEntry | None] = {}
    afters: dict[str, TreeEntry | None] = {}

    def store(path: str, version: FileVersion | None, crlf: bool) -> TreeEntry | None:
        if version is None or version.content is None:
            return committed.get(path) if version else None
        content = load(version.content.id)
        content = content.replace(b"\r\n", b"\n") if crlf else content
        how = "--no-filters" if version.mode == "link" else f"--path={path}"
        return version.mode, output_line(
            git(top, "hash-object", "-w", how, "--stdin", stdin=content)
        )

    for change in changes:
        check_path(path := disk_name(base.prefix + change.path))
        if inner := next((each for each in submodules if path.startswith(f"{each}/")), None):
            raise PlaybillError(f"It changed files in the submodule {inner}, which cannot land.")
        befores[path] = store(path, change.before, change.path in base.crlf)
        afters[path] = store(path, change.after, change.path in base.crlf)
    return Work(commit_with(top, base.revision, befores), commit_with(top, base.revision, afters))
