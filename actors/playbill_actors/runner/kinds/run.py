"""`run` and `call`: effects of the program's own, which a crash can leave unsettled."""

from typing import Literal

from playbill_actors.runner.node import StepOutcome
from playbill_actors.runner.scope import Scope
from playbill_actors.runtime.actor import Decided, Intent
from playbill_events.program import CallFinished, CallStarted, CommandFinished, CommandStarted
from playbill_events.requests import Question, RequestOpened
from playbill_projections.text import head_and_tail, one_line


def start_command(scope: Scope, key: Literal["run", "until"], source: str) -> Decided:
    command, setting = scope.command(key, source), scope.setting()
    purpose: Literal["run", "check"] = "run" if key == "run" else "check"
    timeout = scope.node.step.timeout
    started = CommandStarted(command, purpose, setting.dir, setting.env, timeout, setting.sandbox)
    return Decided(scope.node.path, started)


def ending_of(finished: CommandFinished) -> str:
    """How a command ended, as the rest of a sentence."""
    if finished.status == "error":
        return f"could not start: {finished.output.rstrip('.')}"
    return "timed out" if finished.status == "timeout" else f"exited with {finished.exit_code}"


def last_words(finished: CommandFinished) -> str:
    lines = finished.output[-2000:].strip().splitlines()
    return (
        f" Its last line: {one_line(lines[-1], 200)}"
        if lines and finished.status != "error"
        else ""
    )


def run(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if not isinstance(finished := node.ending, CommandFinished):
        if node.interrupted is not None:
            return _ask_what_now(scope, scope.text("run", step.body))
        return start_command(scope, "run", step.body)
    if finished.status == "exited" and (not step.ok_codes or finished.exit_code in step.ok_codes):
        return StepOutcome()
    reason = f"The command {ending_of(finished)}.{last_words(finished)}"
    return StepOutcome("failed", f"{scope.text('message', step.advice)} {reason}".strip())


def call(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if isinstance(finished := node.ending, CallFinished):
        return (
            StepOutcome()
            if finished.status == "returned"
            else StepOutcome("failed", finished.error)
        )
    if node.interrupted is not None:
        return _ask_what_now(scope, step.body)
    arguments = scope.for_process("with", scope.data("with", step.arguments))
    at = scope.setting()
    return Decided(
        node.path, CallStarted(step.body, arguments, at.dir, at.env, step.timeout, at.sandbox)
    )


def _ask_what_now(scope: Scope, what: str) -> Decided:
    node = scope.node
    prompt = (
        f"Step {node.path} was interrupted, and its outcome is unknown. Retry it, skip it, or fail?"
    )
    question = Question(node.step.id, prompt, "single", ("retry", "skip", "fail"))
    output = head_and_tail(node.interrupted or "", 4000)
    detail = f"{what}\n\nIts output so far:\n{output}" if output else what
    request = RequestOpened(
        scope.state.run.next_request_id,
        "interrupted",
        (question,),
        True,
        node.step.id,
        detail=detail,
    )
    return Decided(node.path, request)
