"""`program`: another program, as one step."""

from playbill_actors.programs.language import keys
from playbill_actors.programs.language.inputs import InputError, resolve
from playbill_actors.programs.language.keys import Key
from playbill_actors.programs.language.model import Program
from playbill_actors.programs.language.values import TemplateError
from playbill_actors.runner.kinds.protocol import StepKind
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


def _decide(scope: Scope) -> Intent | StepOutcome:
    node = scope.node
    if node.ending:
        return StepOutcome()
    if node.called is None or node.outdated:
        called = scope.state.programs[node.step.link]
        return enter(scope, called, scope.data("with", node.step.arguments))
    outputs = Scope(scope.state, node, node.called).data("outputs", node.called.program.outputs)
    return Decided(node.path, ProgramLeft(outputs))


PROGRAM = StepKind(
    "program",
    {
        "program": Key(keys.FILLED, "A program's name, or a .toml path from this file.", True),
        "with": Key(keys.TABLE, "That program's inputs."),
    },
    result=lambda left: {"outputs": left.outputs} | left.outputs,
    trusted=True,
    decide=_decide,
)
