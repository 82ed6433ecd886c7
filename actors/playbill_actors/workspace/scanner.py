"""Lists a folder's files as git would see them, quickly enough to do around every command.

A folder is listed again only when it has changed. Each file costs one `lstat`, unless inotify
vouches that nothing in its folder was written.
"""

import os
import re
import stat
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from attrs import Factory, define

from playbill_actors.workspace.ignore import IgnoreRules, is_ignored, read_rules
from playbill_actors.workspace.inotify import Inotify
from playbill_events.errors import PlaybillError

MAX_UNTRACKED = 50_000
WATCH_FROM = 1000

Stamp: TypeAlias = tuple[int, int, int, int, int]
"""ctime, mtime, size, mode and inode. No program can set a ctime, so no edit keeps a stamp."""

_NEVER = re.compile(r"(?i:\.git)|\.playbill-[0-9a-f]{12}(\.tmp)?")
"""Git's own, and the drafts of our atomic writes."""
_GENERATED = frozenset({"__pycache__", "node_modules"})


class TooManyFiles(PlaybillError):
    """The folder is no project: a home folder, say."""


def stamp_of(path: str) -> Stamp | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_mode, found.st_ino


def is_settled(stamp: Stamp, now: int) -> bool:
    """Whether a write after `now` is sure to change the stamp: file clocks tick coarsely."""
    whole_seconds = stamp[0] % 10**9 == 0
    return now - stamp[0] > (2 * 10**9 if whole_seconds else 30 * 10**6)


def folders_of(path: str) -> Iterable[str]:
    """`a/` and `a/b/` for `a/b/c`."""
    end = path.find("/")
    while end != -1:
        yield path[: end + 1]
        end = path.find("/", end + 1)


def _stamps_of(files: Iterable[tuple[str, bytes]]) -> tuple[dict[str, Stamp], bool]:
    """The stamps of the files that exist, and whether any has a second hard link."""
    stamps, linked = {}, False
    for path, location in files:
        try:
            s = os.lstat(location)
        except OSError:
            continue
        stamps[path] = (s.st_ctime_ns, s.st_mtime_ns, s.st_size, s.st_mode, s.st_ino)
        linked = linked or s.st_nlink > 1
    return stamps, linked


@define
class _Listing:
    """Folders end in a slash, and the root is the empty string."""

    stamp: Stamp | None
    ignore_stamp: Stamp | None
    inherited: tuple[IgnoreRules, ...]
    rules: tuple[IgnoreRules, ...]
    files: list[tuple[str, bytes]]
    folders: list[str]
    ignored: set[str]
    stamps: dict[str, Stamp] = Factory(dict)
    watch: int | None = None


class Scanner:
    def __init__(
        self,
        root: Path,
        rules: tuple[IgnoreRules, ...],
        barred: Collection[str] = (),
        repeats: bool = False,
    ) -> None:
        """`barred` names files and folders that are never listed, tracked or not.

        With `repeats`, many scans will follow, so a large folder is worth watching.
        """
        self._repeats = repeats
        self._inotify: Inotify | None = None
        self._root, self._rules, self._barred = os.path.join(root, ""), rules, barred
        self._kept: set[str] = set()
        self._listings: dict[str, _Listing] = {}
        self._unveiled: set[str] = set()

    def keep(self, paths: Iterable[str]) -> None:
        """List these files even if a rule ignores them, as git does with tracked ones."""
        for path in paths:
            self._kept.add(path)
            if path[: path.rfind("/") + 1] not in self._kept:
                self._kept.update(folders_of(path))

    def is_barred(self, path: str) -> bool:
        return any(part in self._barred for part in (path, *folders_of(path)))

    def was_ignored(self, path: str) -> bool:
        """Whether the last scan found this file only because the rules had changed."""
        return any(part in self._unveiled for part in (path, *folders_of(path)))

    def scan(self, only: Collection[str] | None = None) -> dict[str, Stamp]:
        """The files that are there now: all of them, or those among `only`."""
        way = None if only is None else {folder for path in only for folder in folders_of(path)}
        if self._inotify:
            self._inotify.poll()
        elif self._repeats and len(self._kept) > WATCH_FROM:
            self._inotify = Inotify()
        found: dict[str, Stamp] = {}
        now, self._unveiled = time.time_ns(), set()
        waiting, gone = [("", self._rules, False)], set(self._listings)
        while waiting:
            folder, rules, hidden = waiting.pop()
            listing = self._listing(folder, rules, hidden, now)
            gone.discard(folder)
            if only is None:
                found.update(self._stamps(folder, listing))
            else:
                found.update(_stamps_of(file for file in listing.files if file[0] in only)[0])
            if len(found) > len(self._kept) + MAX_UNTRACKED:
                raise TooManyFiles(
                    f"{self._root} holds over {MAX_UNTRACKED:,} files that git neither tracks "
                    "nor ignores. Name them in a .gitignore, or work in a smaller folder."
                )
            for inner in listing.folders:
                if way is None or inner in way:
                    waiting.append((inner, listing.rules, inner in listing.ignored))
        for folder in gone if only is None else ():
            del self._listings[folder]
        return found

    def _stamps(self, folder: str, listing: _Listing) -> dict[str, Stamp]:
        if self._inotify:
            if self._inotify.is_clean(listing.watch):
                return listing.stamps
            listing.watch = self._inotify.watch(self._root + folder)
        listing.stamps, linked = _stamps_of(listing.files)
        if linked:
            # A write by a file's other name is reported to that name's folder.
            listing.watch = None
        return listing.stamps

    def _listing(
        self, folder: str, inherited: tuple[IgnoreRules, ...], hidden: bool, now: int
    ) -> _Listing:
        location = self._root + folder
        stamp, old = stamp_of(location), self._listings.get(folder)
        if (
            old
            and stamp
            and (old.stamp, old.inherited) == (stamp, inherited)
            and (old.ignore_stamp is None or old.ignore_stamp == stamp_of(location + ".gitignore"))
        ):
            return old
        ignore_stamp, rules = stamp_of(location + ".gitignore"), inherited
        if ignore_stamp and stat.S_ISREG(ignore_stamp[3]):
            rules += read_rules(Path(location, ".gitignore"), inside=folder)
        settled = all(is_settled(each, now) for each in (stamp, ignore_stamp) if each)
        listing = _Listing(
            stamp if settled else None, ignore_stamp, inherited, rules, [], [], set()
        )
        try:
            with os.scandir(location) as entries:
                for entry in entries:
                    with suppress(OSError):
                        self._sort(entry, folder, hidden, listing)
        except PermissionError:
            # Files that cannot be listed have not been deleted.
            return old or listing
        except OSError:
            return listing
        if old:
            self._unveiled |= old.ignored - listing.ignored
        self._listings[folder] = listing
        return listing

    def _sort(self, entry: os.DirEntry[str], folder: str, hidden: bool, into: _Listing) -> None:
        is_folder = entry.is_dir(follow_symlinks=False)
        path = folder + entry.name + ("/" if is_folder else "")
        if _NEVER.fullmatch(entry.name) or path in self._barred:
            return
        kept = path in self._kept
        if is_folder:
            generated = not kept and (
                entry.name in _GENERATED or os.path.exists(f"{entry.path}/pyvenv.cfg")
            )
            if hidden or generated or is_ignored(into.rules, path):
                into.ignored.add(path)
            if kept or path not in into.ignored:
                into.folders.append(path)
        elif not kept and (hidden or is_ignored(into.rules, path)):
            into.ignored.add(path)
        elif entry.is_symlink() or entry.is_file():
            into.files.append((path, os.fsencode(entry.path)))
