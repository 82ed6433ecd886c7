"""What can be known of a file without reading it."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import TypeAlias

from playbill_events.files import FileMode

Stamp: TypeAlias = tuple[int, int, int, int, int]
"""ctime, mtime, size, mode and inode. No program can set a ctime, so no edit keeps a stamp."""

as_stamp: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_ctime_ns", "st_mtime_ns", "st_size", "st_mode", "st_ino"
)


def stamp_of(path: str) -> Stamp | None:
    try:
        return as_stamp(os.lstat(path))
    except OSError:
        return None


def stats_in(folder: str, names: Mapping[str, str]) -> tuple[Iterable[str], list[os.stat_result]]:
    """The keys of the names that exist in a folder, which ends in a slash; and `lstat` of each."""
    if not names:
        return (), []
    # The system then finds the way to the folder once, and not for each file.
    with suppress(OSError):
        opened, lstat = os.open(folder, os.O_RDONLY | os.O_DIRECTORY), os.lstat
        try:
            return names, [lstat(name, dir_fd=opened) for name in names.values()]
        finally:
            os.close(opened)
    found = {}
    for key, name in names.items():
        with suppress(OSError):
            found[key] = os.lstat(folder + name)
    return found, list(found.values())


def stamps_in(folder: str, names: Mapping[str, str]) -> dict[str, Stamp]:
    keys, stats = stats_in(folder, names)
    return dict(zip(keys, map(as_stamp, stats), strict=True))


def is_settled(stamp: Stamp, now: int) -> bool:
    """Whether a write after `now` is sure to change the stamp: file clocks tick coarsely."""
    whole_seconds = stamp[0] % 10**9 == 0
    return now - stamp[0] > (2 * 10**9 if whole_seconds else 30 * 10**6)


@cache
def usual_folder() -> int:
    """The permissions that a new folder gets."""
    os.umask(mask := os.umask(0o077))
    return 0o777 & ~mask


def folder_of(path: str) -> str:
    """`a/b/` for `a/b/c`, and nothing for `a`."""
    return path[: path.rfind("/") + 1]


def folders_of(path: str) -> Iterable[str]:
    """`a/` and `a/b/` for `a/b/c`."""
    end = path.find("/")
    while end != -1:
        yield path[: end + 1]
        end = path.find("/", end + 1)


def mode_of(st_mode: int) -> FileMode:
    if stat.S_ISLNK(st_mode):
        return "link"
    return "executable" if st_mode & stat.S_IXUSR else "file"


def permissions_of(stamp: Stamp) -> int | None:
    return None if stat.S_ISLNK(stamp[3]) else stamp[3] & 0o777


def stamp_digest(stamp: Stamp) -> str:
    """Stands for withheld content. A digest of a secret would let it be guessed."""
    return hashlib.sha256(f"{stamp[1]} {stamp[2]}".encode()).hexdigest()[:16]


def is_stamp_digest(digest: str, stamp: Stamp) -> bool:
    return len(digest) == 16 and digest == stamp_digest(stamp)
