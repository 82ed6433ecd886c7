"""Gets a worker the files of a run: the folder if it is here, else a clone and the log."""

import os
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import fold_run
from playbill_actors.runs.own_folder import awaits_worktree
from playbill_actors.workspace.git import Repository
from playbill_actors.workspace.restore import lay_out, restore_files
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.files import FilesBased
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_events.trials import TrialPlanned
from playbill_hosts.fleet import clones
from playbill_hosts.fleet.sources import Remote
from playbill_projections.run_state import RunState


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
    with clones.new_root(home, info.id) as root:
        if whole:
            (target := root / (folder.name or "files")).mkdir()
            notes: list[str] = []
        elif local:
            target, notes = await trio.to_thread.run_sync(clones.of_local, local, start, root)
        else:
            target, notes = await clones.of_remote(Remote.parse(source), base, root)
        if run.branch and not whole:
            await clones.start_branch(target, run.branch)
        elif base is None and folder.is_absolute() and not folder.is_relative_to(home.clones):
            notes.append(f"{folder} is not on this worker, so what it had uncommitted is not here.")
        return Workspace(target, notes + await trio.to_thread.run_sync(restore, target))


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
    with clones.new_root(home, info.id) as root:
        target = root / Path(info.workspace).name
        try:
            notes = await trio.to_thread.run_sync(lay_out, store, of, upto, target, home)
        except UsageError:
            if not source:
                raise
            bases = (r.event for r in store.records(of) if isinstance(r.event, FilesBased))
            target, notes = await clones.of_remote(Remote.parse(source), base or next(bases), root)
            restore = partial(restore_files, store, of, upto, target, fork=False, home=home)
            notes += await trio.to_thread.run_sync(restore)
        await trio.to_thread.run_sync(clones.refuse_pushes, target, root)
    return Workspace(target, notes)


def _at_hand(run: RunState, start: str) -> Repository | None:
    """The repository that a task was submitted in, if it is here. It may have unpushed commits."""
    origin = Path(run.settings.origin or run.settings.workspace)
    repository = Repository.around(origin) if origin.is_absolute() and origin.is_dir() else None
    return repository if repository and repository.has(start) else None
