"""Makes the git worktree of a run that has a branch of its own. Everything here blocks."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.committed import no_submodules_note
from playbill_actors.workspace.git import GitError, Repository, ask_git, git, git_names
from playbill_events.errors import UsageError, cannot
from playbill_events.files import logged_name
from playbill_projections.run_state import BRANCHES


def worktree_of(workspace: Path, home: Home) -> Path | None:
    """The top of the worktree of ours that holds a resolved folder."""
    if home.worktrees not in workspace.parents:
        return None
    return home.worktrees / workspace.relative_to(home.worktrees).parts[0]


def open_worktree(workspace: Path, run_id: str, home: Home) -> tuple[Path, list[str]]:
    """Check HEAD out on a new branch. Returns the folder that stands for `workspace`, and notes."""
    repository = Repository.around(workspace.resolve())
    head = repository.head() if repository else None
    if repository is None or head is None:
        raise UsageError(
            f"--worktree needs a git repository with a commit, and {workspace} is none."
        )
    check_unused(repository, [run_id], home, "--run-id")
    return make_worktree(repository, run_id, head, home)


def check_unused(repository: Repository, ids: Sequence[str], home: Home, option: str) -> None:
    """Raise UsageError unless each of these runs could have its branch and its worktree."""
    top, stem = repository.top, BRANCHES.removesuffix("/")
    listing = ask_git(top, "for-each-ref", "--format=%(refname:lstrip=2)", f"refs/heads/{stem}")
    if stem in (taken := set((listing or "").split("\n"))):
        raise UsageError(
            f"Git allows no branch under {BRANCHES} while {top} has a branch named {stem}. "
            f"Rename it with `git branch -m {stem} OTHER`."
        )
    # The ids of a batch differ only in their numbers.
    if ask_git(top, "check-ref-format", "--branch", BRANCHES + ids[0]) is None:
        raise UsageError(f"Git allows no branch named {BRANCHES}{ids[0]}. Choose another {option}.")
    for run_id in ids:
        if (branch := BRANCHES + run_id) in taken or os.path.lexists(home.worktrees / run_id):
            raise UsageError(
                f"The branch {branch} or its worktree exists. Choose another {option}."
            )


def make_worktree(
    repository: Repository, run_id: str, commit: str, home: Home
) -> tuple[Path, list[str]]:
    """Check a commit out on the run's branch, which must be there or nowhere. As `open_worktree`.

    Safe to repeat after a kill, and beside others. The caller holds the run's lease.
    """
    top, branch, folder = repository.top, BRANCHES + run_id, home.worktrees / run_id
    unfinished = _mark(run_id, home)
    tip = ask_git(top, "rev-parse", "--verify", "--quiet", f"refs/heads/{branch}")
    try:
        if tip not in (None, commit) or not (unfinished.exists() or _is_spare(folder, repository)):
            raise UsageError(
                f"The branch {branch} or the worktree {folder} holds other work. Rename or remove "
                "it, and resume the run."
            )
        home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        home.worktrees.mkdir(exist_ok=True)
        unfinished.touch()
        shutil.rmtree(folder, ignore_errors=True)
        with changing_worktrees(home):
            ask_git(top, "worktree", "remove", "--force", "--force", "--", str(folder))
            start = [str(folder), branch] if tip else ["-b", branch, str(folder), commit]
            git(top, "worktree", "add", "-q", "--no-checkout", *start)
        git(folder, "reset", "--quiet", "--hard", config=without_filters(folder))
        missing = evolve(repository, folder=top).fill_submodules(commit, folder, {})
        (folder / repository.prefix).mkdir(parents=True, exist_ok=True)
        unfinished.unlink()
    except (GitError, OSError) as error:
        raise UsageError(cannot(f"make the worktree {folder}", error)) from None
    notes = [no_submodules_note([*map(logged_name, missing)])] if missing else []
    return folder / repository.prefix, notes


def is_made(run_id: str, home: Home) -> bool:
    return os.path.lexists(home.worktrees / run_id) and not _mark(run_id, home).exists()


def _mark(run_id: str, home: Home) -> Path:
    """While this file exists, all that is in the run's worktree is our own unfinished work."""
    return home.worktrees / f"{run_id}+unfinished"


def _is_spare(folder: Path, repository: Repository) -> bool:
    """Whether nothing is there but a clean checkout of the branch, which a kill has left."""
    if not os.path.lexists(folder):
        return True
    own = Repository.at(folder)
    if not own or own.object_folder.resolve() != repository.object_folder.resolve():
        return False
    asked = ("status", "--porcelain", "--ignored", "-unormal")
    clean = not git(folder, *asked, config=without_filters(folder))
    return clean and own.branch() == BRANCHES + folder.name


@contextmanager
def changing_worktrees(home: Home) -> Iterator[None]:
    """Git reads every worktree's entry when it adds one, and fails on one that is half written."""
    descriptor = os.open(home.worktrees, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def without_filters(folder: Path) -> list[str]:
    """Settings that switch off the filters which the repository itself configures."""
    words = git_names(folder, "config", "--list", "--show-scope", "--name-only", "-z")
    pairs = zip(words[::2], words[1::2], strict=False)
    keys = {key for scope, key in pairs if scope in ("local", "worktree")}
    filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
    if any("=" in name for name in filters):
        raise UsageError(f"A git filter of {folder} has `=` in its name. Rename it.")
    off = ("clean=", "smudge=", "process=", "required=false")
    return ["submodule.recurse=false", *(f"{name}.{each}" for name in filters for each in off)]
