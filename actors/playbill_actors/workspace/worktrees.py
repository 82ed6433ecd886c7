"""`--worktree`: a run works in a git worktree of its own, and leaves a branch.

This is the one place that writes to the user's repository: a branch, and the worktree's entry.
"""

import os
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.workspace.git import GitError, Repository, ask_git, git
from playbill_events.errors import UsageError

_BRANCHES = "playbill/"
_GENERATED = [f":(exclude,glob)**/{name}/**" for name in ("__pycache__", "node_modules")]


def open_worktree(workspace: Path, run_id: str, home: Home) -> Path:
    """Check HEAD out on a new branch, and return the folder there that stands for `workspace`."""
    repository = Repository.around(workspace.resolve())
    head = repository.head() if repository else None
    if repository is None or head is None:
        raise UsageError(
            f"--worktree needs a git repository with a commit, and {workspace} is none."
        )
    branch, folder = _BRANCHES + run_id, home.data.resolve() / "worktrees" / run_id
    if ask_git(repository.top, "check-ref-format", "--branch", branch) is None:
        raise UsageError(f"Git allows no branch named {branch}. Choose another --run-id.")
    if folder.exists() or ask_git(repository.top, "rev-parse", "--verify", f"refs/heads/{branch}"):
        raise UsageError(f"The branch {branch} or its worktree exists. Choose another --run-id.")
    try:
        home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
        git(
            repository.top,
            "worktree",
            "add",
            "-q",
            "--no-checkout",
            "-b",
            branch,
            str(folder),
            head,
        )
        git(folder, "reset", "--quiet", "--hard", config=_without_filters(folder))
        (folder / repository.prefix).mkdir(parents=True, exist_ok=True)
    except (GitError, OSError) as error:
        raise UsageError(f"Cannot make the worktree {folder}: {error}") from None
    return folder / repository.prefix


def leave_branch(workspace: Path, home: Home) -> str | None:
    """Commit a worktree's files to its branch, and say where they are. None for other folders."""
    worktrees = home.data.resolve() / "worktrees"
    if worktrees not in workspace.resolve().parents:
        return None
    run_id = workspace.resolve().relative_to(worktrees).parts[0]
    branch, folder = _BRANCHES + run_id, worktrees / run_id
    if ask_git(folder, "symbolic-ref", "HEAD") != f"refs/heads/{branch}":
        return f"The worktree {folder} is no longer on {branch}, so nothing was committed."
    try:
        _commit(folder, f"Playbill run {run_id}")
    except (GitError, UsageError) as error:
        return f"The changes are in {folder}, but could not be committed. {error}"
    return f"The changes are on the branch {branch}. Its worktree is {folder}."


def _commit(folder: Path, message: str) -> None:
    config = _without_filters(folder)
    git(folder, "add", "--update", config=config)
    git(folder, "add", "--all", "--", ".", *_GENERATED, config=config)
    tree = git(folder, "write-tree", config=config).decode().strip()
    if tree == ask_git(folder, "rev-parse", "HEAD^{tree}"):
        return
    if ask_git(folder, "var", "GIT_COMMITTER_IDENT") is None:
        config += ["user.name=Playbill", "user.email=playbill@localhost"]
    made = git(folder, "commit-tree", "--no-gpg-sign", "-pHEAD", "-m", message, tree, config=config)
    git(folder, "update-ref", "-m", message, "HEAD", made.decode().strip())


def _without_filters(folder: Path) -> list[str]:
    """Settings that switch off the filters which the repository itself configures."""
    words = os.fsdecode(git(folder, "config", "--list", "--show-scope", "--name-only", "-z"))
    pairs = zip(words.split("\0")[::2], words.split("\0")[1::2], strict=False)
    keys = {key for scope, key in pairs if scope in ("local", "worktree")}
    filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
    if any("=" in name for name in filters):
        raise UsageError(f"A git filter of {folder} has `=` in its name. Rename it.")
    off = ("clean=", "smudge=", "process=", "required=false")
    return ["submodule.recurse=false", *(f"{name}.{each}" for name in filters for each in off)]
