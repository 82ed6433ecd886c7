"""`gate`: a person approves the work so far."""

from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import Key
from playbill_actors.programs.language.uses import is_tested
from playbill_actors.runner.kinds.protocol import StepKind
from playbill_actors.runner.node import NO_TRY_PASSES, Node, StepOutcome
from playbill_actors.runner.scope import Scope
from playbill_actors.runtime.actor import Decided, Intent, Lookup
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.requests import (
    Question,
    RequestAnswered,
    RequestClosed,
    RequestOpened,
    Settlement,
)


@frozen
class InspectGate(Lookup):
    """Find what an approval would be bound to."""

    node: Node


def _decide(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if scope.state.run.trial:
        return StepOutcome("stopped", NO_TRY_PASSES)
    if isinstance(node.ending, RequestClosed):
        return StepOutcome("skipped", "Nobody was there to confirm it.")
    if isinstance(answer := node.ending, RequestAnswered) and not answer.approved:
        if is_tested(step, scope.frame.program):
            return StepOutcome()
        who = f" by {answer.by}" if answer.by else ""
        return StepOutcome("aborted", f"The gate was declined{who}. {answer.reason}".strip())
    if node.inspected is None or node.stale:
        return InspectGate(node)
    if node.ending:
        return StepOutcome()
    question = Question(step.id, scope.text("gate", step.body), "confirm")
    request = RequestOpened(
        scope.state.run.next_request_id,
        "gate",
        (question,),
        step.required,
        step.id,
        detail=node.inspected.changes,
    )
    return Decided(node.path, request)


def _result(end: Settlement) -> dict[str, Json]:
    return {"approved": end.approved, "by": end.by} if isinstance(end, RequestAnswered) else {}


GATE = StepKind(
    "gate",
    {
        "gate": Key(keys.FILLED, "What a person is asked to approve.", True),
        "required": Key(keys.FLAG, "With nobody to answer, the run waits."),
    },
    templates=("gate",),
    fields=("approved", "by"),
    result=_result,
    trusted=True,
    decide=_decide,
)
