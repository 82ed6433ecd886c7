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
from playbill_actors.programs.language.templates import TemplateError
from playbill_actors.runner.node import Node
from playbill_actors.runner.secrecy import names_in
from playbill_actors.runtime.actor import Effect
from playbill_actors.runtime.context import Stage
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


async def within_copy(stage: Stage, node: Node, effect: Effect) -> None:
    await _reopen_copies(stage, node)
    await effect()


async def _reopen_copies(stage: Stage, node: Node) -> None:
    """After a resume on another machine, an item's copy has to be made again."""
    for each in node.lineage():
        if each.folder and not stage.folder(each.folder).is_dir():
            from playbill_actors.workspace.isolation import open_copy

            stage.journal.append(
                each.path, events.StepIsolated(str(await open_copy(stage, each.path)))
            )


async def run(stage: Stage, node: Node, started: events.CommandStarted) -> None:
    await _reopen_copies(stage, node)
    watch = await stage.files.begin()
    try:
        _require_secrets(stage, [started.command, started.env])
        pieces = PLACEHOLDER.split(started.command)
        values = [stage.secrets.value_of(name) or "" for name in pieces[1::2]]
        command = splice(pieces[::2], values) if values else started.command
        result = await _execute(stage, node, command, started, apart=started.purpose == "run")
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
        await stage.files.end(watch, node.path)
        raise
    await stage.files.end(watch, node.path, finished)


def _require_secrets(stage: Stage, data: Json) -> None:
    for name in names_in(data):
        if stage.secrets.value_of(name) is None:
            raise UsageError(
                f"it needs the secret {name}, which the log does not keep. Set it again"
            )


async def _execute(
    stage: Stage,
    node: Node,
    command: str,
    started: events.CommandStarted | events.CallStarted,
    *,
    apart: bool,
    env: dict[str, str] | None = None,
) -> CommandResult:
    def log(text: str) -> None:
        stage.journal.append(node.path, events.CommandPrinted(text))

    return await run_command(
        stage,
        command,
        directory=stage.folder(started.dir),
        env=started.env | (env or {}),
        timeout=started.timeout,
        sandbox=started.sandbox,
        on_output=log if isinstance(started, events.CommandStarted) else None,
        apart=apart,
    )


async def call(stage: Stage, node: Node, started: events.CallStarted) -> None:
    """In a process of its own, a function has a folder, an environment, a sandbox and an end."""
    await _reopen_copies(stage, node)
    watch = await stage.files.begin()
    try:
        _require_secrets(stage, [started.arguments, started.env])
        search = [str(folder_of(node.frame.program.file)), *map(os.path.abspath, sys.path)]
        order = [
            started.target,
            _revealed(stage, started.arguments),
            search,
            str(stage.workspace),
        ]
        # Hex hides it from the search for placeholders, and one variable's size is limited.
        text = json.dumps(order).encode().hex()
        env = {
            f"PLAYBILL_CALL_{at // 100_000}": text[at : at + 100_000]
            for at in range(0, len(text), 100_000)
        }
        command = shlex.join([sys.executable, "-B", "-P", str(_CALLEE)])
        finished = _returned(
            await _execute(stage, node, command, started, apart=True, env=env), started
        )
    except (OSError, UsageError) as error:
        finished = events.CallFinished("error", error=f"{started.target} could not start: {error}")
    except trio.Cancelled:
        await stage.files.end(watch, node.path)
        raise
    await stage.files.end(watch, node.path, finished)


def _revealed(stage: Stage, data: Json) -> Json:
    if isinstance(data, dict):
        return {key: _revealed(stage, item) for key, item in data.items()}
    if isinstance(data, list):
        return [_revealed(stage, item) for item in data]
    return stage.secrets.reveal(data) if isinstance(data, str) else data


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


async def write_report(stage: Stage, report: events.ReportStarted) -> None:
    """Writing the same text again is harmless, so a resume simply does."""
    if report.file:
        path = stage.workspace / report.file
    else:
        path = stage.home.data / "reports" / stage.run.id / report.name

    def write() -> events.ReportFinished:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(report.text, "utf-8")
        except (OSError, ValueError) as error:
            return events.ReportFinished(str(path), f"The report could not be written: {error}.")
        return events.ReportFinished(str(path))

    if not report.file:
        stage.journal.append(PROGRAM, await trio.to_thread.run_sync(write))
        return
    watch = await stage.files.begin([path])
    await stage.files.end(watch, PROGRAM, await trio.to_thread.run_sync(write))


async def inspect_gate(stage: Stage, node: Node) -> None:
    from playbill_projections.changes import patch_of

    journal, files = stage.journal, await stage.files.fingerprint()
    inputs = [each.called.inputs for each in node.lineage() if each.called]
    bound = json.dumps([files, inputs, stage.run.settings.flags], sort_keys=True)
    changes = list(stage.run.changes.values())
    await journal.flush()
    patch = await trio.to_thread.run_sync(patch_of, changes, journal.store.blob)
    text = head_and_tail("\n".join([patch.text, *patch.notes]).strip(), GATE_DETAIL)
    inspected = events.GateInspected(sha256(bound.encode()).hexdigest(), text)
    request = node.flight
    if isinstance(request, RequestOpened) and node.inspected:
        if node.inspected.digest != inspected.digest:
            journal.append(node.path, RequestClosed(request.id, "withdrawn"))
    elif node.ending and node.inspected and node.inspected.digest != inspected.digest:
        text = (
            f"The files or inputs have changed since {node.path} was approved, so it opens again."
        )
        journal.append(node.path, RunNoted(text, "warning"))
    journal.append(node.path, inspected)


async def isolate(stage: Stage, node: Node) -> None:
    from playbill_actors.workspace.isolation import open_copy

    try:
        isolated = events.StepIsolated(str(await open_copy(stage, node.path)))
    except (StoreError, Fenced):
        raise
    except (PlaybillError, OSError) as error:
        isolated = events.StepIsolated(error=str(error))
    stage.journal.append(node.path, isolated)


async def merge(stage: Stage, node: Node) -> None:
    from playbill_actors.workspace.isolation import drop_copy, merge_copy

    merged: MergeFinished = await merge_copy(stage, node.path)
    await stage.journal.flush()
    if not merged.conflicts:
        await drop_copy(stage, node.path)
