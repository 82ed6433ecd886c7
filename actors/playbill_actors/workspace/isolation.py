"""Gives each item of a parallel step its own copy of the workspace, and merges it back.

A copy is a separate clone that borrows the repository's objects, so the user's repository is not
written to, and a folder with no git works as well. Beside `work` lies `base`: the same files,
untouched, against which the item's changes are found.
"""

import os
import re
import shutil
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import trio

from playbill_actors.config.home import Home
from playbill_actors.runtime.context import RunContext
from playbill_actors.workspace.disk import copy_files, obstacles, read_inside, write_files
from playbill_actors.workspace.survey import Survey, copy_workspace
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError
from playbill_events.files import CopyOpened, MergeFinished, MergeStarted, logged_name
from playbill_events.run import InputReceived, RunNoted
from playbill_projections.patches import Edit, File, merge_files, render
from playbill_projections.text import some_names


async def open_copy(context: RunContext, item: str) -> Path:
    """The item's own workspace. It is the same one, after a resume too, until the item ends.

    Raises PlaybillError if it cannot be made.
    """
    async with context.copying:
        folder, copies = _folder(context, item), context.files.writes.copies
        if item in copies and copies[item][1] is None and not folder.exists():
            text = f"The working copy of {item} is gone, and its changes with it. It has a new one."
            note = InputReceived(f"copy-{context.run.seq + 1}", text, "note", source="files")
            context.journal.append(HOST, RunNoted(text, "warning"), note)
        if item not in copies or not folder.exists():
            await trio.to_thread.run_sync(_make, context.workspace, folder, context.home)
        if item not in copies:
            context.journal.append(HOST, CopyOpened(item))
        return (folder / "workspace").resolve()


async def merge_copy(context: RunContext, item: str) -> MergeFinished:
    """Merge all of the item's changes, or on a conflict none. Safe to repeat after a crash."""
    if merged := context.files.writes.copies.get(item, (0, None))[1]:
        return merged
    await open_copy(context, item)
    async with context.copying:
        folder, root = _folder(context, item), context.workspace.resolve()
        edits = await trio.to_thread.run_sync(_edits, folder)
        watch = await context.files.begin([root / edit.path for edit in edits])
        files, conflicts = await trio.to_thread.run_sync(_plan, root, edits)
        if conflicts:
            kept = folder.with_name(f"{folder.name}-conflict-{context.run.seq}")
            await trio.to_thread.run_sync(_set_aside, folder, kept, edits)
            message = (
                f"Its changes to {some_names(conflicts)} conflict with others, so none was merged. "
                f"They are kept in {kept / 'workspace'} and as {kept / 'changes.patch'}."
            )
            merged = MergeFinished(item, (), tuple(conflicts), message)
        else:
            merged = MergeFinished(item, tuple(logged_name(edit.path) for edit in edits))
            context.journal.append(HOST, MergeStarted(item, merged.changed))
            await context.journal.flush()
            await trio.to_thread.run_sync(write_files, root, files)
        await context.files.end(watch, item, merged)
        return merged


async def drop_copy(context: RunContext, item: str) -> None:
    """Delete the copy of an item whose merge is durable."""
    folder = _folder(context, item)
    await trio.to_thread.run_sync(shutil.rmtree, folder, True)
    with suppress(OSError):
        folder.parent.rmdir()


def _folder(context: RunContext, item: str) -> Path:
    name = sha256(item.encode()).hexdigest()[:12]
    readable = re.sub(r"[^\w-]+", "-", item, flags=re.ASCII)[-60:].strip("-")
    return context.copies / f"{readable}-{name}"


def _make(workspace: Path, folder: Path, home: Home) -> None:
    draft = folder.with_name(f"{folder.name}.draft")
    try:
        if folder.exists():
            # An earlier attempt failed. What it did is not ours to delete.
            folder.rename(folder.with_name(f"{folder.name}-earlier-{folder.stat().st_mtime_ns}"))
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        copy = copy_workspace(workspace, draft / "work", home, borrow=True)
        (draft / "workspace").symlink_to(copy.relative_to(draft))
        copy_files(copy, draft / "base", Survey(copy, None).scanner.scan())
        draft.rename(folder)
    except OSError as error:
        raise PlaybillError(f"Cannot copy the workspace to {folder}: {error.strerror}.") from None


def _edits(folder: Path) -> list[Edit]:
    base, work = folder / "base", (folder / "workspace").resolve()
    paths = {
        os.path.relpath(os.path.join(parent, name), base)
        for parent, folders, files in os.walk(base)
        for name in (*files, *(f for f in folders if os.path.islink(os.path.join(parent, f))))
    }
    scanner = Survey(work, None).scanner
    scanner.keep(paths)
    pairs = (
        Edit(path, read_inside(base, path), read_inside(work, path))
        for path in sorted(paths | scanner.scan().keys())
    )
    return [edit for edit in pairs if edit.before != edit.after]


def _plan(root: Path, edits: list[Edit]) -> tuple[dict[str, File | None], list[str]]:
    files, conflicts = {}, []
    for edit in edits:
        present = read_inside(root, edit.path)
        if not (merged := merge_files(edit.before, present, edit.after)):
            conflicts.append(edit.path)
        elif merged[0] != present:
            files[edit.path] = merged[0]
    return files, [logged_name(path) for path in conflicts + obstacles(root, files)]


def _set_aside(folder: Path, kept: Path, edits: list[Edit]) -> None:
    # A copy, not a move: until the conflict is logged, a resume needs the folder where it was.
    shutil.rmtree(kept, ignore_errors=True)
    shutil.copytree(
        folder, kept, symlinks=True, ignore=lambda at, _: ["base"] * (at == str(folder))
    )
    (kept / "changes.patch").write_bytes(render(edits).data)
