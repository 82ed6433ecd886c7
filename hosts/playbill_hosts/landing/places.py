"""Chooses the checkout that a run lands in, and lets one landing at a time into a repository."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.workspace.git import Repository
from playbill_events.errors import UsageError
from playbill_events.store.rows import RunInfo
from playbill_projections.text import some_names


def repository_for(info: RunInfo, folder: Path | None, home: Home) -> Repository:
    """That of `folder`, or else the one that the run was made from, or else the current one."""
    origin = info.summary.get("origin") if info.workspace else None
    for place in filter(None, (folder, origin and Path(origin), None if folder else Path.cwd())):
        place = place.resolve()
        if place.is_dir() and not place.is_relative_to(home.worktrees):
            tops = (each for each in (place, *place.parents) if os.path.lexists(each / ".git"))
            if (top := next(tops, None)) and (found := Repository.at(top)):
                return found
    raise UsageError(
        f"{folder or Path.cwd()} is in no git repository. Go to the checkout to land in, or name "
        "it with -C."
    )


def destination(runs: Sequence[RunInfo], home: Home, folder: Path | None = None) -> str:
    """In words, where `land` puts these runs. It blocks."""
    samples = {info.workspace and info.summary.get("origin"): info for info in runs}.values()
    found = dict.fromkeys(repository_for(info, folder, home) for info in samples)
    return some_names([f"{each.branch() or 'no branch'} in {each.top}" for each in found], 3)


def is_same(one: Repository, other: Repository) -> bool:
    """Two work trees of one repository count as the same."""
    return one.object_folder.resolve() == other.object_folder.resolve()


@contextmanager
def alone_in(repository: Repository, home: Home, say: Callable[[str], object]) -> Iterator[Path]:
    """Wait for other landings in the repository. Gives a folder that is ours until the end."""
    name = sha256(os.fsencode(repository.object_folder.resolve())).hexdigest()[:12]
    folder = home.data.resolve() / "landing" / name
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"Waiting for another landing in {repository.top}.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder
