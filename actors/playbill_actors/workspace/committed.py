"""The files that git can vouch for, so that they need not be read or logged until they change."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from attrs import evolve

from playbill_actors.workspace.git import GitError, Indexed, Repository, TreeEntry
from playbill_actors.workspace.stamps import Stamp, mode_of, stamp_of
from playbill_events.files import FileMode, FilesBased, disk_name, logged_name
from playbill_projections.text import some_names

T = TypeVar("T")


def with_crlf(content: bytes) -> bytes:
    return content.replace(b"\n", b"\r\n")


def with_executable(permissions: int) -> int:
    return permissions | (permissions & 0o444) >> 2


def committed_permissions(base: FilesBased, path: str, mode: FileMode) -> int | None:
    """Those that a committed file had at the baseline, if that is known."""
    usual = None if mode == "link" else base.usual_permissions
    if usual is not None and mode == "executable":
        usual = with_executable(usual)
    return None if usual is None else base.permissions.get(logged_name(path), usual)


def no_submodules_note(paths: list[str]) -> str:
    return (
        f"These submodules are empty, because they are not checked out at the source: "
        f"{some_names(paths)}. `git submodule update --init` fetches them."
    )


def _under(folder: str, table: dict[str, T]) -> dict[str, T]:
    return {folder + path: each for path, each in table.items()} if folder else table


class Committed:
    """The files of one revision under a folder, with those of its submodules."""

    def __init__(self, root: Path, base: FilesBased | None = None) -> None:
        """Takes the base's revision if the folder's repository has it, and else its HEAD."""
        self.repository = repository = Repository.around(root)
        self.prefix = repository.prefix if repository else ""
        self.revision: str | None = None
        self.files: dict[str, TreeEntry] = {}
        self.index: dict[str, Indexed] = {}
        self.submodules: dict[str, str] = {}
        """The revision of each one whose files are among `files`."""
        self.absent: set[str] = set()
        """The folders of the others, which were never checked out."""
        self.work_trees: dict[str, Repository] = {}
        """By path. The workspace's own has the empty one."""
        self._racy: set[str] = set()
        if repository:
            revision = base.revision if base and base.prefix == self.prefix else None
            if not (base and revision and repository.has(revision)):
                base, revision = None, repository.head()
            self._wanted = {disk_name(p): r for p, r in base.submodules.items()} if base else {}
            self._read_index("", repository)
            with suppress(GitError):
                if revision:
                    self._read_tree(repository, "", revision)
                    self.revision = revision

    def _read_index(self, folder: str, repository: Repository) -> None:
        self.work_trees[folder] = repository
        if stamp := stamp_of(str(repository.index_file)):
            index = _under(folder, repository.index())
            self.index |= index
            # A file written in the same tick as the index may have changed after git looked.
            self._racy |= {path for path, each in index.items() if each[1] >= stamp[1]}

    def _read_tree(self, repository: Repository, folder: str, revision: str) -> None:
        files, submodules = repository.tree(revision, whole=bool(folder))
        self.files |= _under(folder, files)
        for path in (folder + name for name in submodules):
            inner, wanted = Repository.at(repository.folder / path), self._wanted.get(path)
            if inner:
                self._read_index(f"{path}/", inner)
            self.repository = repository = self._borrowing(inner)
            commit = wanted if wanted and repository.has(wanted) else inner and inner.head()
            if commit:
                self._read_tree(repository, f"{path}/", commit)
                self.submodules[path] = commit
            else:
                self.absent.add(f"{path}/")

    def _borrowing(self, submodule: Repository | None) -> Repository:
        """Ours, able to read a submodule's objects. If its folder is gone, git still has them."""
        assert self.repository
        modules = self.repository.index_file.with_name("modules")
        found = [submodule.object_folder] if submodule else modules.glob("**/objects")
        return evolve(
            self.repository, borrowed=(*dict.fromkeys((*self.repository.borrowed, *found)),)
        )

    def vouched(self, stamps: Mapping[str, Stamp], but: Collection[str]) -> dict[str, Stamp]:
        """Those of which git shows, without a read, that they have the very bytes that it holds."""
        files, index, racy = self.files, self.index, self._racy
        return {
            path: stamp
            for path, stamp in stamps.items()
            if path not in but and (file := files.get(path)) and path not in racy
            if index.get(path) == (file[1], stamp[0], stamp[1], stamp[2])
            # Git calls a file clean whatever its line ends, if it is told to convert them.
            if file[0] == mode_of(stamp[3]) and self.sizes.get(file[1]) == stamp[2]
        }

    @cached_property
    def sizes(self) -> dict[str, int]:
        """Of each committed content that git has, by its id."""
        digests = [digest for _, digest in self.files.values()]
        return self.repository.sizes(digests) if self.repository else {}

    def size_checked_out(self, path: str) -> int | None:
        """The size that the committed file had on disk when git last looked."""
        indexed, file = self.index.get(path), self.files.get(path)
        return indexed[3] if indexed and file and indexed[0] == file[1] else None

    def contents(self, digests: list[str]) -> dict[str, bytes]:
        return self.repository.contents(digests) if self.repository else {}
