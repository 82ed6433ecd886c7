"""Gets a worker the files of a run: the folder if it is here, else a clone and the log."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import trio
from attrs import frozen

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import fold_run
from playbill_actors.workspace.git import user_environ
from playbill_actors.workspace.restore import restore_files
from playbill_events.errors import UsageError
from playbill_events.files import FilesBased
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.sources import Remote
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

    folder = Path(info.workspace)
    if folder.is_absolute() and os.path.isdir(folder):
        try:
            # The same path on two machines may be one shared folder, or two checkouts.
            return Workspace(
                folder, await trio.to_thread.run_sync(restore, folder) if moved else []
            )
        except UsageError as error:
            return Workspace(folder, [f"Going on with {folder} as it is. {error}"])
    whole = base is not None and base.revision is None
    if not (source or whole):
        raise UsageError(
            f"This worker has no folder {folder}, and the run has no git origin to clone. Submit "
            "a git URL, or a folder that every worker has."
        )
    # A new name each time, so that a clone which another worker has overtaken is never reused.
    clones(home).mkdir(mode=0o700, parents=True, exist_ok=True)
    root = Path(tempfile.mkdtemp(prefix=f"{info.id}-", dir=clones(home)))
    try:
        if whole:
            (target := root / (folder.name or "files")).mkdir()
            notes: list[str] = []
        else:
            target, notes = await _clone(Remote.parse(source), base, root)
        if base is None and folder.is_absolute() and not folder.is_relative_to(clones(home)):
            notes.append(f"{folder} is not on this worker, so what it had uncommitted is not here.")
        return Workspace(target, notes + await trio.to_thread.run_sync(restore, target))
    except BaseException:
        shutil.rmtree(root, ignore_errors=True)
        raise


def clones(home: Home) -> Path:
    return home.data.resolve() / "clones"


def discard(folder: Path, home: Home, store: Store, info: RunInfo) -> str | None:
    """Remove the clone that holds this folder, if a worker made it. Says why if it must stay."""
    if clones(home) not in folder.parents:
        return None
    run = fold_run(store, store.run(info.uid) or info)
    withheld = [path for path, each in run.changes.items() if each.after and each.after.withheld]
    if withheld or run.unrecorded.stopped:
        return f"kept {folder}, because the log lacks {some_names(withheld) or 'some of its files'}"
    shutil.rmtree(clones(home) / folder.relative_to(clones(home)).parts[0], ignore_errors=True)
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
    """A process of trio's, because a worker that is told to stop must end a long clone."""
    try:
        with trio.fail_after(GIT_SECONDS):
            done = await trio.run_process(
                ["git", *arguments],
                cwd=folder,
                env=user_environ() | _PROTOCOLS,
                stdout=subprocess.DEVNULL,
                capture_stderr=True,
                check=False,
                start_new_session=True,
            )
    except OSError as error:
        raise UsageError(f"The worker cannot run git: {error.strerror}.") from None
    except trio.TooSlowError:
        raise UsageError(f"git {arguments[0]} took over {GIT_SECONDS // 60} minutes.") from None
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"git {arguments[0]} failed on the worker: {reason}")
