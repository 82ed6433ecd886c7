"""The person's checkout. Landing changes it in one step, a fast-forward, and in no other way."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from playbill_actors.workspace.disk import is_folder
from playbill_actors.workspace.git import (
    GitError,
    Repository,
    ask_git,
    git,
    git_names,
    is_ancestor,
    nul_ended,
    output_line,
    stand_in_committer,
)
from playbill_actors.workspace.stamps import folders_of
from playbill_events.classes import frozen
from playbill_events.errors import UsageError

_UNFINISHED = {"MERGE_HEAD": "merge", "CHERRY_PICK_HEAD": "cherry-pick", "REVERT_HEAD": "revert"}

LOCK_SECONDS = 3.0
"""How long a lock of git's is taken for that of a command at work."""


@frozen
class Checkout:
    """A work tree of the person's, on the branch that it had when the landing began."""

    repository: Repository
    """As seen from its top."""
    branch: str

    @classmethod
    def of(cls, repository: Repository) -> "Checkout":
        """Raises UsageError if it can take no commit now."""
        top = repository.top
        branch = (ask_git(top, "symbolic-ref", "--quiet", "HEAD") or "").removeprefix("refs/heads/")
        if not branch:
            raise UsageError(f"{top} is on no branch. Switch to the branch to land on.")
        for name, what in _UNFINISHED.items():
            if repository.index_file.with_name(name).exists():
                raise UsageError(f"{top} is in the middle of a {what}. Finish or abort it first.")
        _wait_for_git(top, branch)
        return cls(Repository.at(top) or repository, branch)

    @property
    def top(self) -> Path:
        return self.repository.top

    def head(self) -> str:
        """Raises UsageError if the person has left the branch."""
        said = ask_git(self.top, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
        if said is None:
            raise UsageError(
                f"The branch {self.branch} of {self.top} has no commit to land on. Make one first."
            )
        commit, _, ref = said.partition("\n")
        if ref != f"refs/heads/{self.branch}":
            raise UsageError(
                f"{self.top} is no longer on {self.branch}, so landing has stopped. "
                "Switch back, and land again."
            )
        return commit

    def commit(self, tree: str, parent: str, message: str) -> str:
        """Make a commit as the person would, signed if theirs are. It is on no branch yet."""
        signs = ask_git(self.top, "config", "--type=bool", "commit.gpgSign") == "true"
        asked = ("commit-tree", *["-S"] * signs, f"-p{parent}", tree)
        text = message.encode(errors="replace")
        config = stand_in_committer(self.top)
        return output_line(git(self.top, *asked, stdin=text, config=config, as_user=signs))

    def in_the_way(self, touched: Mapping[str, str]) -> list[str]:
        """The person's uncommitted, untracked and ignored files that these changes would hit."""
        status = git_names(self.top, "status", "--porcelain", "-z", "--no-renames", "-uno")
        found = {entry[3:] for entry in status} & touched.keys()
        for path in (path for path, how in touched.items() if how == "A"):
            found.update(self._occupying(path, touched))
        return sorted(found)

    def _occupying(self, new: str, touched: Mapping[str, str]) -> list[str]:
        for path in (*(folder[:-1] for folder in folders_of(new)), new):
            if os.path.lexists(self.top / path) and not is_folder(self.top / path):
                return [] if touched.get(path) == "D" else [path]
        below = (Path(at, name) for at, _, files in os.walk(self.top / new) for name in files)
        paths = (path.relative_to(self.top).as_posix() for path in below)
        return [path for path in paths if touched.get(path) != "D"]

    def written_already(self, commit: str, paths: list[str]) -> list[str]:
        """Those of the files that are just as in the commit, as a killed fast-forward left them."""
        files = self.repository.tree(commit)[0]

        def is_same(path: str) -> bool:
            if path not in files or not os.path.isfile(self.top / path):
                return path not in files and not os.path.lexists(self.top / path)
            return ask_git(self.top, "hash-object", "--", path) == files[path][1]

        staged = git_names(self.top, "diff-index", "--cached", "-z", "--name-only", "HEAD")
        unlike = git_names(self.top, "diff-index", "--cached", "-z", "--name-only", commit)
        own = set(staged) & set(unlike)
        return [path for path in paths if path not in own and is_same(path)]

    def advance(self, commit: str, adopted: list[str]) -> None:
        """Fast-forward, with no hook. Raises GitError, with nothing changed, if git objects.

        Git has a session of its own, so it finishes even if we are killed.
        """
        if adopted:
            listing = nul_ended(adopted)
            git(self.top, "update-index", "--add", "--remove", "-z", "--stdin", stdin=listing)
        options = ("--ff-only", "--no-overwrite-ignore", "--no-autostash", "--no-squash")
        before = self.head()
        try:
            git(self.top, "merge", "--quiet", *options, "--no-verify-signatures", commit)
        except GitError:
            # Git writes the files first, and only then finds that it cannot move the branch.
            if not adopted and self.head() == before and is_ancestor(self.top, before, commit):
                with suppress(GitError):
                    git(self.top, "read-tree", "-m", "-u", commit, before)
            raise


def _wait_for_git(top: Path, branch: str) -> None:
    """Raises UsageError if a lock that a fast-forward needs does not go."""
    locked = ("index", "HEAD", f"refs/heads/{branch}")
    asked = (word for name in locked for word in ("--git-path", name))
    locks = [
        top / f"{path}.lock" for path in output_line(git(top, "rev-parse", *asked)).split("\n")
    ]
    deadline = time.monotonic() + LOCK_SECONDS
    while lock := next(filter(os.path.lexists, locks), None):
        if time.monotonic() > deadline:
            raise UsageError(
                f"Git has locked {top}. If no git command is at work there, one was killed: "
                f"delete {lock}, and land again."
            )
        time.sleep(0.1)
