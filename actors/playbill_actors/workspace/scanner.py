"""Lists a folder's files as git would see them, quickly enough to do around every command.

A folder is listed again only when it has changed. Each file costs one `lstat`, unless inotify
vouches that nothing in its folder was written. For a recorder it also stamps the ignored files, so
that what happens to them can be told, though their content is never read.
"""

import os
import re
import stat
import time
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from playbill_actors.workspace.ignore import IgnoreRules, is_ignored, read_rules
from playbill_actors.workspace.inotify import Inotify
from playbill_actors.workspace.stamps import Stamp, folders_of, is_settled, stamp_of, usual_folder
from playbill_events.errors import PlaybillError

MAX_UNTRACKED = 50_000
WATCH_FROM = 1000
MAX_IGNORED = 20_000
"""Of files and folders that are stamped inside ignored folders. One folder may take a quarter."""

_NEVER = re.compile(r"(?i:\.git)|\.playbill-[0-9a-f]{12}(\.tmp)?")
"""Git's own, and the drafts of our atomic writes."""
CACHE = re.compile(r"(?:.*/)?(?:__pycache__|\.(?:pytest|mypy|ruff)_cache)/", re.DOTALL)


class TooManyFiles(PlaybillError):
    """The folder is no project: a home folder, say."""


def holds_packages(folder: str) -> bool:
    """Such a folder counts as ignored unless git tracks it."""
    return os.path.basename(folder) == "node_modules" or os.path.exists(f"{folder}/pyvenv.cfg")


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
    permissions: int
    empty: bool = True
    files: list[tuple[str, bytes]] = Factory(list)
    ignored_files: list[tuple[str, bytes]] = Factory(list)
    folders: list[str] = Factory(list)
    ignored_folders: set[str] = Factory(set)
    closed: list[tuple[str, bytes]] = Factory(list)
    """Caches and git's own folders, which are stamped and never opened."""
    stamps: dict[str, Stamp] = Factory(dict)
    ignored_stamps: dict[str, Stamp] = Factory(dict)
    watch: int | None = None


class Scanner:
    """Scans one folder, again and again."""

    def __init__(
        self,
        root: Path,
        rules: tuple[IgnoreRules, ...],
        tracked: Iterable[str] = (),
        barred: Collection[str] = (),
        closed: Collection[str] = (),
        *,
        recording: bool = False,
        installed: Collection[str] = (),
    ) -> None:
        """What is `barred` is never listed, tracked or not. `closed` folders are not opened.

        What is `installed` counts as ignored.
        """
        self._recording, self._closed, self._installed = recording, closed, installed
        self._inotify: Inotify | None = None
        self._root, self._rules, self._barred = os.path.join(root, ""), rules, barred
        self._kept: set[str] = set()
        self._listings: dict[str, _Listing] = {}
        self.keep(tracked)
        self._tracked_folders = {path for path in self._kept if path.endswith("/")}
        self.ignored: dict[str, Stamp] = {}
        """As of the last whole scan: ignored files, and the folders that were not opened."""
        self.tops: set[str] = set()
        """The outermost ignored folders."""
        self.unwatched: set[str] = set()
        """The ignored folders that turned out too large to open."""
        self.folders: dict[str, int] = {}
        """The permissions of the folders that their files do not imply: empty or unusual ones."""

    def keep(self, paths: Iterable[str]) -> None:
        """List these files even if a rule ignores them, as git does with tracked ones."""
        for path in paths:
            if path not in self._kept:
                self._kept.add(path)
                folder = path[: path.rfind("/") + 1]
                if folder not in self._kept:
                    self._kept.update(folders_of(path))
                for each in ("", *folders_of(path)) if self._listings else ():
                    if listing := self._listings.get(each):
                        listing.stamp = None

    def is_barred(self, path: str) -> bool:
        return any(part in self._barred for part in (path, *folders_of(path)))

    def scan(self, only: Collection[str] | None = None) -> dict[str, Stamp]:
        """The files that are there now: all of them, or those among `only`."""
        way = None if only is None else {folder for path in only for folder in folders_of(path)}
        if self._inotify:
            self._inotify.poll()
        elif self._recording and len(self._kept) + len(self.ignored) > WATCH_FROM:
            self._inotify = Inotify()
        found: dict[str, Stamp] = {}
        ignored: dict[str, dict[str, Stamp]] = {}
        sizes = Counter[str]()
        unvisited = () if way is None else self.folders.keys() - way
        self.folders = {folder: self.folders[folder] for folder in unvisited}
        now, gone = time.time_ns(), set(self._listings)
        # `top` is the outermost ignored folder around a folder, or nothing.
        waiting = [("", self._rules, "")]
        while waiting:
            folder, rules, top = waiting.pop()
            watched = self._recording and only is None and top not in self.unwatched
            if top and not watched and folder not in self._kept:
                continue
            listing = self._listing(folder, rules, bool(top), now)
            gone.discard(folder)
            if only is None:
                found.update(self._stamps(folder, listing, watched))
            else:
                found.update(_stamps_of(file for file in listing.files if file[0] in only)[0])
            if watched:
                ignored.setdefault(top, {}).update(listing.ignored_stamps)
                ignored[top].update(_stamps_of(listing.closed)[0])
                self._count(top, 1 + len(listing.ignored_files), sizes)
            if folder and (listing.empty or listing.permissions != usual_folder()):
                self.folders[folder] = listing.permissions
            if len(found) > len(self._kept) + MAX_UNTRACKED:
                raise TooManyFiles(
                    f"{self._root} holds over {MAX_UNTRACKED:,} files that git neither tracks "
                    "nor ignores. Name them in a .gitignore, or work in a smaller folder."
                )
            for inner in listing.folders:
                if way is None or inner in way:
                    hidden = inner in listing.ignored_folders
                    waiting.append((inner, listing.rules, top or (inner if hidden else "")))
        if only is None:
            for folder in gone:
                del self._listings[folder]
            self._gather(ignored)
        return found

    def _count(self, top: str, entries: int, sizes: Counter[str]) -> None:
        if top:
            sizes.update({top: entries, "": entries})
            if sizes[top] > MAX_IGNORED // 4 or sizes[""] > MAX_IGNORED:
                self.unwatched.add(top)
                sizes[""] -= sizes[top]

    def _gather(self, by_top: dict[str, dict[str, Stamp]]) -> None:
        closed = ((top, os.fsencode(self._root + top)) for top in self.unwatched)
        self.ignored = _stamps_of(closed)[0]
        self.unwatched &= self.ignored.keys()
        self.tops = (by_top.keys() | self.unwatched) - {""}
        for top, stamps in by_top.items():
            if top not in self.unwatched:
                self.ignored.update(stamps)

    def _stamps(self, folder: str, listing: _Listing, with_ignored: bool) -> dict[str, Stamp]:
        if self._inotify:
            if self._inotify.is_clean(listing.watch):
                return listing.stamps
            listing.watch = self._inotify.watch(self._root + folder)
        listing.stamps, linked = _stamps_of(listing.files)
        if with_ignored:
            listing.ignored_stamps = _stamps_of(listing.ignored_files)[0]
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
        if ignore_stamp and stat.S_ISREG(ignore_stamp[3]) and not hidden:
            rules += read_rules(Path(location, ".gitignore"), inside=folder)
        settled = all(is_settled(each, now) for each in (stamp, ignore_stamp) if each)
        permissions = stamp[3] & 0o777 if stamp else 0
        listing = _Listing(stamp if settled else None, ignore_stamp, inherited, rules, permissions)
        try:
            with os.scandir(location) as entries:
                for entry in entries:
                    listing.empty = False
                    with suppress(OSError):
                        self._sort(entry, folder, hidden, listing)
        except PermissionError:
            # Files that cannot be listed have not been deleted.
            return old or listing
        except OSError:
            return listing
        self._listings[folder] = listing
        return listing

    def _sort(self, entry: os.DirEntry[str], folder: str, hidden: bool, into: _Listing) -> None:
        is_folder = entry.is_dir(follow_symlinks=False)
        path = folder + entry.name + ("/" if is_folder else "")
        located, hidden = (path, os.fsencode(entry.path)), hidden or path in self._installed
        if _NEVER.fullmatch(entry.name) or path in self._barred:
            if folder and entry.name == ".git":
                into.closed.append(located)
        elif is_folder:
            untracked = path not in self._tracked_folders
            shut = untracked and (path in self._closed or CACHE.fullmatch(path))
            installed = untracked and holds_packages(entry.path)
            if hidden or shut or installed or is_ignored(into.rules, path):
                into.ignored_folders.add(path)
            if shut and path not in self._kept:
                into.closed.append(located)
            else:
                into.folders.append(path)
        elif entry.is_symlink() or entry.is_file():
            listed = path in self._kept or not (hidden or is_ignored(into.rules, path))
            (into.files if listed else into.ignored_files).append(located)
