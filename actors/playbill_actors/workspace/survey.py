"""Finds how a folder differs from what a log says of it. Everything here blocks."""

import hashlib
import os
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import filterfalse
from operator import attrgetter
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.committed import (
    Committed,
    committed_permissions,
    with_crlf,
    with_executable,
)
from playbill_actors.workspace.disk import read_stamped
from playbill_actors.workspace.ignore import IgnoreRules, read_rules
from playbill_actors.workspace.scanner import Scanner
from playbill_actors.workspace.stamps import (
    Stamp,
    folders_of,
    is_settled,
    is_stamp_digest,
    mode_of,
    permissions_of,
    stamp_digest,
)
from playbill_events.classes import define
from playbill_events.files import (
    FileChange,
    FilesBased,
    FileVersion,
    Withheld,
    disk_name,
    logged_name,
)
from playbill_events.signing import KEY_FILE
from playbill_projections.patches import object_id

MAX_FILE = 5 * 1024 * 1024
MAX_TOTAL = 64 * 1024 * 1024
"""Of content in one event. The smallest files go first."""

_IN_HOME = (
    "busy/ cache/ checked-urls/ clones/ copies/ credentials.json fetched-skills/ forks/ landing/ "
    "leases/ no-forge/ projects/ reports/ rescued/ served-at sign-ins/ spares/ trash/ "
    "variables.key worker.log worker.log.old workers/ worktrees/"
)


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
            paths |= {KEY_FILE, *_IN_HOME.split()}
        elif folder.is_relative_to(root):
            paths.add(f"{folder.relative_to(root)}/")
    return paths


def _reading_order(sizes: dict[str, int]) -> Iterable[str]:
    """The smallest first if not all will fit. Else as they are: neighbours are read faster."""
    fit = sum(size for size in sizes.values() if size <= MAX_FILE) <= MAX_TOTAL
    return sizes if fit else sorted(sizes, key=sizes.__getitem__)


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
        staged = filterfalse(committed.files.__contains__, committed.index)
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
        self._doubted = set(committed.files)
        """The files to look at in the next whole comparison, though the scanner finds no change."""
        self.last_seen: dict[str, Stamp] = {}
        """Each file's stamp when it was last looked at."""
        self._usual: int | None = None
        self._first = True

    def baseline(self, uncommitted: tuple[FileChange, ...]) -> FilesBased:
        """After the first comparison: what git's revision does not say of the folder."""
        committed, logged = self.committed, {disk_name(change.path) for change in uncommitted}
        usual = self._usual or 0
        plain = {stat.S_IFREG | usual, stat.S_IFREG | with_executable(usual)}
        odd = {
            logged_name(path): bits
            for path, stamp in self.last_seen.items()
            if stamp[3] not in plain and path in committed.files and path not in logged
            if (bits := permissions_of(stamp)) is not None and stat.S_IFREG | bits not in plain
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
        now, present = time.time_ns(), self.scanner.scan(only)
        if self._usual is None and only is None:
            self._usual = self._usual_permissions(present)
        suspects = self._suspects(logged, only, present).difference(skip)
        stamps = {path: present[path] for path in sorted(suspects) if path in present}
        found = []
        for path in suspects.difference(present):
            if before := self.known(path, logged):
                found.append(Difference(path, before))
                self.last_seen.pop(path, None)
        vouched = self.committed.vouched(stamps, but=logged)
        self._crlf.difference_update(vouched)
        self.last_seen.update(vouched)
        room, unread = MAX_TOTAL, set()
        for path in _reading_order({p: s[2] for p, s in stamps.items() if p not in vouched}):
            try:
                difference = self._examine(path, stamps[path], logged, room)
            except OSError:
                unread.add(path)
                continue
            if difference:
                found.append(difference)
                room -= len(difference.new or b"")
            self.last_seen[path] = stamps[path]
        if only is None:
            self._doubted.intersection_update(skip)
            self._doubted.update(unread, (p for p, s in stamps.items() if not is_settled(s, now)))
        self.scanner.keep(each.path for each in found if each.after)
        if with_old:
            self._fetch_old(found)
        return sorted(found, key=attrgetter("path"))

    def _suspects(
        self, logged: Iterable[str], only: Collection[str] | None, present: Mapping[str, Stamp]
    ) -> set[str]:
        """The paths that may differ from the log. It leaves them all in doubt."""
        if only is None:
            self._doubted.update(self.scanner.touched, filterfalse(present.__contains__, logged))
            self.scanner.touched.clear()
            return self._doubted
        moved = (p for p in only if p not in present or present[p] != self.last_seen.get(p))
        self._doubted.update(moved)
        return self._doubted.intersection(only)

    def _usual_permissions(self, present: Mapping[str, Stamp]) -> int | None:
        files, counts = self.committed.files, Counter[int]()
        for mode, times in Counter([s[3] for p, s in present.items() if p in files]).items():
            counts[mode & 0o666] += 0 if stat.S_ISLNK(mode) else times
        return next((bits for bits, times in counts.most_common(1) if times), None)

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
        mode, bits = mode_of(stamp[3]), permissions_of(stamp)
        # A clone made under another umask has other permissions throughout, and that is no change.
        recloned = not last and path not in logged and self._usual != self._base.usual_permissions
        alike = before and before.mode == mode and (recloned or before.permissions in (None, bits))
        # An edit may keep size and time, but not the whole stamp.
        sneaked = last and last != stamp and last[1:3] == stamp[1:3]
        if before and alike and not sneaked and is_stamp_digest(before.digest, stamp):
            return None
        why: Withheld = "size"
        try:
            if size <= min(MAX_FILE, room):
                file = read_stamped(self.root, path, stamp, size + 1 if size else MAX_FILE)
                if file is None:
                    raise FileNotFoundError(path)
                digest = object_id(file.content, like=self.committed.revision or "")
                if before and path not in logged:
                    same = self._is_as_committed(path, file.content, digest, first=not last)
                else:
                    same = before is not None and before.digest == digest
                if same and alike:
                    return None
                after = FileVersion(file.mode, digest, None, "", bits)
                return Difference(path, before, after, None, file.content, stamp)
            if before and alike and self._is_large_twin(path, size, before):
                return None
        except PermissionError:
            why = "unreadable"
        withheld = FileVersion(mode, stamp_digest(stamp), None, why, bits)
        return Difference(path, before, withheld, stamp=stamp)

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

    def _fetch_old(self, differences: list[Difference]) -> None:
        """A committed file enters the log when it first changes, so a diff needs no repository."""
        wanted = [
            (self.committed.sizes.get(before.digest, 0), each.path, each, before)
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
