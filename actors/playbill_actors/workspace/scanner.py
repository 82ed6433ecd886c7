"""Lists a folder's files as git would see them, quickly enough to do around every command.

A folder is listed again only when it has changed. Each file costs one `lstat`, unless inotify
vouches that nothing in its folder was written. For a recorder it also stamps the ignored files, so
that what happens to them can be told, though their content is never read.
"""

import os
import re
import stat
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

from attrs import Factory

from playbill_actors.workspace.ignore import IgnoreRules, is_ignored, read_rules
from playbill_actors.workspace.inotify import Inotify
from playbill_actors.workspace.stamps import (
    Stamp,
    as_stamp,
    folder_of,
    folders_of,
    is_settled,
    stamp_of,
    stamps_in,
    stats_in,
    usual_folder,
)
from playbill_events.classes import define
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


@define
class _Listing:
    """One folder. Folders end in a slash, and the root is the empty string.

    Each table of files gives, for a path from the root, the name in this folder.
    """

    stamp: Stamp | None
    ignore_stamp: Stamp | None
    inherited: tuple[IgnoreRules, ...]
    rules: tuple[IgnoreRules, ...]
    hidden: bool
    permissions: int
    empty: bool = True
    files: dict[str, str] = Factory(dict)
    ignored_files: dict[str, str] = Factory(dict)
    folders: list[str] = Factory(list)
    ignored_folders: set[str] = Factory(set)
    closed: dict[str, str] = Factory(dict)
    """Caches and git's own folders, which are stamped and never opened."""
    stamps: dict[str, Stamp] = Factory(dict)
    """Replaced, never changed, and only when one of them differs."""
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
        self._tracked_folders = self.keep(tracked)
        self._files: dict[str, Stamp] = {}
        self._by_folder: dict[str, dict[str, Stamp]] = {}
        self.touched: set[str] = set()
        """The files that came, went or got a new stamp. Whoever has dealt with them clears it."""
        self.ignored: dict[str, Stamp] = {}
        """As of the last whole scan: ignored files, and the folders that were not opened."""
        self.tops: set[str] = set()
        """The outermost ignored folders."""
        self.unwatched: set[str] = set()
        """The ignored folders that turned out too large to open."""
        self.folders: dict[str, int] = {}
        """The permissions of the folders that their files do not imply: empty or unusual ones."""

    def keep(self, paths: Iterable[str]) -> set[str]:
        """List these files even if a rule ignores them, as git does with tracked ones.

        Returns the folders around those that were not kept before.
        """
        new = set(paths) - self._kept
        parents = set(map(folder_of, new))
        folders = {folder for parent in parents for folder in folders_of(parent)}
        self._kept.update(new, folders)
        if self._listings:
            # A file that is listed already gives no reason to list its own folder again.
            for path in chain(new, folders):
                listing = self._listings.get(folder_of(path.removesuffix("/")))
                if listing and path not in listing.files:
                    listing.stamp = None
        return folders

    def is_barred(self, path: str) -> bool:
        return any(part in self._barred for part in (path, *folders_of(path)))

    def scan(self, only: Collection[str] | None = None) -> Mapping[str, Stamp]:
        """The files that are there now: those among `only`, or all, in a table that is reused."""
        if self._inotify:
            self._inotify.poll()
        return self._scan_all() if only is None else self._scan_some(only)

    def _scan_some(self, only: Collection[str]) -> dict[str, Stamp]:
        way, found = {folder for path in only for folder in folders_of(path)}, {}
        self.folders = {folder: self.folders[folder] for folder in self.folders.keys() - way}
        for folder, listing, _ in self._walk(way):
            wanted = {path: name for path, name in listing.files.items() if path in only}
            found.update(stamps_in(self._root + folder, wanted))
        return found

    def _scan_all(self) -> dict[str, Stamp]:
        self.folders, before, now = {}, self._by_folder, {}
        ignored: defaultdict[str, dict[str, Stamp]] = defaultdict(dict)
        sizes, seen = Counter[str](), 0
        for folder, listing, top in self._walk(None):
            watched = self._recording and top not in self.unwatched
            seen += len(listing.files)
            if not self._inotify and self._recording and seen + len(self.ignored) > WATCH_FROM:
                self._inotify = Inotify()
            if not (self._inotify and self._inotify.is_clean(listing.watch)):
                self._stamp(folder, listing, watched)
            now[folder] = listing.stamps
            if watched and (top or listing.ignored_files or listing.closed):
                ignored[top].update(listing.ignored_stamps)
                ignored[top].update(stamps_in(self._root + folder, listing.closed))
                self._count(top, 1 + len(listing.ignored_files), sizes)
            if seen > len(self._kept) + MAX_UNTRACKED:
                raise TooManyFiles(
                    f"{self._root} holds over {MAX_UNTRACKED:,} files that git neither tracks "
                    "nor ignores. Name them in a .gitignore, or work in a smaller folder."
                )
        for folder in self._listings.keys() - now.keys():
            del self._listings[folder]
        for folder in before.keys() - now.keys():
            self._replace(before[folder], {})
        for folder, stamps in now.items():
            if stamps is not before.get(folder):
                self._replace(before.get(folder, {}), stamps)
        self._by_folder = now
        self._gather(ignored)
        return self._files

    def _walk(self, way: Collection[str] | None) -> Iterator[tuple[str, _Listing, str]]:
        """Each folder, or those on the `way`, with the outermost ignored one around it, if any."""
        now, usual, waiting = time.time_ns(), usual_folder(), [("", self._rules, "")]
        while waiting:
            folder, rules, top = waiting.pop()
            watched = self._recording and way is None and top not in self.unwatched
            if top and not watched and folder not in self._kept:
                continue
            listing = self._listing(folder, rules, bool(top), now)
            yield folder, listing, top
            if folder and (listing.empty or listing.permissions != usual):
                self.folders[folder] = listing.permissions
            for inner in listing.folders:
                if way is None or inner in way:
                    hidden = inner in listing.ignored_folders
                    waiting.append((inner, listing.rules, top or (inner if hidden else "")))

    def _replace(self, old: dict[str, Stamp], new: dict[str, Stamp]) -> None:
        self.touched.update([path for path, _ in old.items() ^ new.items()] if old else new)
        for path in old:
            del self._files[path]
        self._files.update(new)

    def _count(self, top: str, entries: int, sizes: Counter[str]) -> None:
        if top:
            sizes.update({top: entries, "": entries})
            if sizes[top] > MAX_IGNORED // 4 or sizes[""] > MAX_IGNORED:
                self.unwatched.add(top)
                sizes[""] -= sizes[top]

    def _gather(self, by_top: dict[str, dict[str, Stamp]]) -> None:
        self.ignored = stamps_in(self._root, {top: top for top in self.unwatched})
        self.unwatched &= self.ignored.keys()
        self.tops = (by_top.keys() | self.unwatched) - {""}
        for top, stamps in by_top.items():
            if top not in self.unwatched:
                self.ignored.update(stamps)

    def _stamp(self, folder: str, listing: _Listing, with_ignored: bool) -> None:
        location = self._root + folder
        listing.watch = self._inotify.watch(location) if self._inotify else None
        paths, stats = stats_in(location, listing.files)
        stamps = list(map(as_stamp, stats))
        if len(stamps) < len(listing.files) or stamps != list(listing.stamps.values()):
            listing.stamps = dict(zip(paths, stamps, strict=True))
        if with_ignored and listing.ignored_files:
            listing.ignored_stamps = stamps_in(location, listing.ignored_files)
        if listing.watch is not None and any(each.st_nlink > 1 for each in stats):
            # A write by a file's other name is reported to that name's folder.
            listing.watch = None

    def _listing(
        self, folder: str, inherited: tuple[IgnoreRules, ...], hidden: bool, now: int
    ) -> _Listing:
        location = self._root + folder
        stamp, old = stamp_of(location), self._listings.get(folder)
        if (
            old
            and stamp
            and (old.stamp, old.inherited, old.hidden) == (stamp, inherited, hidden)
            and (old.ignore_stamp is None or old.ignore_stamp == stamp_of(location + ".gitignore"))
        ):
            return old
        ignore_stamp, rules = stamp_of(location + ".gitignore"), inherited
        if ignore_stamp and stat.S_ISREG(ignore_stamp[3]) and not hidden:
            rules += read_rules(Path(location, ".gitignore"), inside=folder)
        settled = all(is_settled(each, now) for each in (stamp, ignore_stamp) if each)
        permissions = stamp[3] & 0o777 if stamp else 0
        stamp = stamp if settled else None
        listing = _Listing(stamp, ignore_stamp, inherited, rules, hidden, permissions)
        try:
            with os.scandir(location) as entries:
                for entry in entries:
                    listing.empty = False
                    try:
                        self._sort(entry, folder, listing)
                    except OSError:
                        continue
        except PermissionError:
            # Files that cannot be listed have not been deleted.
            return old or listing
        except OSError:
            return listing
        self._listings[folder] = listing
        return listing

    def _sort(self, entry: os.DirEntry[str], folder: str, into: _Listing) -> None:
        name = entry.name
        if is_folder := entry.is_dir(follow_symlinks=False):
            name += "/"
        path = folder + name
        hidden = into.hidden or path in self._installed
        if (name[0] == "." and _NEVER.fullmatch(entry.name)) or path in self._barred:
            if folder and entry.name == ".git":
                into.closed[path] = entry.name
        elif is_folder:
            untracked = path not in self._tracked_folders
            shut = untracked and (path in self._closed or CACHE.fullmatch(path))
            installed = untracked and holds_packages(entry.path)
            if hidden or shut or installed or is_ignored(into.rules, path):
                into.ignored_folders.add(path)
            if shut and path not in self._kept:
                into.closed[path] = entry.name
            else:
                into.folders.append(path)
        elif entry.is_file(follow_symlinks=False) or entry.is_symlink():
            listed = path in self._kept or not (hidden or is_ignored(into.rules, path))
            (into.files if listed else into.ignored_files)[path] = name
