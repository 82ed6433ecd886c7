"""Reads a workspace's files, never through a link and never outside it."""

import os
import re
import shutil
import stat
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from playbill_actors.workspace.stamps import Stamp, folders_of, mode_of, stamp_of, stamps_in
from playbill_events.errors import PlaybillError, UsageError, cannot, quoted
from playbill_events.files import FileVersion
from playbill_projections.patches import File, object_id

_INVISIBLE = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070)])
"""macOS ignores these in a name, so they could spell `.git`."""
_ORDINARY = re.compile(r"\w[\w.-]*+(?:/\w[\w.-]*+)*+", re.ASCII)
_BLOCK = 1 << 20
_READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def stamp_inside(root: Path, path: str) -> Stamp | None:
    """Of a file or link, for a path from a log: what lies beyond a link is not there."""
    check_path(path)
    stamp = stamp_of(f"{root}/{path}")
    if stamp is None or stat.S_ISDIR(stamp[3]) or _is_beyond_link(root, path):
        return None
    return stamp


def stamps_inside(root: Path, paths: Iterable[str]) -> dict[str, Stamp]:
    """`stamp_inside` for many files at once. Those that are not there are left out."""
    by_folder: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        check_path(path)
        folder, slash, name = path.rpartition("/")
        by_folder[folder + slash][path] = name
    return {
        path: stamp
        for folder, names in by_folder.items()
        if os.path.isdir(f"{root}/{folder}") and not _is_beyond_link(root, folder)
        for path, stamp in stamps_in(f"{root}/{folder}", names).items()
        if not stat.S_ISDIR(stamp[3])
    }


def _is_beyond_link(root: Path, path: str) -> bool:
    return any(os.path.islink(f"{root}/{folder[:-1]}") for folder in folders_of(path))


def is_folder(location: Path) -> bool:
    return os.path.isdir(location) and not os.path.islink(location)


def read_file(root: Path, path: str, limit: int = -1) -> File | None:
    """None if no file or link is there. The caller knows that its folders are no links."""
    location = f"{root}/{path}"
    try:
        found = os.lstat(location).st_mode
        if stat.S_ISLNK(found):
            return File("link", os.fsencode(os.readlink(location)))
        if not stat.S_ISREG(found):
            return None
        opened = os.open(location, _READING)
    except (FileNotFoundError, NotADirectoryError):
        return None
    # A file object would double the calls to the system, which is most of a small file's cost.
    try:
        left, parts = limit if limit >= 0 else sys.maxsize, []
        while left and (part := os.read(opened, min(left, _BLOCK))):
            parts.append(part)
            left -= len(part)
        return File(mode_of(found), b"".join(parts))
    finally:
        os.close(opened)


def read_stamped(root: Path, path: str, stamp: Stamp, limit: int) -> File | None:
    """Like `read_file`, in three calls to the system if the file still has the stamp's size."""
    if stat.S_ISREG(stamp[3]) and 0 < stamp[2] < limit:
        with suppress(OSError):
            opened = os.open(f"{root}/{path}", _READING)
            try:
                if len(content := os.read(opened, limit)) == stamp[2]:
                    return File(mode_of(stamp[3]), content)
            finally:
                os.close(opened)
    return read_file(root, path, limit)


def read_inside(root: Path, path: str) -> File | None:
    """Like `read_file`, for a path from a log."""
    if stamp_inside(root, path) is None:
        return None
    try:
        return read_file(root, path)
    except OSError as error:
        raise PlaybillError(cannot(f"read {root / path}", error)) from None


def check_path(path: str) -> None:
    if _ORDINARY.fullmatch(path):
        return
    for part in path.split("/"):
        plain = part.translate(_INVISIBLE).replace("\ufeff", "").lower()
        if part in ("", ".", "..") or plain == ".git" or "\0" in part:
            raise UsageError(
                f"The log names the unsafe path {quoted(path)}, so no file was changed."
            )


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
