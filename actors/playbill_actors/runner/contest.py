"""`best_of`: tries at one agent step, each in a copy, of which one is kept.

A try works and is checked as the step itself would be. Then it is measured. One that passed rests
until all are over and one is kept; only that one is merged. The step then goes on as that try.

Every text here reaches the model or the log, so changing one changes behaviour: see `Change`.
"""

from attrs import evolve

from playbill_actors.programs.language.keys import MAX_TRIES
from playbill_actors.runner.kinds import agent
from playbill_actors.runner.models import try_binding
from playbill_actors.runner.node import BAD, GAVE_UP, Node, StepOutcome
from playbill_actors.runner.protecting import protected_among
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runner.state import ProgramState
from playbill_actors.runtime.actor import Decided, Intent, Lookup
from playbill_events.agent import AgentFinished, AgentPrompted, InputTaken
from playbill_events.classes import frozen
from playbill_events.program import StepMerging, StepStarted
from playbill_events.settings import AgentSpec, Rules
from playbill_events.tries import TryKept
from playbill_projections.text import count, head_and_tail, one_line, some_names

SHOWN_TO_JUDGE = 120_000
"""Characters of all the patches together."""

_NO_SETUP = " A try's copy has no ignored files. If the check needs some, make them with --setup."
_JUDGE = """\
Several engineers each tried the same task, on their own copies of the files in your folder. \
Choose the one try to keep. Those that failed a check are left out.

<task>
{task}
</task>

Choose by this:

{criteria}

{tries}

A try's account is its author's claim: go by its patch. Your folder has the files from before the \
tries. Answer with the number of the best try, and your reason in a sentence or two."""


@frozen
class Measure(Lookup):
    """Find what a try has changed in its copy."""

    node: Node
    outcome: StepOutcome


def may_change_files(state: ProgramState, node: Node) -> bool:
    """Whether `--best-of` applies to the step."""
    programs = (each.called.program.options for each in node.lineage() if each.called)
    reads = any(options.read_only for options in (node.step.options, *programs))
    return node.step.kind == "agent" and not (
        reads or node.step.converse or state.run.settings.rules.read_only
    )


def opening(scope: Scope, started: StepStarted) -> StepStarted:
    """The start of the step, with tries if it or the run asks for them."""
    node, step, settings = scope.node, scope.node.step, scope.state.run.settings
    wanted = step.given.get("best_of")
    if isinstance(wanted, list):
        models = tuple(scope.text("best_of", model).strip() for model in wanted)
    elif wanted is not None:
        models = ("",) * scope.count("best_of", wanted, MAX_TRIES)
    elif step.kind == "follow-up":
        return follow_up(scope.state, started, begun=bool(node.messages or node.replaced))
    else:
        models = ("",) * settings.best_of * may_change_files(scope.state, node)
    return _with_tries(started, models) if len(models) > 1 or any(models) else started


def follow_up(state: ProgramState, started: StepStarted, *, begun: bool = False) -> StepStarted:
    """Only a message is worth several tries, and not a check that is merely owed."""
    tries, held_to = state.run.settings.best_of, state.held_to
    wanted = (
        tries > 1 and held_to and may_change_files(state, held_to) and (begun or state.messages)
    )
    return _with_tries(started, ("",) * tries) if wanted else started


def _with_tries(started: StepStarted, models: tuple[str, ...]) -> StepStarted:
    return evolve(started, items=models, parallel=len(models), isolated=True, contest=True)


def take_message(state: ProgramState, node: Node) -> Decided | None:
    """The step takes the messages that were waiting, so that every try is given them."""
    waiting = (each.id for each in node.messages if each.id in state.run.inputs)
    return next((Decided(node.path, InputTaken(each)) for each in waiting), None)


def settle(scope: Scope, outcome: StepOutcome) -> Intent | StepOutcome | None:
    """What becomes of a try whose own work ended so. None while it rests."""
    node, step = scope.node, scope.node.parent
    assert step
    if node.folder and not node.measured:
        return Measure(node, outcome)
    if flawed := flaw(scope, outcome):
        return flawed
    if step.kept is None:
        return None
    if step.kept is not node:
        return StepOutcome("skipped", f"{step.kept.path} was kept instead.")
    return outcome if node.merged else Decided(node.path, StepMerging())


def flaw(scope: Scope, outcome: StepOutcome) -> StepOutcome | None:
    """Why a try that has been measured cannot compete, if it cannot."""
    measured = scope.node.measured
    if outcome.status in BAD or measured is None:
        return outcome
    try:
        changed = protected_among(scope, measured.files)
    except StepError as error:
        return StepOutcome("failed", str(error))
    if changed:
        return StepOutcome("failed", f"It changed protected files: {some_names(changed)}.")
    return StepOutcome("failed", measured.error) if measured.error else None


def choose(scope: Scope) -> Intent | None:
    """For a step whose tries have nothing to decide. None while any is still at work."""
    node, tries = scope.node, list(scope.node.active.values())
    if node.kept or not all(each.measured for each in tries):
        return None
    passed = f"{len(tries)} of {len(node.children)} tries {_passed(scope)}"
    # Doing nothing is the smallest change of all, and may well pass a check.
    if (changers := [each for each in tries if _size(each)[1]]) and changers != tries:
        passed, tries = f"{passed}, and {len(changers)} of those changed a file", changers
    best = min(tries, key=_size)
    lines, files = _size(best)
    why = f"It has the smallest change: {count(lines, 'line')} in {count(files, 'file')}."
    if len(tries) == 1 or not files:
        why = "" if files else "None changed a file, so the first is kept."
    if len(tries) > 1 and node.step.given.get("judge"):
        if not isinstance(verdict := node.ending, AgentFinished):
            try:
                return _ask_judge(scope, tries)
            except StepError as error:
                verdict = AgentFinished("failed", error=str(error))
        data = verdict.data if verdict.status == "success" and verdict.data else {}
        if chosen := next((each for each in tries if each.rival == data.get("best")), None):
            best, why = chosen, f"The judge chose it: {one_line(data['reason'], 600)}"
        else:
            why = f"The judge made no choice ({one_line(verdict.error, 200)}). {why}"
    return Decided(node.path, TryKept(best.path, best.agent, f"{passed}. {why}".strip()))


def _passed(scope: Scope) -> str:
    return "passed" if scope.node.step.loops or scope.state.run.settings.until else "finished"


def _size(node: Node) -> tuple[int, int]:
    assert node.measured
    return node.measured.lines, len(node.measured.files)


def _ask_judge(scope: Scope, tries: list[Node]) -> Decided:
    node, given, setting = scope.node, scope.node.step.given, scope.setting()
    shown = []
    for each in tries:
        assert each.measured and isinstance(each.ending, AgentFinished)
        patch = head_and_tail(each.measured.patch, SHOWN_TO_JUDGE // len(tries))
        shown.append(
            f'<try number="{each.rival}">\n<account>\n{head_and_tail(each.ending.text, 4000)}\n'
            f"</account>\n<patch>\n{patch}\n</patch>\n</try>"
        )
    asked = [scope.text("agent", node.step.body).strip(), *(each.text for each in node.messages)]
    criteria = scope.text("judge", given["judge"]).strip()
    text = _JUDGE.format(task="\n\n".join(asked), criteria=criteria, tries="\n\n".join(shown))
    numbers = {"type": "integer", "enum": [each.rival for each in tries]}
    schema = {
        "type": "object",
        "properties": {"best": numbers, "reason": {"type": "string"}},
        "required": ["best", "reason"],
        "additionalProperties": False,
    }
    spec = AgentSpec(
        tools=("read_file", "grep", "glob"),
        rules=Rules(deny=agent.spec_of(scope, None).rules.deny, read_only=True),
        schema=schema,
        dir=setting.dir,
        sandbox=setting.sandbox,
        contest="judge",
    )
    model = scope.text("judge_model", given.get("judge_model", "")).strip()
    if binding := try_binding(model, scope.state.run.settings):
        spec = evolve(spec, binding=binding, own_key=True)
    path = f"{node.path}/judge{tries[0].edition}"
    return Decided(path, AgentPrompted(text, spec, step=node.path))


def defeat(scope: Scope) -> StepOutcome:
    """How a step ends when none of its tries could compete."""
    ends = [(path, each.ended) for path, each in scope.node.children.items() if each.ended]
    path, first = ends[0]
    hint = _NO_SETUP * (first.reason.startswith(GAVE_UP) and not scope.state.run.settings.setup)
    reason = f"{first.reason.rstrip('.')}.{hint}" if hint else first.reason
    return StepOutcome(
        "aborted" if all(end.status == "aborted" for _, end in ends) else "failed",
        f"None of {len(ends)} tries {_passed(scope)}. {path}: {reason}",
    )
