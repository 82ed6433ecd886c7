"""The runner's own effects, and what those of the step kinds share."""

import json
from collections.abc import Awaitable, Callable, Iterable
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from playbill_actors.runner.node import BAD, Node
from playbill_actors.runner.protecting import is_cache
from playbill_actors.runtime.actor import Effect
from playbill_actors.runtime.context import RunContext
from playbill_events import program as events
from playbill_events.base import Event
from playbill_events.errors import Fenced, PlaybillError, StoreError
from playbill_events.files import MergeFinished
from playbill_events.program import PROGRAM
from playbill_events.requests import RequestClosed, RequestOpened
from playbill_events.run import RunNoted
from playbill_events.tries import TryMeasured
from playbill_projections.text import some_names

if TYPE_CHECKING:
    from playbill_projections.patches import Edit

GATE_DETAIL = 2_000_000

_GONE = "Its working copy is gone, and its changes with it. A resume starts new tries."


async def within_copy(context: RunContext, node: Node, effect: Effect) -> None:
    await _reopen_copies(context, node)
    await effect()


async def _reopen_copies(context: RunContext, node: Node) -> None:
    """After a resume on another machine, an item's copy has to be made again."""
    for each in reversed(list(node.lineage())):
        if each.folder and not context.folder(each.folder).is_dir():
            context.journal.append(
                each.path, events.StepIsolated(str(await _open_copy(context, each)))
            )


def _outer_copy(context: RunContext, node: Node) -> Path | None:
    """For a try inside an item's copy, that copy: the try starts from it, and is merged into it."""
    above = node.whole.lineage() if node.rival is not None else ()
    return next((context.folder(each.folder) for each in above if each.folder), None)


async def _open_copy(context: RunContext, node: Node) -> Path:
    from playbill_actors.processes.setup import set_up
    from playbill_actors.workspace.isolation import open_copy

    async def prepare(copy: Path) -> None:
        if context.run.settings.setup and (why := await set_up(context, str(copy))):
            raise PlaybillError(why)

    return await open_copy(context, node.path, prepare, _outer_copy(context, node))


async def record(context: RunContext, node: Node, work: Callable[[], Awaitable[Event]]) -> None:
    """Do a step's own work, and log its result together with the files that it changed."""
    await _reopen_copies(context, node)
    watch = await context.files.begin()
    try:
        result = await work()
    except trio.Cancelled:
        await context.files.end(watch, node.path)
        raise
    await context.files.end(watch, node.path, result)


async def write_report(context: RunContext, report: events.ReportStarted) -> None:
    """Writing the same text again is harmless, so a resume simply does."""
    if report.file:
        path = context.workspace / report.file
    else:
        path = context.home.data / "reports" / context.run.id / report.name

    def write() -> events.ReportFinished:
        try:
            if report.file and (policies := context.run.settings.policies):
                from playbill_actors.policy.commands import report_refusal

                if refusal := report_refusal(policies, report.file, context.workspace):
                    raise PermissionError(refusal)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(report.text, "utf-8")
        except (OSError, ValueError) as error:
            return events.ReportFinished(str(path), f"The report could not be written: {error}.")
        return events.ReportFinished(str(path))

    if not report.file:
        context.journal.append(PROGRAM, await trio.to_thread.run_sync(write))
        return
    watch = await context.files.begin([path])
    await context.files.end(watch, PROGRAM, await trio.to_thread.run_sync(write))


async def inspect_gate(context: RunContext, node: Node) -> None:
    await _reopen_copies(context, node)
    copy = next((context.folder(each.folder) for each in node.lineage() if each.folder), None)
    # The digest comes first, so that a change between the two looks opens the gate again.
    journal, files = context.journal, await context.files.fingerprint(copy)
    inputs = [each.called.inputs for each in node.lineage() if each.called]
    bound = json.dumps([files, inputs, context.run.settings.flags], sort_keys=True)
    digest = sha256(bound.encode()).hexdigest()
    if node.inspected and node.inspected.digest == digest:
        inspected = node.inspected
    else:
        edits, others = await context.files.since_base(copy)
        notes = [f"Not changed by the run alone: {some_names(others)}."] * bool(others)
        text = await trio.to_thread.run_sync(_card, edits, [*notes, *context.run.file_notes])
        inspected = events.GateInspected(digest, text)
    request = node.open_effect
    if isinstance(request, RequestOpened) and node.inspected:
        if node.inspected.digest != inspected.digest:
            journal.append(node.path, RequestClosed(request.id, "withdrawn"))
    elif node.ending and node.inspected and node.inspected.digest != inspected.digest:
        text = (
            f"The files or inputs have changed since {node.path} was approved, so it opens again."
        )
        journal.append(node.path, RunNoted(text, "warning"))
    journal.append(node.path, inspected)


def _card(edits: list["Edit"], notes: list[str]) -> str:
    """A file is shown whole, or else named. The smallest go first, for as long as there is room."""
    from playbill_projections.patches import render

    patches, room = {edit.path: render([edit]) for edit in edits}, GATE_DETAIL
    for path, patch in sorted(patches.items(), key=lambda item: len(item[1].text)):
        if (room := room - len(patch.text)) < 0:
            del patches[path]
            notes = [*notes, f"The change to {path} is too large to show here."]
    skipped = [note for patch in patches.values() for note in patch.notes]
    text = "".join(patch.text for patch in patches.values())
    return "\n".join([text, *skipped, *notes]).strip("\n")


async def isolate(context: RunContext, node: Node) -> None:
    try:
        isolated = events.StepIsolated(str(await _open_copy(context, node)))
    except (StoreError, Fenced):
        raise
    except (PlaybillError, OSError) as error:
        isolated = events.StepIsolated(error=str(error))
    context.journal.append(node.path, isolated)


async def measure(context: RunContext, node: Node) -> None:
    from playbill_actors.workspace.isolation import edits_in_copy
    from playbill_projections.patches import render

    def measured() -> TryMeasured:
        if not context.folder(node.folder).is_dir():
            return TryMeasured(error=_GONE)
        try:
            edits = [each for each in edits_in_copy(context, node.path) if not is_cache(each.path)]
        except (PlaybillError, OSError) as error:
            return TryMeasured(error=f"Its changes cannot be read: {error}")
        lines = sum(max(file.added + file.removed, 1) for file in render(edits).files)
        return TryMeasured(tuple(each.path for each in edits), lines, _card(edits, []))

    context.journal.append(node.path, await trio.to_thread.run_sync(measured))


async def merge(context: RunContext, node: Node) -> None:
    from playbill_actors.workspace.isolation import merge_copy

    if node.rival is not None and not context.folder(node.folder).is_dir():
        context.journal.append(node.path, merged := MergeFinished(node.path, message=_GONE))
    else:
        merged = await merge_copy(context, node.path, _outer_copy(context, node))
    await drop(context, _spent(node, failed=bool(merged.conflicts)))


def _spent(node: Node, *, failed: bool) -> list[Node]:
    """Those whose copies are not needed once `node` has had its merge."""
    rivals = node.whole.children.values() if node.rival is not None else ()
    others = [each for each in rivals if each is not node]
    return others if failed else [*others, node]


async def drop_after_crash(context: RunContext, nodes: Iterable[Node]) -> None:
    """A kill may have come between a merge and the deleting of its copies."""
    if context.copies.exists():
        for node in [each for each in nodes if each.merged]:
            failed = node.outcome is not None and node.outcome.status in BAD
            await drop(context, _spent(node, failed=failed))


async def drop(context: RunContext, nodes: Iterable[Node]) -> None:
    """Delete copies whose changes are in the log."""
    from playbill_actors.workspace.isolation import drop_copy

    await context.journal.flush()
    for node in nodes:
        await drop_copy(context, node.path)
