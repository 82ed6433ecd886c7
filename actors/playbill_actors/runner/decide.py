"""What a program does next. It reads no clock, file, network or random source.

A step begins, makes attempts until its check passes, and finishes. What one attempt does is up
to the step's kind. A group, a fan-out or a called program is busy while it has active children,
and only those are visited, so a decision costs the same at the first item as at the last.

Every text here reaches the log, so changing one changes behaviour: see `Change`.
"""

from playbill_actors.programs.language.keys import MAX_ATTEMPTS, MAX_ITEMS, MAX_PARALLEL
from playbill_actors.programs.language.templates import references_of
from playbill_actors.programs.language.uses import reads_project
from playbill_actors.programs.language.values import as_text
from playbill_actors.runner import closing, contest, fork_guard
from playbill_actors.runner.kinds import gate, program, run
from playbill_actors.runner.kinds.table import KINDS, WORK
from playbill_actors.runner.node import GAVE_UP, NO_TRY_PASSES, Node, StepOutcome
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runner.secrecy import AGAIN, Forgotten
from playbill_actors.runner.state import ProgramState
from playbill_actors.runtime.actor import Decided, Intent, Lookup
from playbill_events import program as events
from playbill_events.agent import AgentPrompted, InputTaken
from playbill_events.base import HOST, Json, Record
from playbill_events.classes import frozen
from playbill_events.requests import RequestOpened
from playbill_events.run import ProgramFinished
from playbill_events.tries import TryKept
from playbill_projections.checks import ending_of, has_passed, last_words
from playbill_projections.text import count, one_line

_DECISIONS = frozenset[type](
    {events.ProgramEntered, events.ProgramLeft, ProgramFinished, events.ReportStarted}
    | {events.StepStarted, events.StepRetried, events.StepMerging, events.StepFinished}
    | {TryKept, InputTaken}
    | set(WORK)
)


@frozen
class Detect(Lookup):
    """Find out what kind of project the workspace holds."""


@frozen
class Isolate(Lookup):
    """Give an item its own copy of the workspace."""

    node: Node


def decides(state: ProgramState, record: Record) -> bool:
    """Whether this record must have come from `decide`."""
    event = record.event
    if isinstance(event, AgentPrompted):
        return bool(event.step)
    if isinstance(event, RequestOpened):
        return state.node_at(record.actor) is not None
    if isinstance(event, events.CommandStarted):
        return event.purpose != "setup"
    return type(event) in _DECISIONS and not (record.actor == HOST and type(event) in WORK)


def decide(state: ProgramState) -> Intent | None:
    root = state.tree.root
    if state.loaded is None or state.finished or root.open_effect:
        return None
    if not state.entered:
        return _enter(state, state.loaded)
    intent = _first(state, root) if root.active else closing.close(state)
    if state.run.parent_folders and isinstance(intent, Decided):
        return fork_guard.guarded(state, intent)
    return intent


def _enter(state: ProgramState, loaded: events.ProgramLoaded) -> Intent:
    top, *others = state.programs
    if not state.project and (reads_project(top, loaded.inputs) or any(map(reads_project, others))):
        return Detect()
    try:
        return program.enter(Scope(state, state.tree.root), top, loaded.inputs)
    except StepError as error:
        return closing.failed(StepOutcome("failed", str(error), seq=state.run.seq))


def _first(state: ProgramState, parent: Node) -> Intent | None:
    for node in parent.active.values():
        if intent := _advance(state, node):
            return intent
    return None


def _advance(state: ProgramState, node: Node) -> Intent | None:
    if node.open_effect:
        return gate.InspectGate(node) if node.stale and node.step.kind == "gate" else None
    if node.started and node.in_copy and not (node.folder or node.outcome):
        return Isolate(node)
    busy = node.started and node.active and not (node.called and node.outdated)
    if busy and not node.contest:
        return _first(state, node)
    next_: Intent | StepOutcome | None
    scope = Scope(state, node)
    try:
        if busy:
            return contest.take_message(state, node) or _first(state, node) or contest.choose(scope)
        next_ = _work(scope) if node.started else _begin(scope)
    except StepError as error:
        next_ = StepOutcome("failed", str(error))
    except Forgotten as need:
        request_id = state.run.next_request_id
        again = RequestOpened(request_id, "question", (need.question,), True, detail=AGAIN)
        return Decided(node.path, again)
    if isinstance(next_, StepOutcome) and node.rival is not None:
        next_ = contest.settle(scope, next_)
    if isinstance(next_, StepOutcome):
        return Decided(node.path, events.StepFinished(next_.status, next_.reason))
    return next_


def _begin(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if node.rival is not None:
        started = events.StepStarted("agent", node.model or "try", attempts=node.whole.attempts)
        return Decided(node.path, started)
    if scope.state.run.trial and node.always and node.parent and node.parent.at_gate:
        return StepOutcome("skipped", NO_TRY_PASSES)
    # A condition that reads the item is asked of each item, and any other once for them all.
    per_item = step.for_each is not None and any(
        reference[0] in ("item", "index") for reference in references_of(step.when)
    )
    if step.when and per_item == (node.index is not None) and not scope.value("when", step.when):
        return StepOutcome("skipped")
    if node.fans_out:
        started = events.StepStarted(
            step.kind,
            step.title,
            items=node.items if node.items is not None and node.children else _items(scope),
            parallel=scope.count("parallel", step.parallel, MAX_PARALLEL),
            isolated=bool(scope.data("worktree", step.worktree)),
        )
        return Decided(node.path, started)
    title = step.title if node.index is None else one_line(as_text(node.item), 60)
    attempts = scope.count("attempts", step.attempts, MAX_ATTEMPTS)
    return Decided(
        node.path, contest.opening(scope, events.StepStarted(step.kind, title, attempts=attempts))
    )


def _items(scope: Scope) -> tuple[Json, ...]:
    over = scope.node.step.for_each
    items = scope.value("for_each", over) if isinstance(over, str) else scope.data("for_each", over)
    if not isinstance(items, list | None):
        raise StepError(f'"for_each" must give a list, not {one_line(repr(items), 60)}.')
    if len(items or ()) > MAX_ITEMS:
        raise StepError(f'"for_each" gives more than the limit of {MAX_ITEMS:,} items.')
    return tuple(items or ())


def _work(scope: Scope) -> Intent | StepOutcome:
    node = scope.node
    outcome = node.outcome
    if node.contest and outcome == StepOutcome():
        if node.kept is None:
            return contest.defeat(scope)
        outcome = None
    next_ = outcome or KINDS[node.step.form.name].decide(scope)
    if not isinstance(next_, StepOutcome) or node.fans_out:
        return next_
    only_talked = node.follows and not node.wrote and node.rival is None
    # The kept try has passed. Its check is taken again only if the files have moved on since.
    passed = node.merged or (node.kept and (not node.step.until or node.check is node.kept.check))
    if next_.status == "success" and node.step.loops and not (passed or only_talked):
        next_ = _check(scope)
    done = isinstance(next_, StepOutcome) and next_.status in ("success", "stopped")
    if done and node.in_copy and not node.merged and node.rival is None:
        return Decided(node.path, events.StepMerging())
    return next_


def _check(scope: Scope) -> Intent | StepOutcome:
    node, step = scope.node, scope.node.step
    if step.until and node.check is None:
        return run.start_command(scope, "until", step.until)
    if node.check and not has_passed(node.check):
        command = one_line(scope.text("until", step.until), 200)
        reason, more = f"The check `{command}` {ending_of(node.check)}.", ""
        if node.check.status == "error":
            return StepOutcome("failed", reason)
        more = last_words(node.check)
    elif step.until_expr and not scope.value("until_expr", step.until_expr):
        reason, more = f"The condition `{one_line(step.until_expr, 200)}` does not hold.", ""
    else:
        return StepOutcome()
    if node.attempt < node.attempts:
        return Decided(node.path, events.StepRetried(node.attempt + 1, reason))
    return StepOutcome("failed", f"{GAVE_UP}{count(node.attempts, 'attempt')}. {reason}{more}")
