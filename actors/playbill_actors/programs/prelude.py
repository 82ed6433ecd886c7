"""Puts health checks and required programs in front of a program's own steps."""

from collections.abc import Iterator, Sequence

from attrs import evolve

from playbill_actors.programs.language.model import Program, Step, every_step
from playbill_actors.programs.language.uses import step_references
from playbill_events.errors import UsageError
from playbill_events.program import HEALTH


def with_preludes(programs: Sequence[Program]) -> tuple[Program, ...]:
    """The programs as they run: each one's `steps` then hold everything that it does.

    The top program takes over every `requires`, so that each runs once. It also takes over the
    health checks of the programs that are sure to run, unless they depend on being there.
    """
    top, required = programs[0], _required(programs)
    health = list(top.health)
    left = {index: program.health for index, program in enumerate(programs)}
    sure = [*_unconditional(required + top.steps)]
    for index in sure:
        sure += [link for link in _unconditional(programs[index].steps) if link not in sure]
        moved = [check for check in left[index] if _stands_alone(check)]
        left[index] = tuple(check for check in left[index] if check not in moved)
        health += moved
    numbered = tuple(evolve(check, id=f"{HEALTH}{n}") for n, check in enumerate(health, 1))
    steps = numbered + required + top.steps
    ids = [step.id for step in steps]
    for step in required:
        if ids.count(step.id) > 1:
            raise UsageError(
                f'{top.file}, step "{step.id}": duplicate "id": a required program has this name.'
            )
    others = [evolve(each, steps=left[index] + each.steps) for index, each in enumerate(programs)]
    return (evolve(top, steps=steps), *others[1:])


def _required(programs: Sequence[Program]) -> tuple[Step, ...]:
    """Every required program, after those that it needs, with the top inputs of the same names."""
    order: dict[int, Step] = {}
    seen = {0}

    def visit(program: Program) -> None:
        for step in every_step(program.requires + program.steps):
            if step.kind == "program" and step.link not in seen:
                seen.add(step.link)
                visit(programs[step.link])
            if any(step is each for each in program.requires):
                order.setdefault(step.link, step)

    visit(programs[0])
    top = programs[0]
    return tuple(evolve(step, arguments=_handed(top, programs[at])) for at, step in order.items())


def _handed(top: Program, required: Program) -> dict[str, str]:
    return {
        name: f"{{{{ inputs.{name} }}}}" if name.isidentifier() else f"{{{{ inputs['{name}'] }}}}"
        for name, wanted in required.inputs.items()
        if name in top.inputs and not (name == "message" and wanted.default)
    }


def _unconditional(steps: Sequence[Step]) -> Iterator[int]:
    for step in steps:
        if not (step.when or step.dir or step.env):
            if step.kind == "program":
                yield step.link
            yield from _unconditional(step.steps)


def _stands_alone(check: Step) -> bool:
    return all(reference[0] in ("project", "flags") for reference in step_references(check))
