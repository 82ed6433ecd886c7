"""Gives each item of a parallel step its own copy of the workspace, and merges it back.

A copy is a separate clone that borrows the repository's objects, so the user's repository is not
written to, and a folder with no git works as well. Beside `work` lies `base`: the same files,
untouched, against which the item's changes are found.
"""

import filecmp
import os
import re
import shutil
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import trio

from playbill_actors.config.home import Home
from playbill_actors.runtime.context import RunContext
from playbill_actors.workspace.admission import holds_secret, learn_secret_files
from playbill_actors.workspace.copying import copy_workspace
from playbill_actors.workspace.disk import copy_files, read_inside, stamp_inside
from playbill_actors.workspace.replacing import NewFile, Rescue, obstacles, replace_files
from playbill_actors.workspace.stamps import Stamp, mode_of, permissions_of
from playbill_actors.workspace.survey import MAX_FILE, Survey
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError, cannot
from playbill_events.files import CopyOpened, MergeFinished, MergeStarted, logged_name
from playbill_events.run import InputReceived, RunNoted
from playbill_projections.patches import Edit, merge_files, render
from playbill_projections.text import some_names


async def open_copy(
    context: RunContext,
    item: str,
    prepare: Callable[[Path], Awaitable[None]] | None = None,
    outer: Path | None = None,
) -> Path:
    """The item's own workspace. It is the same one, after a resume too, until the item ends.

    It is a copy of `outer`, or else of the workspace. What `prepare` does to a new one is no change
    of the item's. Raises PlaybillError if it cannot be made.
    """
    async with context.copying:
        folder, copies = _folder(context, item), context.files.writes.copies
        if item in copies and copies[item][1] is None and not folder.exists():
            text = f"The working copy of {item} is gone, and its changes with it. It has a new one."
            note = InputReceived(f"copy-{context.run.seq + 1}", text, "note", source="files")
            context.journal.append(HOST, RunNoted(text, "warning"), note)
        if item not in copies or not (folder / "base").exists():
            await trio.to_thread.run_sync(_make, outer or context.workspace, folder, context.home)
            if prepare:
                await prepare((folder / "workspace").resolve())
            await trio.to_thread.run_sync(_keep_base, folder)
        if item not in copies:
            context.journal.append(HOST, CopyOpened(item))
        return (folder / "workspace").resolve()


async def merge_copy(context: RunContext, item: str, outer: Path | None = None) -> MergeFinished:
    """Merge all of the item's changes, or on a conflict none. Safe to repeat after a crash."""
    if merged := context.files.writes.copies.get(item, (0, None))[1]:
        return merged
    await open_copy(context, item, outer=outer)
    async with context.copying:
        folder, root = _folder(context, item), (outer or context.workspace).resolve()
        paths = await trio.to_thread.run_sync(_changed, folder)
        watch = await context.files.begin([root / path for path in paths])
        rescue = Rescue(context.home, context.run.id, context.files.in_log(paths))
        files, conflicts = await trio.to_thread.run_sync(_plan, root, folder, paths)
        if conflicts:
            kept = folder.with_name(f"{folder.name}-conflict-{context.run.seq}")
            await trio.to_thread.run_sync(_set_aside, folder, kept, paths)
            message = (
                f"Its changes to {some_names(conflicts)} conflict with others, so none was merged. "
                f"They are kept in {kept / 'workspace'} and as {kept / 'changes.patch'}."
            )
            merged = MergeFinished(item, (), tuple(conflicts), message)
        else:
            merged = MergeFinished(item, tuple(map(logged_name, paths)))
            context.journal.append(HOST, MergeStarted(item, merged.changed))
            await context.journal.flush()
            # What a copy holds is in no log, and is no person's work to be rescued.
            saving = None if outer else rescue
            await trio.to_thread.run_sync(lambda: replace_files(root, files, rescue=saving))
            context.journal.append(HOST, *map(RunNoted, rescue.notes()))
        await context.files.end(watch, item, merged)
        return merged


def edits_in_copy(context: RunContext, item: str) -> list[Edit]:
    """What the item has changed so far, less the content that the log may not hold. It blocks."""
    folder, secrets = _folder(context, item), context.secrets
    sides, paths = (folder / "base", (folder / "workspace").resolve()), _changed(folder)
    learn_secret_files(secrets, sides[1], paths)

    def edit(path: str) -> Edit:
        if not _fits(stamp_inside(side, path) for side in sides):
            return Edit(logged_name(path), None, None, "size")
        before, after = (read_inside(side, path) for side in sides)
        if any(file and holds_secret(path, file.content, secrets) for file in (before, after)):
            return Edit(logged_name(path), None, None, "secret")
        return Edit(logged_name(path), before, after)

    return [edit(path) for path in paths]


async def drop_copy(context: RunContext, item: str) -> None:
    """Delete the copy of an item whose merge is durable."""
    folder = _folder(context, item)
    await trio.to_thread.run_sync(shutil.rmtree, folder, True)
    with suppress(OSError):
        folder.parent.rmdir()


def _folder(context: RunContext, item: str) -> Path:
    return folder_in(context.copies, item)


def folder_in(copies: Path, item: str) -> Path:
    """Among a run's copies, the folder with all that belongs to one item's."""
    name = sha256(item.encode()).hexdigest()[:12]
    readable = re.sub(r"[^\w-]+", "-", item, flags=re.ASCII)[-60:].strip("-")
    return copies / f"{readable}-{name}"


def half_made(copies: Path) -> list[Path]:
    """Among a run's copies, those that were never ready, so that no item has worked in them."""
    own = (each for each in copies.glob("*") if re.search(r"-[0-9a-f]{12}(\.draft)?$", each.name))
    return [each for each in own if not (each / "base").exists()]


def _make(workspace: Path, folder: Path, home: Home) -> None:
    draft = folder.with_name(f"{folder.name}.draft")
    try:
        if (folder / "base").exists() and _changed(folder):
            # An earlier attempt failed. What it did is not ours to delete.
            folder.rename(folder.with_name(f"{folder.name}-earlier-{folder.stat().st_mtime_ns}"))
        for unfinished in (folder, draft):
            shutil.rmtree(unfinished, ignore_errors=True)
        draft.mkdir(parents=True)
        copy = copy_workspace(workspace, draft / "work", home, borrow=True)
        (draft / "workspace").symlink_to(copy.relative_to(draft))
        draft.rename(folder)
    except OSError as error:
        raise PlaybillError(cannot(f"copy the workspace to {folder}", error)) from None


def _keep_base(folder: Path) -> None:
    """The copy is ready once `base` is there."""
    copy, draft = (folder / "workspace").resolve(), folder / "base.draft"
    try:
        copy_files(copy, draft, Survey(copy, None).scanner.scan())
        draft.rename(folder / "base")
    except OSError as error:
        raise PlaybillError(cannot(f"copy the workspace to {folder}", error)) from None


def _changed(folder: Path) -> list[str]:
    """The files in which an item's copy differs from what it began with."""
    base, work = folder / "base", (folder / "workspace").resolve()
    paths = {
        os.path.relpath(os.path.join(parent, name), base)
        for parent, folders, files in os.walk(base)
        for name in (*files, *(f for f in folders if os.path.islink(os.path.join(parent, f))))
    }
    scanner = Survey(work, None).scanner
    scanner.keep(paths)
    return [path for path in sorted(paths | scanner.scan().keys()) if not _same(base, work, path)]


def _same(one: Path, other: Path, path: str) -> bool:
    """Files are compared a block at a time, so that a large one costs no memory."""
    first, second = stamp_inside(one, path), stamp_inside(other, path)
    if first is None or second is None:
        return first is second
    if mode_of(first[3]) != mode_of(second[3]):
        return False
    if mode_of(first[3]) == "link":
        return os.readlink(one / path) == os.readlink(other / path)
    filecmp.clear_cache()
    return filecmp.cmp(one / path, other / path, shallow=False)


def _plan(
    root: Path, folder: Path, paths: list[str]
) -> tuple[dict[str, NewFile | None], list[str]]:
    base, work = folder / "base", (folder / "workspace").resolve()
    files: dict[str, NewFile | None] = {}
    conflicts = []
    for path in (path for path in paths if not _same(root, work, path)):
        stamps = [stamp_inside(each, path) for each in (base, root, work)]
        if _same(base, root, path):
            made = stamps[2]
            bits = permissions_of(made) if made and not stamps[1] else None
            files[path] = made and NewFile(mode_of(made[3]), work / path, bits)
        elif _fits(stamps) and (
            merged := merge_files(*(read_inside(each, path) for each in (base, root, work)))
        ):
            files[path] = merged[0] and NewFile(*merged[0])
        else:
            conflicts.append(path)
    return files, [logged_name(path) for path in conflicts + obstacles(root, files)]


def _fits(stamps: Iterable[Stamp | None]) -> bool:
    return all(stamp[2] <= MAX_FILE for stamp in stamps if stamp)


def _set_aside(folder: Path, kept: Path, paths: list[str]) -> None:
    # A copy, not a move: until the conflict is logged, a resume needs the folder where it was.
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(
        folder, kept, symlinks=True, ignore=lambda at, _: ["base"] * (at == str(folder))
    )
    sides = folder / "base", (folder / "workspace").resolve()
    edits = (
        Edit(path, read_inside(sides[0], path), read_inside(sides[1], path))
        for path in paths
        if _fits(stamp_inside(side, path) for side in sides)
    )
    (kept / "changes.patch").write_bytes(render(edits).data)
