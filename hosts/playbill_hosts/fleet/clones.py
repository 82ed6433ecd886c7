"""Makes and removes a worker's clones, which are under its home. Failures are UsageErrors."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.processes.no_forge import NOWHERE
from playbill_actors.runs.listing import fold_run
from playbill_actors.workspace.committed import no_submodules_note
from playbill_actors.workspace.git import GitError, Repository, ask_git, git
from playbill_actors.workspace.network_git import network_git
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import UsageError, cannot
from playbill_events.files import FilesBased, logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.fleet.sources import Remote
from playbill_projections.text import some_names

GIT_SECONDS = 1800
_PROTOCOLS = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}


@contextmanager
def new_root(home: Home, run_id: str) -> Iterator[Path]:
    """An empty folder to clone into, which is removed if the block fails."""
    # A new name each time, so that a clone which another worker has overtaken is never reused.
    home.clones.mkdir(mode=0o700, parents=True, exist_ok=True)
    root = Path(tempfile.mkdtemp(prefix=f"{run_id}-", dir=home.clones))
    try:
        yield root
    except BaseException:
        shutil.rmtree(root, ignore_errors=True)
        raise


async def of_remote(remote: Remote, base: FilesBased | None, root: Path) -> tuple[Path, list[str]]:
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


def of_local(repository: Repository, start: str, root: Path) -> tuple[Path, list[str]]:
    top = root / (repository.top.name or "repository")
    try:
        repository.clone(start, top)
        missing = evolve(repository, folder=repository.top).fill_submodules(start, top, {})
        (top / repository.prefix).mkdir(parents=True, exist_ok=True)
    except (GitError, OSError) as error:
        raise UsageError(cannot(f"clone {repository.top} on the worker", error)) from None
    notes = [no_submodules_note([*map(logged_name, missing)])] if missing else []
    return top / repository.prefix, [f"Cloned {repository.top} into {top}.", *notes]


def refuse_pushes(folder: Path, root: Path) -> None:
    """A push URL of its own wins over any that the person's configuration would make."""
    repository = Repository.around(folder)
    if repository and root in repository.top.parents and ask_git(folder, "remote"):
        git(folder, "config", "remote.origin.pushurl", NOWHERE)


def remove(folder: Path, home: Home, store: Store, info: RunInfo) -> str | None:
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


async def start_branch(folder: Path, branch: str) -> None:
    await _git(folder, "checkout", "--quiet", "--no-track", "-B", branch, "HEAD")


async def _git(folder: Path, *arguments: str) -> None:
    try:
        with trio.fail_after(GIT_SECONDS):
            done = await network_git(
                folder, *arguments, environ=os.environ | _PROTOCOLS, own_session=True
            )
    except OSError as error:
        raise UsageError(
            f"The worker cannot run git: {error.strerror}. Install git on its machine."
        ) from None
    except trio.TooSlowError:
        raise UsageError(f"git {arguments[0]} took over {GIT_SECONDS // 60} minutes.") from None
    if done.returncode:
        reason = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"git {arguments[0]} failed on the worker: {reason}")
