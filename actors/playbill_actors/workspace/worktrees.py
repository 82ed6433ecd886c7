"""`--worktree`: a run works in a git worktree of its own, and leaves a branch.

This is the one place that writes to the user's repository: a branch, and the worktree's entry.
"""

import os
from collections.abc import Collection
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.workspace.admission import holds_secret
from playbill_actors.workspace.committed import no_submodules_note
from playbill_actors.workspace.disk import read_file
from playbill_actors.workspace.git import GitError, Repository, ask_git, git
from playbill_actors.workspace.survey import MAX_FILE
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.files import logged_name
from playbill_projections.text import some_names

_BRANCHES = "playbill/"
_GENERATED = [f":(exclude,glob)**/{name}/**" for name in ("__pycache__", "node_modules")]


def open_worktree(workspace: Path, run_id: str, home: Home) -> tuple[Path, list[str]]:
    """Check HEAD out on a new branch. Returns the folder that stands for `workspace`, and notes."""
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
        git(folder, "reset", "--quiet", "--hard", config=without_filters(folder))
        missing = evolve(repository, folder=repository.top).fill_submodules(head, folder, {})
        (folder / repository.prefix).mkdir(parents=True, exist_ok=True)
    except (GitError, OSError) as error:
        raise UsageError(f"Cannot make the worktree {folder}: {error}") from None
    return folder / repository.prefix, [
        no_submodules_note([*map(logged_name, missing)])
    ] if missing else []


def leave_branch(
    workspace: Path, home: Home, secrets: Secrets, withheld: Collection[str]
) -> str | None:
    """Commit a worktree's files to its branch, and say where they are. None for other folders.

    Files that hold a secret or are over the size limit stay out, as do those that the log
    `withheld`.
    """
    worktrees = home.data.resolve() / "worktrees"
    if worktrees not in workspace.resolve().parents:
        return None
    run_id = workspace.resolve().relative_to(worktrees).parts[0]
    branch, folder = _BRANCHES + run_id, worktrees / run_id
    if ask_git(folder, "symbolic-ref", "HEAD") != f"refs/heads/{branch}":
        return f"The worktree {folder} is no longer on {branch}, so nothing was committed."
    known = {(workspace.resolve() / path).relative_to(folder).as_posix() for path in withheld}
    try:
        left = [
            path for path in _changed(folder) if path in known or _is_private(folder, path, secrets)
        ]
        _commit(folder, f"Playbill run {run_id}", left)
        left += _changed_submodules(folder)
    except (PlaybillError, OSError) as error:
        return f"The changes are in {folder}, but could not be committed. {error}"
    note = f"The changes are on the branch {branch}. Its worktree is {folder}."
    if left:
        note += (
            " These are only in the worktree, because they hold a secret, are too large or are in "
            f"a submodule: {some_names([*map(logged_name, left)])}."
        )
    return note


def uncommitted(
    folder: Path, secrets: Secrets, withheld: Collection[str]
) -> tuple[list[str], list[str]]:
    """What a worktree's HEAD lacks: the files that a commit may hold, and what it may not."""
    changed = _changed(folder)
    apart = [
        path
        for path in changed
        if path in withheld or path.endswith("/") or _is_private(folder, path, secrets)
    ]
    return sorted(set(changed) - set(apart)), apart + _changed_submodules(folder)


def _changed(folder: Path) -> list[str]:
    """The files that differ from HEAD, or are new."""
    config = without_filters(folder)
    git(
        folder,
        "update-index",
        "-q",
        "--unmerged",
        "--ignore-submodules",
        "--refresh",
        config=config,
    )
    listing = git(
        folder, "diff-index", "-z", "--name-only", "--ignore-submodules", "HEAD", config=config
    )
    listing += git(folder, "ls-files", "-zo", "--exclude-standard", "--", ".", *_GENERATED)
    return sorted(set(os.fsdecode(listing).split("\0")[:-1]))


def _is_private(folder: Path, path: str, secrets: Secrets) -> bool:
    if is_secret_file(path):
        learn_env_files(secrets, (folder / path).parent)
    file = read_file(folder, path, MAX_FILE + 1)
    return file is not None and (
        len(file.content) > MAX_FILE or holds_secret(path, file.content, secrets)
    )


def _changed_submodules(folder: Path) -> list[str]:
    repository = Repository.at(folder)
    paths = repository.tree("HEAD")[1] if repository else {}
    return [f"{p}/" for p in paths if Repository.at(folder / p) and _changed(folder / p)]


def _commit(folder: Path, message: str, but: list[str]) -> None:
    config = without_filters(folder)

    def on_paths(*command: str, paths: list[str]) -> None:
        listed = ("--pathspec-from-file=-", "--pathspec-file-nul")
        git(folder, *command, *listed, stdin=os.fsencode("\0".join(paths)), config=config)

    # They are never added, because even an unused object would leave the secret in the repository.
    excluded = [f":(exclude,literal){path}" for path in but]
    if but:
        on_paths("reset", "--quiet", "HEAD", paths=[f":(literal){path}" for path in but])
    on_paths("add", "--update", paths=[":/", *excluded])
    on_paths("add", "--all", paths=[".", *_GENERATED, *excluded])
    tree = git(folder, "write-tree", config=config).decode().strip()
    if tree == ask_git(folder, "rev-parse", "HEAD^{tree}"):
        return
    if ask_git(folder, "var", "GIT_COMMITTER_IDENT") is None:
        config += ["user.name=Playbill", "user.email=playbill@localhost"]
    made = git(folder, "commit-tree", "--no-gpg-sign", "-pHEAD", "-m", message, tree, config=config)
    git(folder, "update-ref", "-m", message, "HEAD", made.decode().strip())


def without_filters(folder: Path) -> list[str]:
    """Settings that switch off the filters which the repository itself configures."""
    words = os.fsdecode(git(folder, "config", "--list", "--show-scope", "--name-only", "-z"))
    pairs = zip(words.split("\0")[::2], words.split("\0")[1::2], strict=False)
    keys = {key for scope, key in pairs if scope in ("local", "worktree")}
    filters = {key.rpartition(".")[0] for key in keys if key.startswith("filter.")}
    if any("=" in name for name in filters):
        raise UsageError(f"A git filter of {folder} has `=` in its name. Rename it.")
    off = ("clean=", "smudge=", "process=", "required=false")
    return ["submodule.recurse=false", *(f"{name}.{each}" for name in filters for each in off)]
