"""What the templates of a step, or of a whole program, read."""

from collections.abc import Collection, Iterator

from attrs import asdict

from playbill_actors.programs.language.model import Program, Step, every_step
from playbill_actors.programs.language.templates import references_in, references_of
from playbill_actors.programs.language.values import Reference
from playbill_events.base import Json


def step_templates(step: Step) -> dict[str, Json]:
    """A step's templates, by key."""
    return {
        **{key: step.given.get(key) for key in step.form.templates},
        "for_each": step.for_each if isinstance(step.for_each, list) else None,
        "parallel": step.parallel,
        "worktree": step.worktree,
        "attempts": step.attempts,
        "env": step.env,
        "dir": step.dir,
        "until": step.until,
        "message": step.advice,
        "with": step.arguments,
        **asdict(step.options),
    }


def step_expressions(step: Step) -> dict[str, str]:
    over = step.for_each if isinstance(step.for_each, str) else ""
    return {"when": step.when, "for_each": over, "until_expr": step.until_expr}


def closing_templates(program: Program) -> dict[str, Json]:
    """The templates that are filled in once the steps are done."""
    return {
        "outputs": program.outputs,
        "report": [(report.text, report.file) for report in program.reports],
        "outro": program.outro,
    }


def step_references(step: Step) -> Iterator[Reference]:
    yield from references_in(step_templates(step))
    for expression in step_expressions(step).values():
        yield from references_of(expression)


def reads_project(program: Program, given: Collection[str] = ()) -> bool:
    """Whether detection is needed. The default of an input that is given does not count."""
    return any(reference[0] == "project" for reference in _references(program, given))


def reads_message(program: Program) -> bool:
    """Whether -m can matter. A required program is handed it too."""
    read = {reference[:2] for reference in _references(program)}
    return bool(program.requires or read & {("inputs",), ("inputs", "message")})


def _references(program: Program, given: Collection[str] = ()) -> set[Reference]:
    defaults = [each.default for name, each in program.inputs.items() if name not in given]
    messages = [case.message for case in program.aborts]
    own = [defaults, messages, asdict(program.options), closing_templates(program)]
    found = set(references_in(own))
    for step in every_step(program.health + program.steps):
        found.update(step_references(step))
    return found


def is_tested(gate: Step, program: Program) -> bool:
    """Whether a step looks at this gate's answer, so that a refusal need not end the run."""
    for step in every_step(program.steps):
        conditions = references_of(step.when) | references_of(step.until_expr)
        for reference in step_references(step):
            if reference[0] == "steps" and gate.id in reference[1:]:
                rest = reference[reference.index(gate.id, 1) + 1 :]
                if "approved" in rest or (reference in conditions and "skipped" not in rest):
                    return True
    return False
