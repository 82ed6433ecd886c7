"""Reads a workspace's files, never through a link and never outside it."""

import os
import shutil
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from playbill_actors.workspace.stamps import Stamp, folders_of, mode_of, stamp_of
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.files import FileVersion
from playbill_projections.patches import File, object_id

_INVISIBLE = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070)])
"""macOS ignores these in a name, so they could spell `.git`."""


def stamp_inside(root: Path, path: str) -> Stamp | None:
    """Of a file or link, for a path from a log: what lies beyond a link is not there."""
    check_path(path)
    if any(os.path.islink(root / folder) for folder in folders_of(path)):
        return None
    stamp = stamp_of(os.path.join(root, path))
    return stamp if stamp and not stat.S_ISDIR(stamp[3]) else None


def is_folder(location: Path) -> bool:
    return os.path.isdir(location) and not os.path.islink(location)


def read_file(root: Path, path: str, limit: int = -1) -> File | None:
    """None if no file or link is there. The caller knows that its folders are no links."""
    location = os.path.join(root, path)
    try:
        found = os.lstat(location).st_mode
        if stat.S_ISLNK(found):
            return File("link", os.fsencode(os.readlink(location)))
        if not stat.S_ISREG(found):
            return None
        with open(os.open(location, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return File(mode_of(found), file.read() if limit < 0 else file.read(limit))
    except (FileNotFoundError, NotADirectoryError):
        return None


def read_inside(root: Path, path: str) -> File | None:
    """Like `read_file`, for a path from a log."""
    if stamp_inside(root, path) is None:
        return None
    try:
        return read_file(root, path)
    except OSError as error:
        raise PlaybillError(f"Cannot read {root / path}: {error.strerror}.") from None


def check_path(path: str) -> None:
    for part in path.split("/"):
        plain = part.translate(_INVISIBLE).replace("\ufeff", "").lower()
        if part in ("", ".", "..") or plain == ".git" or "\0" in part:
            raise UsageError(f"The log names the unsafe path {path!r}, so no file was changed.")


def is_version(file: File | None, version: FileVersion | None) -> bool:
    if file is None or version is None:
        return file is None and version is None
    # Git may have given a committed file other line ends on the way out.
    forms = {file.content} | (set() if version.content else {file.content.replace(b"\r\n", b"\n")})
    digests = {object_id(content, like=version.digest) for content in forms}
    return file.mode == version.mode and version.digest in digests


def copy_files(source: Path, target: Path, paths: Iterable[str]) -> None:
    """Copy files and links, with their modes and times, to where there are none."""
    target.mkdir(parents=True, exist_ok=True)
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(source / path, target / path, follow_symlinks=False)
