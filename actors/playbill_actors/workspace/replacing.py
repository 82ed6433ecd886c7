"""The one way in which Playbill's own commands remove or overwrite files in a workspace.

It destroys a file only if the caller shows that its content can be brought back. Any other is
first put in a rescue folder.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.workspace.committed import with_executable
from playbill_actors.workspace.disk import check_path, is_folder, stamp_inside
from playbill_actors.workspace.stamps import Stamp, folder_of, folders_of, mode_of, usual_folder
from playbill_events.classes import define, frozen
from playbill_events.errors import PlaybillError, UsageError, cannot
from playbill_events.files import FileMode, logged_name
from playbill_projections.text import count, some_names


@frozen
class NewFile:
    """What to put at a path."""

    mode: FileMode
    content: bytes | Path
    """The bytes, or a file that has them."""
    permissions: int | None = None
    """None keeps those of the file that it replaces."""
    mtime: int | None = None


@define
class Rescue:
    """A private folder of the home, made on first use, for content that the log does not have."""

    home: Home
    run_id: str
    recoverable: dict[str, Stamp] = Factory(dict)
    """The files that need no rescue, for as long as they have this stamp."""
    saved: list[str] = Factory(list)
    folder: Path | None = None

    @staticmethod
    def folders(home: Home, run_id: str) -> list[Path]:
        return sorted((home.data / "rescued").glob(f"{run_id}-{'?' * 8}"))

    def secure(self, root: Path, path: str) -> None:
        """Make sure that what is at the path outlives its removal."""
        stamp = stamp_inside(root, path)
        if stamp is None or stamp == self.recoverable.get(path):
            return
        if self.folder is None:
            (parent := self.home.data / "rescued").mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder = Path(tempfile.mkdtemp(prefix=f"{self.run_id}-", dir=parent))
        (saved := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        saved.unlink(missing_ok=True)
        try:
            os.link(root / path, saved, follow_symlinks=False)
        except OSError:
            shutil.copy2(root / path, saved, follow_symlinks=False)
        self.recoverable[path] = stamp_inside(root, path) or stamp
        self.saved += [] if path in self.saved else [path]

    def notes(self) -> list[str]:
        if not self.saved:
            return []
        names = some_names([*map(logged_name, self.saved)])
        files = count(len(self.saved), "file")
        return [f"Saved {files} that the log does not have in {self.folder}: {names}."]


def obstacles(
    root: Path, files: Mapping[str, object | None], leaving: Collection[str] = ()
) -> list[str]:
    """What stands where these files or their folders must go, and is not among those that leave."""
    doomed = {path for path, file in files.items() if file is None} | {
        path.removesuffix("/") for path in leaving
    }

    @cache
    def way_to(parent: str) -> str | bool:
        """What blocks it; or else whether it is a folder now, and so may hold an obstacle."""
        for folder in (name[:-1] for name in folders_of(parent)):
            if folder in doomed and not is_folder(root / folder):
                return False
            blocked = os.path.lexists(root / folder) and not is_folder(root / folder)
            if blocked or files.get(folder) is not None:
                return folder
        return os.path.isdir(root / parent)

    found = set()
    for path in (path for path, file in files.items() if file is not None):
        if isinstance(way := way_to(folder_of(path)), str):
            found.add(way)
        elif way and is_folder(root / path) and not _holds_only(root, path, doomed):
            found.add(path)
    return sorted(found)


def _holds_only(root: Path, folder: str, doomed: Collection[str]) -> bool:
    paths = (f"{folder}/{name}" for name in os.listdir(root / folder))
    return all(
        (path in doomed) or (is_folder(root / path) and _holds_only(root, path, doomed))
        for path in paths
    )


def replace_files(
    root: Path,
    files: Mapping[str, NewFile | None],
    *,
    rescue: Rescue | None,
    moves: Mapping[str, str] | None = None,
) -> dict[str, str]:
    """Write each file whole, or delete it if None, and make the moves. Returns those made.

    `rescue` is None only in a folder that we have just filled ourselves. A move never replaces
    anything. All is checked, drafted and rescued before the first file is touched.
    """
    waiting = dict(moves or {})
    for path in files:
        check_path(path)
    for source, target in waiting.items():
        _check_move(source, target)
    if blocked := obstacles(root, files, waiting):
        raise UsageError(
            f"No file was changed, because these are in the way in {root}: {some_names(blocked)}. "
            "Move them, and try again."
        )
    if not (rescue or waiting) and root.is_dir() and not os.listdir(root):
        _fill_empty(root, files)
        return {}
    drafts = {path: _draft_of(root, path) for path, file in files.items() if file}
    try:
        for path, file in files.items():
            with _naming(root / path):
                if file:
                    drafts[path].unlink(missing_ok=True)
                    _fill(drafts[path], file, like=stamp_inside(root, path))
                if rescue:
                    rescue.secure(root, path)
        for path in files.keys() - drafts.keys():
            _put(root, path, None, rescue)
        # A file that is also written is first made what it was when it moved.
        made = _move_all(root, {s: t for s, t in waiting.items() if s not in files})
        for path, draft in drafts.items():
            _put(root, path, draft, rescue)
        return made | _move_all(root, {s: t for s, t in waiting.items() if s not in made})
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _fill_empty(root: Path, files: Mapping[str, NewFile | None]) -> None:
    """Where there is nothing to lose, each file can be put in place as soon as it is whole."""
    made = set()
    for path, file in files.items():
        if file is None:
            continue
        draft = f"{root}/{(folder := folder_of(path))}{_draft_name(path)}"
        try:
            if folder not in made:
                make_folders(root, path)
                made.add(folder)
            _fill(draft, file, like=None)
            os.replace(draft, f"{root}/{path}")
        except (OSError, ValueError) as error:
            with suppress(OSError, ValueError):
                os.unlink(draft)
            raise _unwritable(root / path, error) from None


@contextmanager
def _naming(location: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise _unwritable(location, error) from None


def _unwritable(location: Path, error: OSError | ValueError) -> PlaybillError:
    return PlaybillError(cannot(f"write {location}", error))


def _draft_of(root: Path, path: str) -> Path:
    """In the nearest folder that exists, so that a rename puts it in place."""
    parent = root
    for folder in folders_of(path):
        if not is_folder(root / folder):
            break
        parent = root / folder
    return parent / _draft_name(path)


def _draft_name(path: str) -> str:
    """It is fixed, so that a second try removes what a killed first one left."""
    return f".playbill-{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"


def _fill(draft: Path | str, file: NewFile, like: Stamp | None) -> None:
    content = file.content
    if file.mode == "link":
        os.symlink(
            os.fsdecode(content) if isinstance(content, bytes) else content.readlink(), draft
        )
        return
    runs, bits = file.mode == "executable", file.permissions
    if bits is None and like and mode_of(like[3]) != "link":
        bits = like[3] & 0o777
    if bits is not None and mode_of(bits) != file.mode:
        bits = with_executable(bits) | 0o100 if runs else bits & 0o666
    opened = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if runs else 0o666)
    try:
        if bits is not None:
            os.fchmod(opened, bits & 0o777)
        if isinstance(content, bytes):
            while content:
                content = content[os.write(opened, content) :]
        else:
            with content.open("rb") as source, open(opened, "wb", closefd=False) as target:
                shutil.copyfileobj(source, target)
    finally:
        os.close(opened)
    if file.mtime is not None:
        os.utime(draft, ns=(file.mtime, file.mtime))


def _put(root: Path, path: str, draft: Path | None, rescue: Rescue | None) -> None:
    with _naming(target := root / path):
        if rescue:
            # Someone may have saved the file since we looked.
            rescue.secure(root, path)
        if draft:
            make_folders(root, path)
            for empty, _, _ in os.walk(target, topdown=False) if is_folder(target) else ():
                os.rmdir(empty)
            draft.replace(target)
        elif stamp_inside(root, path):
            target.unlink()
            prune_folders(root, path)


def make_folders(root: Path, path: str) -> None:
    for folder in folders_of(path):
        # Looked at again, because where case is folded a link just written may have this name.
        if not is_folder(root / folder):
            (root / folder).mkdir()


def prune_folders(root: Path, path: str) -> None:
    """Remove the folders around a path that are left empty, and that only their files implied."""
    with suppress(OSError):
        for folder in reversed([*folders_of(path)]):
            if (root / folder).stat().st_mode & 0o777 != usual_folder():
                break
            (root / folder).rmdir()


def _check_move(source: str, target: str) -> None:
    names = [path.removesuffix("/") for path in (source, target)]
    # A nested repository goes along with its folder, but nothing else may become one.
    nested = all(name.endswith("/.git") for name in names)
    for name in names:
        check_path(name.removesuffix("/.git") if nested else name)


def _move_all(root: Path, moves: Mapping[str, str]) -> dict[str, str]:
    """One move may clear the way for another, so they are tried until none gets further."""
    made: dict[str, str] = {}
    while now := {s: t for s, t in moves.items() if s not in made and _move(root, s, t)}:
        made |= now
    return made


def _move(root: Path, source: str, target: str) -> bool:
    source, target = source.removesuffix("/"), target.removesuffix("/")
    if not all(is_folder(root / folder) for folder in folders_of(source)):
        return False
    if not os.path.lexists(root / source) or os.path.lexists(root / target):
        return False
    try:
        make_folders(root, target)
        (root / source).rename(root / target)
    except OSError:
        return False
    prune_folders(root, source)
    return True
