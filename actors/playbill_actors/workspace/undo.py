"""Puts back what a run changed, and says truly what it could not."""

import os
from pathlib import Path

import trio

from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.config.home import Home
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.branches import leave_branch
from playbill_actors.workspace.commits import ledger_of
from playbill_actors.workspace.undo_plan import UndoPlan
from playbill_events.base import HOST
from playbill_events.classes import frozen
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import UsageError
from playbill_events.files import FilesChanged
from playbill_events.run import InputReceived
from playbill_projections.changes import Changes
from playbill_projections.commit_message import TRAILER
from playbill_projections.open_writes import Writes, quiet_point
from playbill_projections.text import count, some_names


@frozen
class Undone:
    """What an undo has to say."""

    lines: list[str]
    whole: bool
    """False if something that was there before the run could not be put back."""
    restates: bool
    """Whether the first line only puts a logged `files.changed` into words."""


async def undo_live(context: RunContext) -> Undone:
    """Go back one turn in a run that this process holds. Refuses while a write is in flight."""
    async with context.files.alone():
        return await undo_files(
            context.journal, context.workspace, context.home, turn=True, commit=False
        )


async def undo_files(
    journal: Journal,
    root: Path,
    home: Home,
    to: int | None = None,
    *,
    turn: bool = False,
    force: bool = False,
    commit: bool = True,
) -> Undone:
    """Go back to before the run, to event `to` or by one turn.

    Raises PlaybillError, with nothing changed, if someone else has changed one of the files.
    Changes that may not be the run's are left, unless it is told to `force` them back too.
    With `commit`, a worktree of ours gets the result on its branch.
    """
    name = journal.info.id
    if not root.is_dir():
        raise UsageError(f"The workspace {root} is gone. Say with -C where it is now.")
    if to is not None and not 0 <= to <= journal.run.seq:
        raise UsageError(
            f"Run {name} has events 1 to {journal.run.seq}, not {to}. Give one of those."
        )
    await journal.flush()

    def put_back() -> UndoPlan:
        plan = _plan(journal, root.resolve(), home, to, turn, force)
        # The files go first: after a crash in between, a second undo finds them done and logs it.
        plan.carry_out()
        return plan

    with trio.CancelScope(shield=True):
        plan = await trio.to_thread.run_sync(put_back)
        way_back, paths = journal.run.seq + plan.found_some_done, plan.put_back
        if events := plan.events():
            told = (
                "The person undid changes, so these files are as they were earlier: "
                f"{some_names(plan.touched, 50)}. Read them again before you rely on them."
            )
            note = InputReceived(f"undo-{way_back + 1}", told, "note", source="undo")
            journal.append(HOST, *events, *([note] if plan.touched else []))
            await journal.flush()
    lines = [*plan.notes()]
    if paths:
        lines.insert(0, f"Put back {count(len(paths), 'file')}: {some_names(paths)}.")
        lines.append(f"To undo this undo: `playbill undo {name} --to {way_back}`")
    elif plan.touched:
        lines.insert(0, "The run's files were already as before.")
    else:
        lines.insert(0, "Nothing was put back." if lines else "There is nothing to undo.")
    if commit:
        left, commits = await trio.to_thread.run_sync(_commit, journal, root.resolve(), home)
        journal.append(HOST, *commits)
        lines += filter(None, [left])
    restates = bool(paths) and isinstance(events[0], FilesChanged)
    return Undone([home.worded(line) for line in lines], plan.whole, restates)


def _commit(journal: Journal, root: Path, home: Home) -> tuple[str | None, list[CommitsRecorded]]:
    if not root.is_relative_to(home.data.resolve()):
        return None, []
    ledger, secrets = ledger_of(journal.store, journal.info), Secrets()
    learn_environment(secrets, os.environ, home)
    run = journal.run
    # A draft is replaced, so it keeps its message. Otherwise the undo is a commit of its own.
    draft = bool(ledger.commits) and ledger.commits[-1].draft
    message = "" if draft else f"Undo: {run.title}\n\n{TRAILER}: {run.id}\n"
    return leave_branch(root, home, secrets, journal, ledger, draft=draft, message=message)


def _plan(
    journal: Journal, root: Path, home: Home, to: int | None, turn: bool, force: bool
) -> UndoPlan:
    store, info = journal.store, journal.info
    changes, writes = Changes(), Writes()
    for record in store.records(info):
        changes.evolve(record)
        writes.evolve(record)
    if turn:
        to = changes.before_last_turn()
    point = quiet_point(store.records(info), to) if to else 0
    plan = UndoPlan(store, info, root, home, changes, point, force)
    if to and point != to and not turn:
        plan.say(f"A write was in flight at event {to}, so this is the quiet point {point}.")
    if writes.unrecorded:
        plan.say(
            "The run stopped during a write, and the log does not know what that changed. "
            f"`playbill resume {info.id}` records it.",
            loss=True,
        )
    plan.make()
    return plan
