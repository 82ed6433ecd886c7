"""`ask` and `gate`: steps that wait for a person."""

from attrs import frozen

from playbill_actors.programs.language.uses import is_tested
from playbill_actors.programs.language.values import as_text
from playbill_actors.runner.node import Node, StepOutcome
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runtime.actor import Decided, Intent, Lookup
from playbill_events.base import Json
from playbill_events.requests import Question, RequestAnswered, RequestClosed, RequestOpened


@frozen
class InspectGate(Lookup):
    """Find what an approval would be bound to."""

    node: Node


def ask(scope: Scope) -> Intent | StepOutcome:
    node = scope.node
    if node.ending:
        return StepOutcome()
    questions = tuple(_question(scope, table) for table in node.step.body)
    parks = any(question.default is None for question in questions)
    request_id = scope.state.run.next_request_id
    return Decided(node.path, RequestOpened(request_id, "question", questions, parks, node.step.id))


def _question(scope: Scope, table: Json) -> Question:
    kind, default = table["kind"], scope.data("ask", table.get("default"))
    options = tuple(dict.fromkeys(scope.texts("ask", table.get("options"))))
    if kind in ("single", "multi") and not options:
        raise StepError(f"The question {table['id']} has no options to choose from.")
    if default is not None and kind == "multi":
        default = [as_text(each) for each in (default if isinstance(default, list) else [default])]
    elif default is not None and kind != "confirm":
        default = as_text(default)
    name, prompt = scope.text("ask", table["id"]), scope.text("ask", table["prompt"])
    return Question(name, prompt, kind, options, table.get("sensitive", False), default)


def gate(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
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
