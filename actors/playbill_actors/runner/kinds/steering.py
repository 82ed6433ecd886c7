"""`steps`, `stop` and `fail`: kinds that only steer."""

from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import Key
from playbill_actors.runner.kinds.protocol import StepKind
from playbill_actors.runner.node import StepOutcome
from playbill_actors.runner.scope import Scope


def _words(scope: Scope) -> str:
    return scope.text(scope.node.step.kind, scope.node.step.body).strip()


GROUP = StepKind(
    "steps",
    {"steps": Key(keys.TABLES, "A group of steps, to repeat or fan out as one.", True)},
    decide=lambda scope: StepOutcome(),
)
"""The tree of nodes does its steps, and gathers their results."""

STOP = StepKind(
    "stop",
    {"stop": Key(keys.TEXT, "End the run as a success, for this reason.", True)},
    templates=("stop",),
    decide=lambda scope: StepOutcome("stopped", _words(scope)),
)
FAIL = StepKind(
    "fail",
    {"fail": Key(keys.FILLED, "Fail the run, with this message.", True)},
    templates=("fail",),
    decide=lambda scope: StepOutcome("failed", _words(scope)),
)
