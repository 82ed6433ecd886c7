"""The runner's effects. Each appends its own result."""

import json
import os
import shlex
import sys
from hashlib import sha256
from pathlib import Path

import trio

from playbill_actors.processes.commands import CommandResult, run_command
from playbill_actors.programs.find import folder_of
from playbill_actors.programs.language.quoting import splice
from playbill_actors.programs.language.values import TemplateError
from playbill_actors.runner.node import Node
from playbill_actors.runner.secrecy import names_in
from playbill_actors.runtime.actor import Effect
from playbill_actors.runtime.context import RunContext
from playbill_actors.secrets.known import PLACEHOLDER
from playbill_events import program as events
from playbill_events.base import Json
from playbill_events.errors import Fenced, PlaybillError, StoreError, UsageError
from playbill_events.files import MergeFinished
from playbill_events.program import PROGRAM
from playbill_events.requests import RequestClosed, RequestOpened
from playbill_events.run import RunNoted
from playbill_projections.text import head_and_tail, one_line

GATE_DETAIL = 200_000
_CALLEE = Path(__file__).with_name("callee.py")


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


async def run(context: RunContext, node: Node, started: events.CommandStarted) -> None:
    await _reopen_copies(context, node)
    watch = await context.files.begin()
    try:
        _require_secrets(context, [started.command, started.env])
        pieces = PLACEHOLDER.split(started.command)
        values = [context.secrets.value_of(name) or "" for name in pieces[1::2]]
        command = splice(pieces[::2], values) if values else started.command
        result = await _execute(context, node, command, started, apart=started.purpose == "run")
        stdout = result.stdout if started.purpose == "run" else result.output
        finished = events.CommandFinished(
            "timeout" if result.timed_out else "exited",
            result.exit_code,
            result.output,
            None if stdout == result.output else stdout,
            result.cut,
        )
    except (OSError, UsageError, TemplateError) as error:
        finished = events.CommandFinished("error", output=str(error))
    except trio.Cancelled:
        await context.files.end(watch, node.path)
        raise
    await context.files.end(watch, node.path, finished)


def _require_secrets(context: RunContext, data: Json) -> None:
    for name in names_in(data):
        if context.secrets.value_of(name) is None:
            raise UsageError(
                f"it needs the secret {name}, which the log does not keep. Set it again"
            )


async def _execute(
    context: RunContext,
    node: Node,
    command: str,
    started: events.CommandStarted | events.CallStarted,
    *,
    apart: bool,
    env: dict[str, str] | None = None,
) -> CommandResult:
    def log(text: str) -> None:
        context.journal.append(node.path, events.CommandPrinted(text))

    return await run_command(
        context,
        command,
        directory=context.folder(started.dir),
        env=started.env | (env or {}),
        timeout=started.timeout,
        sandbox=started.sandbox,
        on_output=log if isinstance(started, events.CommandStarted) else None,
        apart=apart,
    )


async def call(context: RunContext, node: Node, started: events.CallStarted) -> None:
    """In a process of its own, a function has a folder, an environment, a sandbox and an end."""
    await _reopen_copies(context, node)
    watch = await context.files.begin()
    try:
        _require_secrets(context, [started.arguments, started.env])
        search = [str(folder_of(node.frame.program.file)), *map(os.path.abspath, sys.path)]
        order = [
            started.target,
            _revealed(context, started.arguments),
            search,
            str(context.workspace),
        ]
        # Hex hides it from the search for placeholders, and one variable's size is limited.
        text = json.dumps(order).encode().hex()
        env = {
            f"PLAYBILL_CALL_{at // 100_000}": text[at : at + 100_000]
            for at in range(0, len(text), 100_000)
        }
        command = shlex.join([sys.executable, "-B", "-P", str(_CALLEE)])
        finished = _returned(
            await _execute(context, node, command, started, apart=True, env=env), started
        )
    except (OSError, UsageError) as error:
        finished = events.CallFinished("error", error=f"{started.target} could not start: {error}")
    except trio.Cancelled:
        await context.files.end(watch, node.path)
        raise
    await context.files.end(watch, node.path, finished)


def _revealed(context: RunContext, data: Json) -> Json:
    if isinstance(data, dict):
        return {key: _revealed(context, item) for key, item in data.items()}
    if isinstance(data, list):
        return [_revealed(context, item) for item in data]
    return context.secrets.reveal(data) if isinstance(data, str) else data


def _returned(result: CommandResult, started: events.CallStarted) -> events.CallFinished:
    try:
        reply = json.loads(result.stdout)
    except ValueError:
        why = "timed out" if result.timed_out else f"ended with exit code {result.exit_code}"
        why = "gave more output than can be kept" if result.cut else why
        reply = {"error": f"{why}. {one_line(result.output[-300:], 300)}".strip()}
    if "error" in reply:
        return events.CallFinished("error", error=f"{started.target} {reply['error']}")
    return events.CallFinished("returned", reply["value"])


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
    text = head_and_tail("\n".join([patch.text, *patch.notes]).strip(), GATE_DETAIL)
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
