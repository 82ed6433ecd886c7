"""Finds how a folder differs from what a log says of it. Everything here blocks."""

import hashlib
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import chain, filterfalse
from pathlib import Path

from attrs import define, evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.disk import copy_files, mode_of, read_file, write_files
from playbill_actors.workspace.git import Committed, GitError, Indexed, Repository
from playbill_actors.workspace.ignore import IgnoreRules, read_rules
from playbill_actors.workspace.scanner import Scanner, Stamp, is_settled, stamp_of
from playbill_events.files import FilesBased, FileVersion
from playbill_events.signing import KEY_FILE
from playbill_projections.patches import object_id

MAX_FILE = 5 * 1024 * 1024
MAX_TOTAL = 64 * 1024 * 1024
"""Of content in one event. The smallest files go first."""


@define
class Difference:
    """Content that comes with a version is new to the log, and not yet checked for secrets."""

    path: str
    before: FileVersion | None
    after: FileVersion | None = None
    old: bytes | None = None
    new: bytes | None = None
    stamp: Stamp | None = None
    unveiled: bool = False
    """It is not new: it was ignored until now."""


def stamp_digest(stamp: Stamp) -> str:
    """Stands for withheld content. A digest of a secret would let it be guessed."""
    return hashlib.sha256(f"{stamp[1]} {stamp[2]}".encode()).hexdigest()[:16]


def own_paths(root: Path, home: Home) -> set[str]:
    """Where Playbill's own files are in a folder. Folders end in a slash."""
    paths = set()
    for folder in {home.data.resolve(), home.config.resolve()}:
        if folder == root:
            store = Path(home.store).name
            paths |= {store + end for end in ("", "-wal", "-shm", "-journal")}
            paths |= {KEY_FILE, "leases/", "worktrees/", "copies/", "forks/", "reports/"}
        elif folder.is_relative_to(root):
            paths.add(f"{folder.relative_to(root)}/")
    return paths


class Survey:
    def __init__(
        self, root: Path, home: Home | None, base: FilesBased | None = None, repeats: bool = False
    ) -> None:
        """Compare with the base's revision if the folder has it, and else with its own HEAD."""
        self.root = root = root.resolve()
        self.repository = repository = Repository.around(root)
        self.revision: str | None = None
        self.prefix = repository.prefix if repository else ""
        self._tree: dict[str, Committed] = {}
        self._index: dict[str, Indexed] = {}
        self._index_time = 0
        barred = own_paths(root, home) if home else set()
        rules: list[IgnoreRules] = []
        if repository:
            revision = base.revision if base and base.prefix == self.prefix else None
            fits = revision is not None and repository.has(revision)
            barred |= self._read_revision(repository, revision if fits else repository.head())
            for file, way in repository.ignore_files():
                rules += read_rules(file, above=way)
        self.scanner = Scanner(root, tuple(rules), barred, repeats)
        self.scanner.keep([*self._tree, *self._index])
        if barred:
            self._tree = {p: c for p, c in self._tree.items() if not self.scanner.is_barred(p)}
        self._seen: dict[str, Stamp] = {}
        self._examined: dict[str, Stamp] = {}
        self._first = True

    def _read_revision(self, repository: Repository, revision: str | None) -> set[str]:
        submodules: set[str] = set()
        with suppress(GitError):
            if revision:
                self._tree, submodules = repository.tree(revision)
                self.revision = revision
        if stamp := stamp_of(str(repository.index_file)):
            self._index, self._index_time = repository.index(), stamp[1]
        return {f"{path}/" for path in submodules}

    def forget_revision(self) -> None:
        """Compare with nothing, as a run that began outside git does."""
        self.revision, self._tree = None, {}

    def committed(self) -> dict[str, FileVersion]:
        return {path: FileVersion(*file) for path, file in self._tree.items()}

    def compare(
        self,
        logged: Mapping[str, FileVersion | None],
        only: Collection[str] | None = None,
        skip: Collection[str] = (),
        *,
        with_old: bool = True,
    ) -> list[Difference]:
        """How the files differ from the revision with `logged` laid over it.

        The caller must log every difference: an unchanged stamp is not looked at again.
        """
        if self._first:
            self.scanner.keep(path for path, version in logged.items() if version)
            self._first = False
        now = time.time_ns()
        seen = self._seen
        present = self.scanner.scan(only)
        known = chain(self._tree, logged) if only is None else only
        found = []
        for path in set(filterfalse(present.__contains__, known)):
            seen.pop(path, None)
            if path not in skip and (before := self.known(path, logged)):
                found.append(Difference(path, before))
        room = MAX_TOTAL
        suspects = [(s[2], p, s) for p, s in present.items() if seen.get(p) != s]
        for _, path, stamp in sorted(suspects):
            if path in skip:
                continue
            if not self._git_vouches(path, stamp, logged):
                try:
                    difference = self._examine(path, stamp, self.known(path, logged), room)
                except OSError:
                    continue
                if difference:
                    found.append(difference)
                    room -= len(difference.new or b"")
            if is_settled(stamp, now):
                seen[path] = stamp
            else:
                seen.pop(path, None)
        self.scanner.keep(each.path for each in found if each.after)
        if with_old:
            self._fetch_old(found)
        return sorted(found, key=lambda difference: difference.path)

    def known(self, path: str, logged: Mapping[str, FileVersion | None]) -> FileVersion | None:
        if path in logged:
            return logged[path]
        file = self._tree.get(path)
        return FileVersion(*file) if file else None

    def _git_vouches(self, path: str, stamp: Stamp, logged: Collection[str]) -> bool:
        """Whether the index shows, without a read, that the file is as it was committed."""
        file, indexed = self._tree.get(path), self._index.get(path)
        if file is None or indexed is None or path in logged:
            return False
        return (
            indexed == (file[1], *stamp[:3])
            and stamp[0] < self._index_time
            and file[0] == mode_of(stamp[3])
        )

    def _examine(
        self, path: str, stamp: Stamp, before: FileVersion | None, room: int
    ) -> Difference | None:
        mode, size = mode_of(stamp[3]), stamp[2]
        withheld = FileVersion(mode, stamp_digest(stamp), withheld="size")
        last_stamp, self._examined[path] = self._examined.get(path, stamp), stamp
        if before and (before.mode, before.digest, last_stamp) == (mode, withheld.digest, stamp):
            return None
        unveiled = before is None and self.scanner.was_ignored(path)
        difference = Difference(path, before, withheld, stamp=stamp, unveiled=unveiled)
        if size > min(MAX_FILE, room):
            same = before and before.mode == mode and self._is_large_twin(path, size, before)
            return None if same else difference
        file = read_file(self.root, path, size + 1 if size else MAX_FILE)
        if file is None:
            raise FileNotFoundError(path)
        digest = object_id(file.content, like=self.revision or "")
        if before and not before.content and self._size_checked_out(path, before.digest) == size:
            as_committed = object_id(file.content.replace(b"\r\n", b"\n"), like=digest)
            if before.mode == file.mode and before.digest == as_committed:
                return None
        if before and (before.mode, before.digest) == (file.mode, digest):
            return None
        difference.after, difference.new = FileVersion(file.mode, digest), file.content
        return difference

    def _is_large_twin(self, path: str, size: int, version: FileVersion) -> bool:
        other_size = version.content and version.content.size != size
        if version.withheld or other_size or version.mode == "link":
            return False
        digest = hashlib.new("sha256" if len(version.digest) == 64 else "sha1", b"blob %d\0" % size)
        with open(os.path.join(self.root, path), "rb") as file:
            return hashlib.file_digest(file, lambda: digest).hexdigest() == version.digest

    def _size_checked_out(self, path: str, digest: str) -> int:
        """More than the blob's own if git converted the line ends; 0 if git does not say."""
        indexed = self._index.get(path)
        return indexed[3] if indexed and indexed[0] == digest else 0

    def _fetch_old(self, differences: list[Difference]) -> None:
        """A committed file enters the log when it first changes, so a diff needs no repository."""
        wanted = [
            (each, before, self._size_checked_out(each.path, before.digest))
            for each in differences
            if (before := each.before) and not before.content and not before.withheld
        ]
        unsized = [before.digest for _, before, size in wanted if not size]
        sizes = self.repository.sizes(unsized) if self.repository else {}
        fitting, room = [], MAX_TOTAL
        sized = [
            (each, before, size or sizes.get(before.digest, 0)) for each, before, size in wanted
        ]
        for each, before, size in sorted(sized, key=lambda item: item[2]):
            if size > min(MAX_FILE, room):
                each.before = evolve(before, withheld="size")
            else:
                room -= size
                fitting.append((each, before, size))
        digests = [before.digest for _, before, _ in fitting]
        contents = self.repository.contents(digests) if self.repository else {}
        for each, before, size in fitting:
            each.old = old = contents.get(before.digest)
            if old is None:
                each.before = evolve(before, withheld="lost")
            elif size > len(old):
                converted = old.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
                if len(converted) == size:
                    each.old = converted
                    each.before = evolve(before, digest=object_id(converted, like=before.digest))


def fingerprint(root: Path, home: Home) -> str:
    """A digest of the names, modes and contents of a folder's files."""
    survey = Survey(root, home)
    files = {path: f"{each.mode} {each.digest}" for path, each in survey.committed().items()}
    for each in survey.compare({}, with_old=False):
        if each.after and each.stamp:
            # A file too large to read counts by its size, which is the same in a clone.
            content = each.stamp[2] if each.after.withheld else each.after.digest
            files[each.path] = f"{each.after.mode} {content}"
        else:
            del files[each.path]
    listing = "".join(f"{path}\0{files[path]}\0" for path in sorted(files))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def copy_workspace(source: Path, target: Path, home: Home | None, *, borrow: bool = False) -> Path:
    """Copy the files that are not ignored, with the repository if there is one. Returns the copy.

    A copy that borrows from the repository holds all of it, so the workspace may be further down.
    """
    survey = Survey(source, home)
    if not (survey.repository and survey.revision and (borrow or not survey.prefix)):
        copy_files(survey.root, target, survey.scanner.scan())
        return target
    survey.repository.clone(survey.revision, target, borrow=borrow)
    target /= survey.prefix
    found = survey.compare({}, with_old=False)
    write_files(target, {each.path: None for each in found})
    copy_files(survey.root, target, (each.path for each in found if each.after))
    return target
