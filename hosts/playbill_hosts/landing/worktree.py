"""A run's own worktree and branch: what they hold, and their removal."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.branches import uncommitted
from playbill_actors.workspace.disk import is_version, read_inside
from playbill_actors.workspace.git import (
    GitError,
    Repository,
    ask_git,
    git,
    git_names,
    nul_ended,
    output_line,
)
from playbill_actors.workspace.indexes import index_of
from playbill_actors.workspace.stamps import folders_of
from playbill_actors.workspace.worktrees import changing_worktrees, without_filters
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_events.store.rows import RunInfo
from playbill_hosts.landing.history import History
from playbill_hosts.landing.trash import throw_away
from playbill_hosts.landing.trees import LOOSE, differing, loose_commit
from playbill_projections.commit_message import TRAILER
from playbill_projections.landing import SHORT
from playbill_projections.run_state import RunState

_CACHES = ("__pycache__", "node_modules")
_MARKS_OF_CACHES = {"CACHEDIR.TAG", "pyvenv.cfg"}


@frozen
class Contents:
    """The files of a worktree, or of a branch that has lost its worktree."""

    commit: str
    """It has them all but `apart`. Unless nothing was uncommitted, no branch holds it."""
    uncommitted: tuple[str, ...] = ()
    apart: tuple[str, ...] = ()
    """What no commit may hold: secrets, large files, and changes in other repositories."""


@frozen
class Worktree:
    """The folder or the branch, or both, may be gone."""

    run: RunState
    folder: Path
    branch: str
    repository: Repository
    """The one that it was made from."""

    @classmethod
    def of(cls, run: RunState, info: RunInfo, home: Home) -> "Worktree | None":
        """None if the run has none here. A bundle's word for where it had one does not count."""
        folder, origin = home.worktrees / info.id, run.settings.origin
        if not (origin and run.branch and info.workspace):
            return None
        if not Path(info.workspace).is_relative_to(folder):
            return None
        found = Repository.around(Path(origin)) if os.path.isdir(origin) else None
        found = found and Repository.at(found.top)
        if not found and (common := ask_git(folder, "worktree", "list", "--porcelain", "-z")):
            # It was made from another worktree, which has gone.
            found = Repository.at(Path(common.partition("\0")[0].removeprefix("worktree ")))
        return cls(run, folder, run.branch, found) if found else None

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.folder)

    def branch_tip(self) -> str | None:
        return ask_git(self.repository.top, "rev-parse", "--verify", f"refs/heads/{self.branch}")

    def contents(self, history: History, secrets: Secrets) -> Contents | None:
        """Changes neither the worktree nor its branch. None if both are gone."""
        if not self.exists:
            return Contents(tip) if (tip := self.branch_tip()) else None
        folder, own = self.folder, Repository.at(self.folder)
        if own is None or (head := own.head()) is None:
            raise PlaybillError(
                f"Git cannot read its worktree {folder}. If the repository has moved, run "
                f"`git worktree repair {folder}` in it."
            )
        if git(folder, "ls-files", "--unmerged"):
            raise PlaybillError(f"Its worktree {folder} is in the middle of a merge. Finish that.")
        withheld = {path for path, file in history.files().items() if file and file.withheld}
        loose, apart = uncommitted(folder, secrets, withheld, self.run)
        apart += [f"{path}/" for path in self._moved_submodules(own)]
        if loose:
            config = without_filters(folder)
            with index_of(folder, head) as index:
                asked = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
                listing = nul_ended(loose)
                git(folder, *asked, stdin=listing, config=config, index=index)
                tree = output_line(git(folder, "write-tree", config=config, index=index))
            head = loose_commit(folder, tree, head)
        return Contents(head, tuple(loose), tuple(dict.fromkeys(apart)))

    def _moved_submodules(self, own: Repository) -> Iterator[str]:
        """Those at a commit that only the worktree's copy of them has."""
        for path in own.submodules("HEAD"):
            inner, outer = (Repository.at(top / path) for top in (own.top, self.repository.top))
            if inner and not (outer and outer.has(inner.head() or "")):
                yield path

    def commits_by_hand(self, history: History, *known: str) -> list[str]:
        """Those that neither Playbill nor the run made, and that no other branch or tag has."""
        top = self.repository.top
        tips = [self.branch_tip(), ask_git(self.folder, "rev-parse", "HEAD")]
        if not any(tips):
            return []
        ours = (f"^{TRAILER}: {self.run.id}$", f"^Playbill run {self.run.id}$", f"^{LOOSE}$")
        asked = ["--ignore-missing", "--invert-grep", *(f"--grep={each}" for each in ours)]
        others = [f"--exclude={self.branch}", "--branches", "--tags", "--remotes"]
        logged = [each for each in (*history.heads, *known) if each.isalnum()]
        found = git(top, "rev-list", *asked, *filter(None, tips), "--not", *others, *logged, "--")
        return output_line(found).split()

    def keep_commits_by_hand(self, history: History, head: str) -> list[str]:
        """Give them references that outlast the branch, and return those."""
        top, commits = self.repository.top, self.commits_by_hand(history, head)
        tips = (
            output_line(git(top, "merge-base", "--independent", *commits)).split()
            if commits
            else []
        )
        refs = {f"refs/playbill/kept/{self.run.id}/{tip[:SHORT]}": tip for tip in tips}
        for ref, tip in refs.items():
            git(top, "update-ref", ref, tip)
        return list(refs)

    def ignored_by_hand(self, history: History) -> list[str]:
        """The ignored files that were written while the run was stopped, caches aside."""
        if not self.exists:
            return []
        listed = git_names(self.folder, "ls-files", "-zoi", "--exclude-standard", "--directory")
        is_cache = cache(lambda folder: _is_cache(self.folder / folder))
        paths = (path for path in listed if not any(map(is_cache, folders_of(path))))
        found = {file for path in paths for file in _files_at(self.folder / path)}
        by_hand = (file for file in found if history.was_stopped_at(file.lstat().st_ctime))
        return sorted(file.relative_to(self.folder).as_posix() for file in by_hand)

    def unlogged(self, contents: Contents, history: History, start: str) -> list[str]:
        """The files that differ from the commit `start` in a way that the log does not hold."""
        logged, changed = history.files(), differing(self.repository.top, start, contents.commit)
        if not self.exists:
            return [path for path in changed if path not in logged]

        def is_logged(path: str) -> bool:
            return path in logged and is_version(read_inside(self.folder, path), logged[path])

        return sorted({*contents.apart, *(path for path in changed if not is_logged(path))})

    def remove(self, home: Home, landed: Contents | None = None) -> str | None:
        """Safe to repeat after a kill. Returns why either of them stays, if one does."""
        top, own = self.repository.top, Repository.at(self.folder)
        if own and own.index_file.with_name("locked").exists():
            return f"The worktree {self.folder} is kept, because it is locked."
        if self.exists:
            if landed:
                # If we are killed, what is left must not look like a change to land.
                git(top, "update-ref", f"refs/heads/{self.branch}", landed.commit)
            throw_away(self.folder, home)
        home.worktrees.mkdir(exist_ok=True)
        try:
            with changing_worktrees(home):
                ask_git(top, "worktree", "remove", "--force", "--", str(self.folder))
                if self.branch_tip():
                    git(top, "branch", "--quiet", "-D", "--", self.branch)
        except GitError as error:
            return f"The branch {self.branch} is kept. Git says: {error.cause}"
        return None


def _files_at(path: Path) -> Iterator[Path]:
    if path.is_symlink() or not path.is_dir():
        yield path
    elif not _is_cache(path):
        for inner in path.iterdir():
            yield from _files_at(inner)


def _is_cache(folder: Path) -> bool:
    return folder.name in _CACHES or any((folder / name).exists() for name in _MARKS_OF_CACHES)
