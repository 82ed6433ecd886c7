"""`call`: a Python function, in a process of its own."""

import json
import os
import shlex
import sys
from pathlib import Path

from playbill_actors.processes.commands import CommandResult
from playbill_actors.processes.logged import execute, require_secrets
from playbill_actors.programs.find import folder_of
from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import Key
from playbill_actors.runner.kinds.protocol import StepKind, StepWork, ask_what_now
from playbill_actors.runner.node import Node, StepOutcome
from playbill_actors.runner.scope import Scope
from playbill_actors.runtime.actor import Decided, Intent
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.program import CallFinished, CallStarted
from playbill_projections.text import one_line

_CALLEE = Path(__file__).parent.with_name("callee.py")


def _decide(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if isinstance(finished := node.ending, CallFinished):
        returned = finished.status == "returned"
        return StepOutcome() if returned else StepOutcome("failed", finished.error)
    if node.interrupted is not None:
        return ask_what_now(scope, step.body)
    arguments = scope.for_process("with", scope.data("with", step.arguments))
    at = scope.setting()
    return Decided(
        node.path, CallStarted(step.body, arguments, at.dir, at.env, step.timeout, at.sandbox)
    )


async def _perform(context: RunContext, node: Node, started: CallStarted) -> CallFinished:
    """In a process of its own, a function has a folder, an environment, a sandbox and an end."""
    try:
        require_secrets(context, [started.arguments, started.env])
        search = [str(folder_of(node.frame.program.file)), *map(os.path.abspath, sys.path)]
        arguments = _revealed(context, started.arguments)
        order = [started.target, arguments, search, str(context.workspace)]
        # Hex hides it from the search for placeholders, and one variable's size is limited.
        text = json.dumps(order).encode().hex()
        env = {
            f"PLAYBILL_CALL_{at // 100_000}": text[at : at + 100_000]
            for at in range(0, len(text), 100_000)
        }
        command = shlex.join([sys.executable, "-B", "-P", str(_CALLEE)])
        return _returned(await execute(context, command, started, apart=True, env=env), started)
    except (OSError, UsageError) as error:
        return CallFinished("error", error=f"{started.target} could not start: {error}")


def _revealed(context: RunContext, data: Json) -> Json:
    if isinstance(data, dict):
        return {key: _revealed(context, item) for key, item in data.items()}
    if isinstance(data, list):
        return [_revealed(context, item) for item in data]
    return context.secrets.reveal(data) if isinstance(data, str) else data


def _returned(result: CommandResult, started: CallStarted) -> CallFinished:
    try:
        reply = json.loads(result.stdout)
    except ValueError:
        why = "timed out" if result.timed_out else f"ended with exit code {result.exit_code}"
        why = "gave more output than can be kept" if result.cut else why
        reply = {"error": f"{why}. {one_line(result.output[-300:], 300)}".strip()}
    if "error" in reply:
        return CallFinished("error", error=f"{started.target} {reply['error']}")
    return CallFinished("returned", reply["value"])


CALL = StepKind(
    "call",
    {
        "call": Key(
            keys.Shape('"module:function"', {"type": "string", "pattern": r"^[\w.]+:[\w.]+$"}),
            "A Python function that returns JSON.",
            True,
        ),
        "with": Key(keys.TABLE, "Its keyword arguments."),
        "idempotent": keys.IDEMPOTENT,
    },
    fields=("value",),
    decide=_decide,
    work=StepWork(CallStarted, _perform, lambda node: CallFinished("unknown")),
)
