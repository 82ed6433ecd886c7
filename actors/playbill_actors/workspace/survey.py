"""Finds how a folder differs from what a log says of it. Everything here blocks."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain, filterfalse
from pathlib import Path

from attrs import define, evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.committed import (
    Committed,
    committed_permissions,
    with_crlf,
    with_executable,
)
from playbill_actors.workspace.disk import read_file
from playbill_actors.workspace.ignore import IgnoreRules, read_rules
from playbill_actors.workspace.scanner import Scanner
from playbill_actors.workspace.stamps import (
    Stamp,
    folders_of,
    is_settled,
    mode_of,
    permissions_of,
    stamp_digest,
)
from playbill_events.files import (
    FileChange,
    FilesBased,
    FileVersion,
    disk_name,
    logged_name,
    same_permissions,
)
from playbill_events.signing import KEY_FILE
from playbill_projections.patches import object_id

MAX_FILE = 5 * 1024 * 1024
MAX_TOTAL = 64 * 1024 * 1024
"""Of content in one event. The smallest files go first."""

_HOME_FOLDERS = "leases worktrees copies forks reports spares rescued busy sign-ins no-forge"


@define
class Difference:
    """Content that comes with a version is new to the log, and not yet checked for secrets."""

    path: str
    before: FileVersion | None
    after: FileVersion | None = None
    old: bytes | None = None
    new: bytes | None = None
    stamp: Stamp | None = None
    at: str = ""
    """Where the new content is on disk, if not at `path`."""


def own_paths(root: Path, home: Home) -> set[str]:
    """Where Playbill's own files are in a folder. Folders end in a slash."""
    paths = set()
    for folder in {home.data.resolve(), home.config.resolve()}:
        if folder == root:
            store = Path(home.store).name
            paths |= {store + end for end in ("", "-wal", "-shm", "-journal")}
            paths |= {KEY_FILE, *(f"{name}/" for name in _HOME_FOLDERS.split())}
        elif folder.is_relative_to(root):
            paths.add(f"{folder.relative_to(root)}/")
    return paths


class Survey:
    """Compares one folder with a log, as often as asked. It reads only files with a new stamp."""

    def __init__(
        self,
        root: Path,
        home: Home | None,
        base: FilesBased | None = None,
        *,
        recording: bool = False,
        installed: Collection[str] = (),
    ) -> None:
        self.root = root = root.resolve()
        self.committed = committed = Committed(root, base)
        barred = own_paths(root, home) if home else set()
        rules: list[IgnoreRules] = []
        for file, way in committed.repository.ignore_files() if committed.repository else ():
            rules += read_rules(file, above=way)
        staged = committed.index.keys() - committed.files.keys()
        # An agent's `git add --all` does not make the setup's files the run's.
        installed = frozenset(installed)
        tracked = [
            *committed.files,
            *(p for p in staged if installed.isdisjoint((p, *folders_of(p)))),
        ]
        self.scanner = scanner = Scanner(
            root,
            tuple(rules),
            tracked,
            barred,
            committed.absent,
            recording=recording,
            installed=installed,
        )
        if barred:
            committed.files = {p: f for p, f in committed.files.items() if not scanner.is_barred(p)}
        if base and base.revision is None:
            # A run that began outside git goes on comparing with nothing.
            committed.revision, committed.files = None, {}
        self._base = base if base and base.revision == committed.revision else FilesBased()
        self._crlf = set(map(disk_name, self._base.crlf))
        self._settled: dict[str, Stamp] = {}
        self.last_seen: dict[str, Stamp] = {}
        """Each file's stamp when it was last looked at."""
        self._usual: int | None = None
        self._first = True

    def baseline(self, uncommitted: tuple[FileChange, ...]) -> FilesBased:
        """After the first comparison: what git's revision does not say of the folder."""
        committed, logged = self.committed, {disk_name(change.path) for change in uncommitted}
        usual = self._usual or 0
        odd = {
            logged_name(path): bits
            for path in committed.files.keys() - logged
            if (stamp := self.last_seen.get(path))
            and (bits := permissions_of(stamp)) not in (None, usual, with_executable(usual))
            and bits is not None
        }
        self._base = FilesBased(
            committed.revision,
            uncommitted,
            committed.prefix,
            committed.repository.branch() if committed.repository else "",
            {logged_name(path): commit for path, commit in committed.submodules.items()},
            tuple(sorted(map(logged_name, self._crlf))),
            self._usual,
            dict(sorted(odd.items())),
        )
        return self._base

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
        now, settled, files = time.time_ns(), self._settled, self.committed.files
        present = self.scanner.scan(only)
        if self._usual is None and only is None:
            plain = (
                s[3] & 0o666 for p, s in present.items() if p in files and mode_of(s[3]) != "link"
            )
            self._usual = next((bits for bits, _ in Counter(plain).most_common(1)), None)
        known = chain(files, logged) if only is None else only
        found = []
        for path in set(filterfalse(present.__contains__, known)):
            settled.pop(path, None)
            if path not in skip and (before := self.known(path, logged)):
                found.append(Difference(path, before))
                self.last_seen.pop(path, None)
        room = MAX_TOTAL
        suspects = [(s[2], p, s) for p, s in present.items() if settled.get(p) != s]
        for _, path, stamp in sorted(suspects):
            if path in skip:
                continue
            if path not in logged and self.committed.vouches(path, stamp):
                self._crlf.discard(path)
            else:
                try:
                    difference = self._examine(path, stamp, logged, room)
                except OSError:
                    continue
                if difference:
                    found.append(difference)
                    room -= len(difference.new or b"")
            self.last_seen[path] = stamp
            if is_settled(stamp, now):
                settled[path] = stamp
            else:
                settled.pop(path, None)
        self.scanner.keep(each.path for each in found if each.after)
        if with_old:
            self.fetch_old(found)
        return sorted(found, key=lambda difference: difference.path)

    def known(self, path: str, logged: Mapping[str, FileVersion | None]) -> FileVersion | None:
        """The version that the log implies, with the permissions last seen if it has none."""
        if path in logged:
            version = logged[path]
        else:
            version = FileVersion(*file) if (file := self.committed.files.get(path)) else None
        if version is None or version.permissions is not None or version.mode == "link":
            return version
        if stamp := self.last_seen.get(path):
            return evolve(version, permissions=permissions_of(stamp))
        based = None if path in logged else committed_permissions(self._base, path, version.mode)
        return evolve(version, permissions=based)

    def _examine(
        self, path: str, stamp: Stamp, logged: Mapping[str, FileVersion | None], room: int
    ) -> Difference | None:
        before, last, size = self.known(path, logged), self.last_seen.get(path), stamp[2]
        after = FileVersion(
            mode_of(stamp[3]), stamp_digest(stamp), None, "size", permissions_of(stamp)
        )
        # A clone made under another umask has other permissions throughout, and that is no change.
        recloned = not last and path not in logged and self._usual != self._base.usual_permissions
        alike = (
            before and before.mode == after.mode and (recloned or same_permissions(before, after))
        )
        # An edit may keep size and time, but not the whole stamp.
        sneaked = last and last != stamp and stamp_digest(last) == after.digest
        if before and alike and before.digest == after.digest and not sneaked:
            return None
        difference = Difference(path, before, after, stamp=stamp)
        try:
            if size > min(MAX_FILE, room):
                same = before and alike and self._is_large_twin(path, size, before)
                return None if same else difference
            file = read_file(self.root, path, size + 1 if size else MAX_FILE)
        except PermissionError:
            difference.after = evolve(after, withheld="unreadable")
            return difference
        if file is None:
            raise FileNotFoundError(path)
        digest = object_id(file.content, like=self.committed.revision or "")
        if before and path not in logged:
            if self._is_as_committed(path, file.content, digest, first=not last) and alike:
                return None
        elif before and alike and before.digest == digest:
            return None
        difference.after = evolve(after, mode=file.mode, digest=digest, withheld="")
        difference.new = file.content
        return difference

    def _is_as_committed(self, path: str, content: bytes, digest: str, *, first: bool) -> bool:
        """Git may check a file out with CRLF. It counts as committed if that can be done again."""
        committed = self.committed.files[path][1]
        crlf = digest != committed
        if crlf:
            lf = content.replace(b"\r\n", b"\n")
            if with_crlf(lf) != content or object_id(lf, like=committed) != committed:
                return False
        if first and self.committed.size_checked_out(path) == len(content):
            (self._crlf.add if crlf else self._crlf.discard)(path)
        return crlf == (path in self._crlf)

    def _is_large_twin(self, path: str, size: int, version: FileVersion) -> bool:
        other_size = version.content and version.content.size != size
        if len(version.digest) < 40 or other_size or version.mode == "link":
            return False
        digest = hashlib.new("sha256" if len(version.digest) == 64 else "sha1", b"blob %d\0" % size)
        with open(os.path.join(self.root, path), "rb") as file:
            same = hashlib.file_digest(file, lambda: digest).hexdigest() == version.digest
        if same:
            self._crlf.discard(path)
        return same

    def fetch_old(self, differences: list[Difference]) -> None:
        """A committed file enters the log when it first changes, so a diff needs no repository."""
        wanted = [
            (self.committed.size(before.digest) or 0, each.path, each, before)
            for each in differences
            if (before := each.before) and not before.content and not before.withheld
        ]
        fitting, room = [], MAX_TOTAL
        for size, _, each, before in sorted(wanted):
            if size > min(MAX_FILE, room):
                each.before = evolve(before, withheld="size")
            else:
                room -= size
                fitting.append((each, before))
        contents = self.committed.contents([before.digest for _, before in fitting])
        for each, before in fitting:
            each.old = old = contents.get(before.digest)
            if old is None:
                each.before = evolve(before, withheld="lost")
            elif each.path in self._crlf or self._was_crlf(each.path, old):
                each.old = with_crlf(old)
                each.before = evolve(before, digest=object_id(each.old, like=before.digest))

    def _was_crlf(self, path: str, committed: bytes) -> bool:
        """Only the index can tell, for a baseline from before `FilesBased.crlf`."""
        older = self._base.revision and self._base.usual_permissions is None
        return bool(older) and self.committed.size_checked_out(path) == len(with_crlf(committed))
