"""Reads and writes a workspace's files, never through a link and never outside it."""

import hashlib
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from playbill_actors.workspace.scanner import folders_of
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.files import FileMode, FileVersion
from playbill_projections.patches import File, object_id

_INVISIBLE = dict.fromkeys([*range(0x200C, 0x2010), *range(0x202A, 0x202F), *range(0x206A, 0x2070)])
"""macOS ignores these in a name, so they could spell `.git`."""


def mode_of(st_mode: int) -> FileMode:
    if stat.S_ISLNK(st_mode):
        return "link"
    return "executable" if st_mode & stat.S_IXUSR else "file"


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
    """Like `read_file`, for a path from a log: what lies beyond a link is not there."""
    check_path(path)
    if any(os.path.islink(root / folder) for folder in folders_of(path)):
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


def obstacles(root: Path, files: Mapping[str, File | None]) -> list[str]:
    """What stands where these files or their folders must go, and is not among those to delete."""
    doomed = {path for path, file in files.items() if file is None}
    found = []
    for path in files.keys() - doomed:
        for folder in (name[:-1] for name in folders_of(path)):
            if folder in doomed and not _is_folder(root / folder):
                break
            blocked = os.path.lexists(root / folder) and not _is_folder(root / folder)
            if blocked or files.get(folder) is not None:
                found.append(folder)
                break
        else:
            if _is_folder(root / path) and not _holds_only(root, path, doomed):
                found.append(path)
    return sorted(set(found))


def _is_folder(location: Path) -> bool:
    return os.path.isdir(location) and not os.path.islink(location)


def _holds_only(root: Path, folder: str, doomed: Collection[str]) -> bool:
    paths = (f"{folder}/{name}" for name in os.listdir(root / folder))
    return all(
        _holds_only(root, path, doomed) if _is_folder(root / path) else path in doomed
        for path in paths
    )


def write_files(root: Path, files: Mapping[str, File | None]) -> None:
    """Write each file whole, or delete it if None. An unsafe path stops all before the first."""
    for path in files:
        check_path(path)
    if blocked := obstacles(root, files):
        raise UsageError(
            f"No file was changed, because these are in the way in {root}: {', '.join(blocked)}."
        )
    for path, file in sorted(files.items(), key=lambda item: item[1] is not None):
        try:
            if file is None:
                _delete(root, path)
            else:
                _write(root, path, file)
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise PlaybillError(f"Cannot write {root / path}: {reason}.") from None


def _delete(root: Path, path: str) -> None:
    folders = [root / folder for folder in folders_of(path)]
    if all(map(_is_folder, folders)) and not _is_folder(root / path):
        (root / path).unlink(missing_ok=True)
        with suppress(OSError):
            for folder in reversed(folders):
                folder.rmdir()


def _write(root: Path, path: str, file: File) -> None:
    for folder in folders_of(path):
        # Looked at again, because where case is folded a link just written may have this name.
        if not _is_folder(root / folder):
            (root / folder).mkdir()
    target = root / path
    if _is_folder(target):
        for empty, _, _ in os.walk(target, topdown=False):
            os.rmdir(empty)
    # The name is fixed, so that a second try removes what a killed first one left.
    draft = target.with_name(f".playbill-{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}")
    draft.unlink(missing_ok=True)
    try:
        if file.mode == "link":
            draft.symlink_to(os.fsdecode(file.content))
        else:
            _fill(draft, file, like=target)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _fill(draft: Path, file: File, like: Path) -> None:
    runs = file.mode == "executable"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    with open(os.open(draft, flags, 0o777 if runs else 0o666), "wb") as opened:
        if like.is_file() and not like.is_symlink():
            bits = like.stat().st_mode & 0o777
            if mode_of(bits) != file.mode:
                bits = bits | (bits & 0o444) >> 2 if runs else bits & 0o666
            os.fchmod(opened.fileno(), bits)
        opened.write(file.content)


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
