"""Finds, before anything runs, the faults that lie between keys: wrong names and references."""

import fnmatch
from collections.abc import Callable, Iterable, Mapping, Sequence

from attrs import asdict, evolve, fields_dict

from playbill_actors.config.built_in_tools import TOOL_NAMES
from playbill_actors.config.effort import read_effort
from playbill_actors.config.python_tools import python_tool_names
from playbill_actors.config.rule_check import check_rule
from playbill_actors.programs.language import keys, uses
from playbill_actors.programs.language.inputs import InputError, convert
from playbill_actors.programs.language.keys import FilePlace, unknown
from playbill_actors.programs.language.model import AgentOptions, Program, Step, every_step
from playbill_actors.programs.language.templates import is_template, references_in, references_of
from playbill_actors.programs.language.values import Reference, TemplateError
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.run import Failure

_ALWAYS = (
    "inputs",
    "steps",
    "project",
    "program_dir",
    "flags",
    "previous",
    "attempt",
    "changed_files",
)
_Finder = Callable[[Json], Iterable[Reference]]
_EVERY_RESULT = ("skipped", "failed", "error", "attempts", "previous")


@frozen
class _Sight:
    """What a template at one place can read."""

    programs: Sequence[Program]
    program: Program
    steps: Mapping[str, Step]
    in_item: bool = False
    in_always: bool = False
    own: frozenset[str] = frozenset()
    """The steps that can be continued: those that no other item of a parallel step shares."""


def check(program: Program, programs: Sequence[Program]) -> None:
    """Raise UsageError at the first fault. `programs` are all those of the run."""
    place = FilePlace(program.file)
    sight = _Sight(programs, program, {})
    _check_inputs(program, place, sight)
    _check_options(program.options, place)
    own = asdict(program.options) | {"abort": [c.message for c in program.aborts]}
    _check_templates(own, place, sight)
    for health in program.health:
        _check_step(health, place, sight)
    for required in program.requires:
        _check_arguments(required, place / '"requires"', programs, programs[0].inputs)
        sight = _after(required, sight)
    for step in program.steps:
        sight = _check_step(step, place, sight)
    _check_templates(uses.closing_templates(program), place, sight)


def _check_inputs(program: Program, place: FilePlace, sight: _Sight) -> None:
    for count, (name, wanted) in enumerate(program.inputs.items()):
        earlier = evolve(program, inputs=dict(list(program.inputs.items())[:count]))
        here = place / f'input "{name}"'
        _check_templates({"default": wanted.default}, here, evolve(sight, program=earlier))
        if wanted.default not in (None, "") and not any(references_in(wanted.default)):
            try:
                convert(wanted, wanted.default)
            except InputError as error:
                raise (here / '"default"').error(f"{error}.") from None


def _after(step: Step, sight: _Sight) -> _Sight:
    seen = {step.id: step}
    if step.for_each is None:
        for inner in step.steps:
            seen |= _after(inner, evolve(sight, steps={})).steps
    return evolve(sight, steps={**sight.steps, **seen}, own=sight.own | set(seen))


def _check_step(step: Step, file: FilePlace, outer: _Sight) -> _Sight:
    """Returns what the next step can read."""
    place = file / f'step "{step.id}"'
    sight = evolve(outer, in_always=outer.in_always or step.always)
    templates, expressions = uses.step_templates(step), uses.step_expressions(step)
    fan_out = {key: templates.pop(key) for key in ("for_each", "parallel", "worktree")}
    _check_templates(fan_out, place, sight)
    _check_templates({"for_each": expressions["for_each"]}, place, sight, references_of)
    single = evolve(step, for_each=None)
    if step.for_each is not None:
        sight = evolve(sight, in_item=True, own=sight.own if step.parallel == 1 else frozenset())
    _check_templates({"when": step.when}, place, sight, references_of)
    until = templates.pop("until")
    _check_templates(templates, place, sight)
    _check_options(step.options, place)
    if step.continues:
        _check_continue(step, place, sight)
    if step.schema is not None:
        check_schema(step.schema, place)
    step.form.check(step, place)
    if step.kind == "program":
        _check_arguments(step, place, sight.programs, step.arguments)
    # Inside a group, the group's name is good for its item and its finished steps.
    sight = evolve(sight, steps={**sight.steps, step.id: single})
    for inner in step.steps:
        sight = _check_step(inner, file, sight)
    _check_templates({"until": until}, place, sight)
    _check_templates({"until_expr": step.until_expr}, place, sight, references_of)
    return _after(step, outer)


def _check_templates(
    sources: Mapping[str, Json], place: FilePlace, sight: _Sight, find: _Finder = references_in
) -> None:
    """`find` is `references_of` for expressions."""
    for key, source in sources.items():
        try:
            references = sorted(find(source))
        except TemplateError as error:
            raise place.error(f'the template in "{key}" is wrong: {error}.') from None
        for reference in references:
            if fault := _fault(reference, sight):
                raise place.error(f'"{key}" reads {".".join(reference)}, but {fault}')


def _fault(reference: Reference, sight: _Sight) -> str:
    root, *rest = reference
    if root in ("item", "index"):
        return "" if sight.in_item else 'there is no "for_each" here.'
    if root == "failure" and not sight.in_always:
        return 'only a step with "always = true" can run after a failure.'
    if root == "failure":
        return unknown(rest[0], fields_dict(Failure), "a failure has no") if rest else ""
    if root not in _ALWAYS or not rest:
        return unknown(root, (*_ALWAYS, "item", "failure"), "templates have no")
    if root == "inputs":
        return unknown(rest[0], sight.program.inputs, "the program declares no input")
    if root == "project":
        return unknown(rest[0], keys.PROJECT, "the project has no")
    if root != "steps":
        return ""
    if rest[0] in sight.steps:
        return _field_fault(sight.steps[rest[0]], rest[1:], sight)
    if any(step.id == rest[0] for step in every_step(sight.program.steps)):
        return (
            f'step "{rest[0]}" has no result there. Read the last attempt as "previous", '
            'and the steps of a fan-out through its "items".'
        )
    return unknown(rest[0], sight.steps, "there is no step")


def _field_fault(step: Step, fields: list[str], sight: _Sight) -> str:
    if not fields or fields[0] in _EVERY_RESULT or (sight.in_item and fields[0] == "item"):
        return ""
    known: Iterable[str]
    if step.for_each is not None:
        known = ("items",)
    elif step.kind == "steps":
        inner = {each.id: each for each in step.steps}
        if fields[0] in inner:
            return _field_fault(inner[fields[0]], fields[1:], sight)
        known = (*inner, "steps")
    elif step.kind == "program":
        known = (*sight.programs[step.link].outputs, "outputs")
    elif fault := step.form.misread(step, fields):
        return fault
    else:
        known = step.form.fields
    return unknown(fields[0], known, f'step "{step.id}" gives no')


def _check_continue(step: Step, place: FilePlace, sight: _Sight) -> None:
    agents = [n for n, s in sight.steps.items() if s.kind == "agent" and s.for_each is None]
    if fault := unknown(step.continues, agents, "there is no earlier, single agent step"):
        raise place.error(f'"continue" is wrong: {fault}')
    if step.continues not in sight.own:
        raise place.error('"continue" is wrong: parallel items cannot share one conversation.')


def check_tools(key: str, names: Sequence[str], place: FilePlace) -> None:
    for name in names:
        foreign = is_template(name) or name.startswith(("mcp__", "cli__"))
        if foreign or fnmatch.filter(TOOL_NAMES, name):
            continue
        if not fnmatch.filter(known := (*TOOL_NAMES, *python_tool_names()), name):
            raise place.error(f'"{key}" is wrong: {unknown(name, known, "there is no tool")}')


def check_schema(schema: Json, place: FilePlace) -> None:
    from playbill_actors.config.schemas import schema_fault

    if fault := schema_fault(schema):
        raise place.error(f'"schema" is no JSON Schema: {fault}.')


def _check_arguments(
    step: Step, place: FilePlace, programs: Sequence[Program], given: Iterable[str]
) -> None:
    called = programs[step.link]
    for name, value in step.arguments.items():
        if fault := unknown(name, called.inputs, f"{called.name} has no input"):
            raise place.error(f'"with" is wrong: {fault}')
        if not any(references_in(value)) and not is_template(value):
            try:
                convert(called.inputs[name], value)
            except InputError as error:
                raise place.error(f'"with" is wrong: {error}.') from None
    for name, wanted in called.inputs.items():
        if wanted.default is None and name not in given:
            how = 'in "with"' if given is step.arguments else "as an input of the same name"
            raise place.error(f'{called.name} requires the input "{name}". Give it {how}.')


def _check_options(options: AgentOptions, place: FilePlace) -> None:
    check_tools("tools", options.tools or (), place)
    check_tools("without", options.without, place)
    if not is_template(options.effort):
        read_effort(options.effort, (place / '"effort"').text)
    for key, rules in (("allow", options.allow), ("deny", options.deny)):
        for rule in rules:
            if not is_template(rule):
                try:
                    check_rule(rule, allowing=key == "allow")
                except UsageError as error:
                    raise (place / f'"{key}"').error(str(error)) from None
