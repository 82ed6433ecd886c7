"""Gets a worker the files of a run: the folder if it is here, else a clone and the log."""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.processes.no_forge import NOWHERE
from playbill_actors.runs.listing import fold_run
from playbill_actors.runs.own_folder import awaits_worktree
from playbill_actors.workspace.committed import no_submodules_note
from playbill_actors.workspace.git import GitError, Repository, ask_git, git
from playbill_actors.workspace.network_git import network_git
from playbill_actors.workspace.restore import lay_out, restore_files
from playbill_events.classes import frozen
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import UsageError
from playbill_events.files import FilesBased, logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_events.trials import TrialPlanned
from playbill_hosts.fleet.sources import Remote
from playbill_projections.run_state import RunState
from playbill_projections.text import some_names

GIT_SECONDS = 1800
_PROTOCOLS = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}


@frozen
class Workspace:
    """The folder that a run goes on in, and notes for its log on how it was made."""

    folder: Path
    notes: list[str]


async def provide(
    store: Store, info: RunInfo, source: str, base: FilesBased | None, home: Home, *, moved: bool
) -> Workspace:
    """`moved` says that the run last worked on another machine. Raises UsageError."""

    def restore(folder: Path) -> list[str]:
        return restore_files(store, info, info.head, folder, fork=False, home=home) if base else []

    folder, run = Path(info.workspace), await trio.to_thread.run_sync(fold_run, store, info)
    if run.trial and not os.path.isdir(folder):
        return await _for_try(store, info, run.trial, source, base, home)
    homeless = awaits_worktree(run, folder, home)
    if homeless and home.is_local:
        # Opening the run makes its worktree.
        return Workspace(folder, [])
    if folder.is_absolute() and os.path.isdir(folder) and not homeless:
        try:
            # The same path on two machines may be one shared folder, or two checkouts.
            return Workspace(
                folder, await trio.to_thread.run_sync(restore, folder) if moved else []
            )
        except UsageError as error:
            return Workspace(folder, [f"Going on with {folder} as it is. {error}"])
    whole = base is not None and base.revision is None
    start = (base and base.revision) or (run.queued.branch_from if run.queued else "")
    local = await trio.to_thread.run_sync(_at_hand, run, start) if run.branch else None
    if not (source or whole or local):
        raise UsageError(
            f"This worker has no folder {folder}, and the run has no git origin to clone. Submit "
            "a git URL, or a folder that every worker has."
        )
    # A new name each time, so that a clone which another worker has overtaken is never reused.
    home.clones.mkdir(mode=0o700, parents=True, exist_ok=True)
    root = Path(tempfile.mkdtemp(prefix=f"{info.id}-", dir=home.clones))
    try:
        if whole:
            (target := root / (folder.name or "files")).mkdir()
            notes: list[str] = []
        elif local:
            target, notes = await trio.to_thread.run_sync(_clone_here, local, start, root)
        else:
            target, notes = await _clone(Remote.parse(source), base, root)
        if run.branch and not whole:
            await _git(target, "checkout", "--quiet", "--no-track", "-B", run.branch, "HEAD")
        elif base is None and folder.is_absolute() and not folder.is_relative_to(home.clones):
            notes.append(f"{folder} is not on this worker, so what it had uncommitted is not here.")
        return Workspace(target, notes + await trio.to_thread.run_sync(restore, target))
    except BaseException:
        shutil.rmtree(root, ignore_errors=True)
        raise


def original_of(store: Store, trial: TrialPlanned) -> RunInfo:
    if (original := store.run(trial.original_uid)) is None:
        raise UsageError(f"Run {trial.original}, whose work it does again, has been pruned.")
    return near_original(original, trial)


def near_original(info: RunInfo, trial: TrialPlanned) -> RunInfo:
    """The run, such that its commit is also sought in the person's repository."""
    return evolve(info, summary=info.summary | {"origin": trial.folders[-1]})


async def _for_try(
    store: Store,
    info: RunInfo,
    trial: TrialPlanned,
    source: str,
    base: FilesBased | None,
    home: Home,
) -> Workspace:
    """The files with which the original began; or once the try has its own in the log, those."""
    of, upto = (near_original(info, trial), info.head) if base else (original_of(store, trial), 0)
    home.clones.mkdir(mode=0o700, parents=True, exist_ok=True)
    root = Path(tempfile.mkdtemp(prefix=f"{info.id}-", dir=home.clones))
    target = root / Path(info.workspace).name
    try:
        try:
            notes = await trio.to_thread.run_sync(lay_out, store, of, upto, target, home)
        except UsageError:
            if not source:
                raise
            bases = (r.event for r in store.records(of) if isinstance(r.event, FilesBased))
            target, notes = await _clone(Remote.parse(source), base or next(bases), root)
            restore = partial(restore_files, store, of, upto, target, fork=False, home=home)
            notes += await trio.to_thread.run_sync(restore)
        await trio.to_thread.run_sync(_refuse_pushes, target, root)
    except BaseException:
        shutil.rmtree(root, ignore_errors=True)
        raise
    return Workspace(target, notes)


def _refuse_pushes(folder: Path, root: Path) -> None:
    """A push URL of its own wins over any that the person's configuration would make."""
    repository = Repository.around(folder)
    if repository and root in repository.top.parents and ask_git(folder, "remote"):
        git(folder, "config", "remote.origin.pushurl", NOWHERE)


def _at_hand(run: RunState, start: str) -> Repository | None:
    """The repository that a task was submitted in, if it is here. It may have unpushed commits."""
    origin = Path(run.settings.origin or run.settings.workspace)
    repository = Repository.around(origin) if origin.is_absolute() and origin.is_dir() else None
    return repository if repository and repository.has(start) else None


def _clone_here(repository: Repository, start: str, root: Path) -> tuple[Path, list[str]]:
    top = root / (repository.top.name or "repository")
    try:
        repository.clone(start, top)
        missing = evolve(repository, folder=repository.top).fill_submodules(start, top, {})
        (top / repository.prefix).mkdir(parents=True, exist_ok=True)
    except (GitError, OSError) as error:
        raise UsageError(f"The worker cannot clone {repository.top}: {error}") from None
    notes = [no_submodules_note([*map(logged_name, missing)])] if missing else []
    return top / repository.prefix, [f"Cloned {repository.top} into {top}.", *notes]


def discard(folder: Path, home: Home, store: Store, info: RunInfo) -> str | None:
    """Remove the clone that holds this folder, if a worker made it. Says why if it must stay."""
    if home.clones not in folder.parents:
        return None
    run = fold_run(store, store.run(info.uid) or info)
    withheld = [path for path, each in run.changes.items() if each.after and each.after.withheld]
    if withheld or run.unrecorded.stopped:
        return f"kept {folder}, because the log lacks {some_names(withheld) or 'some of its files'}"
    events = (record.event for record in store.records(store.run(info.uid) or info))
    commits = [event for event in events if isinstance(event, CommitsRecorded)]
    if commits and (why := commits[-1].withheld):
        return f"kept {folder}. The log lacks its commits, because {why}"
    shutil.rmtree(home.clones / folder.relative_to(home.clones).parts[0], ignore_errors=True)
    return None


async def _clone(remote: Remote, base: FilesBased | None, root: Path) -> tuple[Path, list[str]]:
    top = root / remote.name
    await _git(root, "clone", "--quiet", "--", remote.url, str(top))
    revision = base and base.revision
    try:
        # The branch first, so that a run which pushes still stands on it after a takeover.
        if remote.revision:
            await _git(top, "checkout", "--quiet", remote.revision, "--")
    except UsageError:
        if not revision:
            raise
    if revision:
        await _git(top, "reset", "--quiet", "--hard", revision, "--")
    target = top / (base.prefix if base else remote.folder)
    if not (target.is_dir() and target.resolve().is_relative_to(top)):
        raise UsageError(f"{remote.url} has no folder {target.relative_to(top)}.")
    return target, [f"Cloned {remote.url} into {top}."]


async def _git(folder: Path, *arguments: str) -> None:
    try:
        with trio.fail_after(GIT_SECONDS):
            done = await network_git(
                folder, *arguments, environ=os.environ | _PROTOCOLS, own_session=True
            )
    except OSError as error:
        raise UsageError(f"The worker cannot run git: {error.strerror}.") from None
    except trio.TooSlowError:
        raise UsageError(f"git {arguments[0]} took over {GIT_SECONDS // 60} minutes.") from None
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"git {arguments[0]} failed on the worker: {reason}")
