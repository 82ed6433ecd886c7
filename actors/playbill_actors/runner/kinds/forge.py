"""`forge`: an action on the forge that holds the repository."""

from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import FilePlace, Key, Shape
from playbill_actors.programs.language.model import Step
from playbill_actors.runner.kinds.protocol import StepKind, StepWork
from playbill_actors.runner.node import Node, StepOutcome
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runtime.actor import Decided, Intent
from playbill_actors.runtime.context import RunContext
from playbill_events.errors import UsageError
from playbill_events.forge import ForgeCalled, ForgeReplied

_NUMBER = Key(keys.WHOLE, "The issue or pull request.", True)
_COMMIT = Shape("a commit's whole id", {"type": "string", "pattern": "^[0-9a-f]{40,64}$"})
_FINDINGS = Shape("a list of tables", {"type": "array", "items": {"type": "object"}})
_FINDING: keys.Keys = {
    "file": Key(keys.FILLED, "From the top of the repository.", True),
    "line": Key(keys.POSITIVE, "In the file as it is now, or if it is deleted, as it was.", True),
    "title": Key(keys.FILLED, "The fault, in a line.", True),
}

_ARGUMENTS: dict[str, keys.Keys] = {
    "read_issue": {"number": _NUMBER},
    "read_pull": {"number": _NUMBER},
    "read_feedback": {},
    "pull_request": {
        "title": Key(keys.TEXT, "Default: the run's."),
        "base": Key(keys.TEXT, "The branch to merge into."),
        "closes": Key(keys.WHOLE, "The issue that it resolves."),
        "draft": Key(keys.FLAG, "A draft, even if the checks have passed."),
    },
    "review": {
        "number": _NUMBER,
        "commit": Key(_COMMIT, "As `read_pull` gave it.", True),
        "base": Key(_COMMIT, "As `read_pull` gave it.", True),
        "summary": Key(keys.TEXT, "The review's own text."),
        "findings": Key(_FINDINGS, "Each has a file, a line and a title."),
    },
    "comment": {"number": _NUMBER, "body": Key(keys.FILLED, "Markdown.", True)},
}


def _decide(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if isinstance(replied := node.ending, ForgeReplied):
        returned = replied.status == "returned"
        return StepOutcome() if returned else StepOutcome("failed", replied.error)
    if step.body == "pull_request" and any(each.in_copy for each in node.lineage()):
        raise StepError("An item's own copy has no branch. Open the pull request after the items.")
    arguments, place = scope.data("with", step.arguments), FilePlace('"with"')
    try:
        place.table(arguments, _ARGUMENTS[step.body])
        for finding in arguments.get("findings", ()):
            known = {name: value for name, value in finding.items() if name in _FINDING}
            (place / "a finding").table(known, _FINDING)
    except UsageError as error:
        raise StepError(str(error)) from None
    return Decided(node.path, ForgeCalled(step.body, arguments))


def _read(step: Step, place: FilePlace) -> None:
    """The values may be templates, so here only the names can be checked."""
    named = {name: Key(keys.ANY, "", key.required) for name, key in _ARGUMENTS[step.body].items()}
    (place / '"with"').table(step.arguments, named)


async def _perform(context: RunContext, node: Node, called: ForgeCalled) -> ForgeReplied:
    from playbill_actors.forge.actions import perform
    from playbill_actors.forge.errand import Sender

    return await perform(Sender.of(context), node.path, called)


def _recover(node: Node) -> ForgeReplied:
    return ForgeReplied(node.step.body, "unknown")


FORGE = StepKind(
    "forge",
    {
        "forge": Key(keys.one_of(*_ARGUMENTS), "An action on the repository's forge.", True),
        "with": Key(keys.TABLE, "Its arguments."),
    },
    fields=("value",),
    read=_read,
    decide=_decide,
    work=StepWork(ForgeCalled, _perform, _recover),
)
