"""`program`, `stop` and `fail`: steps that only steer."""

from playbill_actors.programs.language.inputs import InputError, resolve
from playbill_actors.programs.language.model import Program
from playbill_actors.programs.language.values import TemplateError
from playbill_actors.runner.node import Frame, StepOutcome
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runtime.actor import Decided, Intent
from playbill_events.base import Json
from playbill_events.program import ProgramEntered, ProgramLeft


def enter(scope: Scope, called: Program, given: dict[str, Json]) -> Decided:
    node = scope.node
    context = Scope(scope.state, node, Frame(called, {}, caller=node)).context
    try:
        inputs = resolve(called, given, context, top=node.parent is None)
    except (InputError, TemplateError) as error:
        raise StepError(f"The program cannot begin: {error}.") from None
    return Decided(node.path, ProgramEntered(inputs))


def program(scope: Scope) -> Intent | StepOutcome:
    node = scope.node
    if node.ending:
        return StepOutcome()
    if node.called is None or node.outdated:
        called = scope.state.programs[node.step.link]
        return enter(scope, called, scope.data("with", node.step.arguments))
    outputs = Scope(scope.state, node, node.called).data("outputs", node.called.program.outputs)
    return Decided(node.path, ProgramLeft(outputs))


def stop(scope: Scope) -> StepOutcome:
    return StepOutcome("stopped", scope.text("stop", scope.node.step.body).strip())


def fail(scope: Scope) -> StepOutcome:
    return StepOutcome("failed", scope.text("fail", scope.node.step.body).strip())
