"""The runner's own effects, and what those of the step kinds share."""

import json
from collections.abc import Awaitable, Callable
from hashlib import sha256

import trio

from playbill_actors.runner.node import Node
from playbill_actors.runtime.actor import Effect
from playbill_actors.runtime.context import RunContext
from playbill_events import program as events
from playbill_events.base import Event
from playbill_events.errors import Fenced, PlaybillError, StoreError
from playbill_events.files import MergeFinished
from playbill_events.program import PROGRAM
from playbill_events.requests import RequestClosed, RequestOpened
from playbill_events.run import RunNoted
from playbill_projections.text import head_and_tail

GATE_DETAIL = 200_000


async def within_copy(context: RunContext, node: Node, effect: Effect) -> None:
    await _reopen_copies(context, node)
    await effect()


async def _reopen_copies(context: RunContext, node: Node) -> None:
    """After a resume on another machine, an item's copy has to be made again."""
    for each in node.lineage():
        if each.folder and not context.folder(each.folder).is_dir():
            from playbill_actors.workspace.isolation import open_copy

            context.journal.append(
                each.path, events.StepIsolated(str(await open_copy(context, each.path)))
            )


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
    from playbill_projections.changes import patch_of

    journal, files = context.journal, await context.files.fingerprint()
    inputs = [each.called.inputs for each in node.lineage() if each.called]
    bound = json.dumps([files, inputs, context.run.settings.flags], sort_keys=True)
    changes = list(context.run.changes.values())
    await journal.flush()
    patch = await trio.to_thread.run_sync(patch_of, changes, journal.store.blob)
    text = head_and_tail(
        "\n".join([patch.text, *patch.notes, *context.run.file_notes]).strip(), GATE_DETAIL
    )
    inspected = events.GateInspected(sha256(bound.encode()).hexdigest(), text)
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


async def isolate(context: RunContext, node: Node) -> None:
    from playbill_actors.workspace.isolation import open_copy

    try:
        isolated = events.StepIsolated(str(await open_copy(context, node.path)))
    except (StoreError, Fenced):
        raise
    except (PlaybillError, OSError) as error:
        isolated = events.StepIsolated(error=str(error))
    context.journal.append(node.path, isolated)


async def merge(context: RunContext, node: Node) -> None:
    from playbill_actors.workspace.isolation import drop_copy, merge_copy

    merged: MergeFinished = await merge_copy(context, node.path)
    await context.journal.flush()
    if not merged.conflicts:
        await drop_copy(context, node.path)
