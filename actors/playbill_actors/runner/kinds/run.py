"""`run`: a shell command. The `until` of any step is run in the same way."""

from typing import Literal

from playbill_actors.processes.logged import perform_command
from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import Key
from playbill_actors.runner.kinds.protocol import StepKind, StepWork, ask_what_now
from playbill_actors.runner.node import Node, StepOutcome
from playbill_actors.runner.results import command_fields
from playbill_actors.runner.scope import Scope
from playbill_actors.runner.secrecy import tokens_in
from playbill_actors.runtime.actor import Decided, Intent
from playbill_actors.runtime.context import RunContext
from playbill_events.program import CommandFinished, CommandStarted
from playbill_projections.checks import ending_of, last_words


def start_command(scope: Scope, key: Literal["run", "until"], source: str) -> Decided:
    command, setting = scope.command(key, source), scope.setting()
    purpose: Literal["run", "check"] = "run" if key == "run" else "check"
    timeout = scope.node.step.timeout
    started = CommandStarted(command, purpose, setting.dir, setting.env, timeout, setting.sandbox)
    return Decided(scope.node.path, started)


def _decide(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if not isinstance(finished := node.ending, CommandFinished):
        if node.interrupted is not None:
            return ask_what_now(scope, scope.text("run", step.body))
        return start_command(scope, "run", step.body)
    codes = step.given.get("ok_codes", [0])
    if finished.status == "exited" and (codes == "any" or finished.exit_code in codes):
        return StepOutcome()
    reason = f"The command {ending_of(finished)}.{last_words(finished)}"
    return StepOutcome("failed", f"{scope.text('message', step.advice)} {reason}".strip())


async def _perform(context: RunContext, node: Node, started: CommandStarted) -> CommandFinished:
    return await perform_command(context, node.path, started)


def _recover(node: Node) -> CommandFinished:
    return CommandFinished("unknown", None, node.printed)


RUN = StepKind(
    "run",
    {
        "run": Key(keys.FILLED, "A shell command. Values are quoted unless marked raw.", True),
        "ok_codes": Key(
            keys.either(
                'a list of exit codes, or "any"',
                {"type": "array", "items": {"type": "integer"}, "minItems": 1},
                {"enum": ["any"]},
            ),
            "Exit codes that do not fail the step. Default: [0].",
        ),
        "idempotent": keys.IDEMPOTENT,
    },
    templates=("run",),
    fields=("output", "stdout", "lines", "exit_code"),
    result=command_fields,
    spared=lambda finished: tokens_in(finished.output),
    decide=_decide,
    work=StepWork(CommandStarted, _perform, _recover),
)
