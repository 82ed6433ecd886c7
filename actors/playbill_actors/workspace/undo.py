"""Puts back the files that a run changed, unless that would overwrite someone else's change."""

from pathlib import Path

import trio

from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.journal import Journal
from playbill_actors.workspace.disk import read_inside, write_files
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.files import FileChange, FilesChanged, disk_name
from playbill_events.run import InputReceived
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import Changes, edit_of
from playbill_projections.open_writes import Writes, quiet_point
from playbill_projections.patches import File, withheld_note
from playbill_projections.text import count, some_names


async def undo_live(context: RunContext, to: int | None = None, turn: bool = True) -> list[str]:
    """`undo_files` in a run that this process is running. Refuses while a write is in flight."""
    async with context.files.alone():
        return await undo_files(context.journal, context.workspace, to, turn=turn and to is None)


async def undo_files(journal: Journal, root: Path, to: int | None, *, turn: bool) -> list[str]:
    """Go back to before the run, to event `to` or by one turn. Returns lines for the person.

    Raises PlaybillError, with nothing changed, if someone else has changed one of the files.
    """
    if not root.is_dir():
        raise UsageError(f"The workspace {root} is gone. Say with -C where it is now.")
    if to is not None and not 0 <= to <= journal.run.seq:
        raise UsageError(f"Run {journal.info.id} has events 1 to {journal.run.seq}, not {to}.")
    await journal.flush()
    with trio.CancelScope(shield=True):
        arguments = (journal.store, journal.info, root, to, turn)
        event, notes = await trio.to_thread.run_sync(_put_back, *arguments)
        if event is None:
            return ["There is nothing to undo.", *notes]
        paths = [change.path for change in event.changes]
        told = (
            "The person undid changes, so these files are as they were earlier: "
            f"{some_names(paths, 50)}. Read them again before you rely on them."
        )
        note = InputReceived(f"undo-{journal.run.seq + 1}", told, "note", source="undo")
        journal.append(HOST, event, note)
        await journal.flush()
    return [f"Put back {count(len(paths), 'file')}: {some_names(paths)}.", *notes]


def _put_back(
    store: Store, info: RunInfo, root: Path, to: int | None, turn: bool
) -> tuple[FilesChanged | None, list[str]]:
    changes, writes, notes = Changes(), Writes(), []
    for record in store.records(info):
        changes.evolve(record)
        writes.evolve(record)
    if writes.unrecorded:
        notes.append(
            "The run stopped during a write, and the log does not know what that changed. "
            f"`playbill resume {info.id}` records it."
        )
    if turn and (to := changes.before_last_turn()) is None:
        return None, notes
    point = quiet_point(store.records(info), to) if to else 0
    if to and point != to:
        notes.append(f"A write was in flight at event {to}, so this is the quiet point {point}.")
    files: dict[str, File | None] = {}
    undone, foreign = [], []
    for trail in changes.trails(after=point):
        edit = edit_of(trail.net, store.blob)
        if edit.withheld:
            notes.append(withheld_note(edit.path, edit.withheld))
            continue
        if edit.before == edit.after:
            continue
        present = read_inside(root, disk_name(edit.path))
        if present != edit.before:
            files[disk_name(edit.path)] = edit.before
            if present != edit.after or not trail.unbroken:
                foreign.append(edit.path)
        undone.append(FileChange(edit.path, trail.net.after, trail.net.before))
    if foreign:
        raise PlaybillError(
            f"Nothing was undone: that would overwrite changes that are not the run's, in "
            f"{some_names(foreign)}. Put those aside first, or take out only the run's lines with "
            f"`playbill diff {info.id} | git apply --reverse`."
        )
    # The files go first: after a crash in between, a second undo finds them done and logs it.
    write_files(root, files)
    return FilesChanged(tuple(undone), "undo", undone_to=point) if undone else None, notes
