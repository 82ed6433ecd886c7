"""What a kind of step provides."""

from collections.abc import Awaitable, Callable
from typing import Any

from playbill_actors.programs.language.model import StepForm
from playbill_actors.runner.node import Node, StepOutcome
from playbill_actors.runner.scope import Scope
from playbill_actors.runtime.actor import Decided, Intent
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Event
from playbill_events.classes import frozen
from playbill_events.requests import Question, RequestOpened
from playbill_projections.text import head_and_tail


@frozen
class StepWork:
    """How the runner does a kind's own effect, which has a row in `playbill_events.effects`."""

    intent: type[Event]
    perform: Callable[[RunContext, Node, Any], Awaitable[Event]]
    """Does what the durable intent says, and returns the result. Changed files are recorded.

    An exception crashes the run, so a failure is returned as a result with the status `error`.
    """
    recover: Callable[[Node], Event]
    """The result to log for an intent that a crash left open. Its status is `unknown`."""


@frozen(eq=False, kw_only=True)
class StepKind(StepForm):
    """All that there is to a kind of step: its form in a program file, and what it does."""

    decide: Callable[[Scope], Intent | StepOutcome]
    """The next thing to do in this attempt, or how the attempt ended. Pure; may raise StepError.

    It is not called while the step awaits a result. `scope.node.ending` holds the last one.
    """
    work: StepWork | None = None
    """None for a kind that only steers, or that waits for an agent or a person."""


def ask_what_now(scope: Scope, what: str) -> Decided:
    """For a step that is `interrupted`: its effect is never done again in silence."""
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
