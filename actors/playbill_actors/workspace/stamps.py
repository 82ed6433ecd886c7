"""What can be known of a file without reading it."""

import hashlib
import os
import stat
from collections.abc import Iterable
from functools import cache
from typing import TypeAlias

from playbill_events.files import FileMode

Stamp: TypeAlias = tuple[int, int, int, int, int]
"""ctime, mtime, size, mode and inode. No program can set a ctime, so no edit keeps a stamp."""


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


@cache
def usual_folder() -> int:
    """The permissions that a new folder gets."""
    os.umask(mask := os.umask(0o077))
    return 0o777 & ~mask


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
