"""Reads a program and all that it reaches, checks them, and makes the event that holds them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from attrs import asdict, evolve

from playbill_actors.config.home import Home
from playbill_actors.config.reading import read_text
from playbill_actors.programs.find import ProgramFinder, is_built_in
from playbill_actors.programs.language import inputs, keys
from playbill_actors.programs.language.check import check
from playbill_actors.programs.language.keys import FilePlace
from playbill_actors.programs.language.model import (
    AgentOptions,
    Program,
    StepForms,
    anchored,
    every_step,
)
from playbill_actors.programs.language.parse import parse, parse_all, plain_data
from playbill_actors.programs.language.templates import is_template, references_in, render
from playbill_actors.programs.language.values import Sparse, TemplateError
from playbill_actors.programs.prelude import with_preludes
from playbill_events.base import Json
from playbill_events.errors import UsageError, quoted
from playbill_events.program import PlannedStep, ProgramLoaded, ProgramSource
from playbill_events.settings import Binding
from playbill_projections.text import suggestion


def load_program(
    name_or_path: str | os.PathLike[str],
    finder: ProgramFinder,
    kinds: StepForms,
    values: Mapping[str, Json] = {},
    message: str | None = None,
    overlay: Mapping[str, Json] = {},
) -> ProgramLoaded:
    """Blocking. Raises UsageError for any fault in a file or a value."""
    loaded = read_program(name_or_path, finder, overlay, kinds)
    given = dict(values) | ({"message": message} if message else {})
    loaded = _with_values(loaded, given, finder.workspace, kinds)
    check_models(loaded, finder.workspace, kinds, finder.home)
    return loaded


def reload_program(
    path: str | None,
    previous: ProgramLoaded,
    finder: ProgramFinder,
    kinds: StepForms,
    values: Mapping[str, Json] = {},
) -> ProgramLoaded:
    """Another file, or with no path the same program, with the earlier values under `values`."""
    loaded = previous if path is None else read_program(path, finder, previous.overlay, kinds)
    declared = parse(loaded.sources[0], loaded.overlay, kinds).inputs
    kept = {name: value for name, value in previous.inputs.items() if name in declared}
    kept |= {f"project.{name}": value for name, value in previous.project.items()}
    return _with_values(loaded, kept | dict(values), None, kinds)


def read_program(
    name_or_path: str | os.PathLike[str],
    finder: ProgramFinder,
    overlay: Mapping[str, Json],
    kinds: StepForms,
) -> ProgramLoaded:
    """The checked program, as yet with no values."""
    path = finder.locate(name_or_path) if isinstance(name_or_path, str) else Path(name_or_path)
    closure = _Closure(finder, plain_data(overlay, FilePlace("The overlay")), kinds)
    closure.add(path, ())
    loaded = ProgramLoaded(path.stem, tuple(closure.sources), overlay=closure.overlay)
    programs = parse_all(loaded, kinds)
    for program in programs:
        check(program, programs)
    _check_depth(programs, 0, {})
    top = with_preludes(programs)[0]
    return evolve(
        loaded,
        description=top.description,
        tags=top.tags,
        converses=any(step.converse for each in programs for step in every_step(each.steps)),
        needs_model=_open(top.options.model) and any(map(_needs_model, programs)),
        plan=tuple(PlannedStep(step.id, step.kind, step.title) for step in top.steps),
        forge=_forge_use(programs),
        repeats=any(step.again for step in top.steps),
    )


def _forge_use(programs: Sequence[Program]) -> Literal["", "talks", "pushes"]:
    """`review` mostly has no forge. Where it has, that is its first step, and counts from there."""
    counted = (p for p in programs if not (p.name == "review" and is_built_in(p.file)))
    actions = {step.body for p in counted for step in every_step(p.steps) if step.kind == "forge"}
    return "pushes" if "pull_request" in actions else "talks" if actions else ""


def _needs_model(program: Program) -> bool:
    agents = [step for step in every_step(program.steps) if step.kind == "agent"]
    usual = (s for s in agents if not (s.continues or isinstance(s.given.get("best_of"), list)))
    own = [step.options.model or program.options.model for step in usual]
    return any(map(_open, own + [model for step in agents for model in step.other_models]))


def _open(model: str) -> bool:
    """Whether this may come out empty, which means the run's own model."""
    return not model or is_template(model)


def check_models(loaded: ProgramLoaded, workspace: Path, kinds: StepForms, home: Home) -> None:
    """Refuse a step's model that could never work, where the inputs alone tell which it is."""
    for index, program in enumerate(parse_all(loaded, kinds)):
        known = {"inputs": {} if index else loaded.inputs}
        file = FilePlace(program.file)
        steps = [
            (file / f'step "{step.id}"', options)
            for step in every_step(program.steps)
            for options in (step.options, *map(AgentOptions, step.other_models))
        ]
        for place, options in [(file, program.options), *steps]:
            try:
                model, url = render(options.model, known), render(options.base_url, known)
            except TemplateError:
                continue
            if model or url:
                from playbill_actors.models.choose import check_binding

                try:
                    check_binding(
                        Binding(anchored(model, str(workspace)) or None, url or None), home
                    )
                except UsageError as error:
                    raise (place / '"model"').error(str(error)) from None


class _Closure:
    """Gathers the files of a program and of every program that it reaches."""

    def __init__(self, finder: ProgramFinder, overlay: dict[str, Json], kinds: StepForms) -> None:
        self.finder, self.overlay, self.kinds = finder, overlay, kinds
        self.sources: list[ProgramSource] = []
        self._places: dict[str, int] = {}

    def add(self, path: Path, callers: tuple[Path, ...]) -> int:
        if "\0" in str(path):
            raise UsageError(f"{quoted(path)} is no file name.")
        identity = os.path.realpath(path)
        if any(identity == os.path.realpath(caller) for caller in callers):
            cycle = " -> ".join(each.stem for each in (*callers, path))
            raise UsageError(f"the programs form a cycle: {cycle}.")
        if identity in self._places:
            return self._places[identity]
        if len(self.sources) == keys.MAX_PROGRAMS:
            raise UsageError(f"more than the limit of {keys.MAX_PROGRAMS} programs are reached.")
        if len(callers) > keys.MAX_DEPTH:
            raise UsageError(f"programs are nested deeper than the limit of {keys.MAX_DEPTH}.")
        text = read_text(path, keys.MAX_FILE_BYTES)
        source = ProgramSource(path.stem, os.path.abspath(path), text)
        index = self._places[identity] = len(self.sources)
        self.sources.append(source)
        program = parse(source, {} if index else self.overlay, self.kinds)
        for step in every_step(program.requires + program.steps):
            if step.kind == "program" and step.body not in source.links:
                key = '"requires"' if step in program.requires else f'step "{step.id}", "program"'
                try:
                    called = self.finder.locate(step.body, Path(source.file).parent)
                    source.links[step.body] = self.add(called, (*callers, path))
                except UsageError as error:
                    if str(error).startswith(tuple(each.file for each in self.sources)):
                        raise
                    raise (FilePlace(source.file) / key).error(str(error)) from None
        return index


def _check_depth(programs: Sequence[Program], index: int, known: dict[int, int]) -> int:
    """How many programs deep this one goes, by its longest chain."""
    if index not in known:
        steps = every_step(programs[index].steps)
        links = {step.link for step in steps if step.kind == "program"}
        known[index] = max((1 + _check_depth(programs, link, known) for link in links), default=0)
        if known[index] > keys.MAX_DEPTH:
            message = f"programs are nested deeper than the limit of {keys.MAX_DEPTH}."
            raise FilePlace(programs[index].file).error(message)
    return known[index]


def _with_values(
    loaded: ProgramLoaded, values: Mapping[str, Json], workspace: Path | None, kinds: StepForms
) -> ProgramLoaded:
    program, place = parse(loaded.sources[0], loaded.overlay, kinds), FilePlace(loaded.name)
    given, project = {}, {}
    try:
        for name, value in plain_data(values, place).items():
            field = name.removeprefix("project.")
            if field != name and field in keys.PROJECT:
                project[field] = str(value)
            elif name not in program.inputs:
                known = (
                    [f"project.{key}" for key in keys.PROJECT] if "." in name else program.inputs
                )
                raise place.error(f'there is no input "{name}". {suggestion(name, list(known))}')
            elif value is not None:
                given[name] = inputs.convert(program.inputs[name], value)
        for name, wanted in program.inputs.items():
            if wanted.default is None and name not in given:
                raise inputs.missing(wanted, top=True)
        if workspace is not None:
            _try_defaults(program, given, program.project | project, workspace)
    except (inputs.InputError, TemplateError) as error:
        raise place.error(f"{error}.") from None
    return evolve(loaded, inputs=given, project=project)


def _try_defaults(
    program: Program, given: Mapping[str, Json], project: Mapping[str, str], workspace: Path
) -> None:
    """An input that detection cannot supply is bad usage, to be told before a run exists."""
    defaults = [each.default for name, each in program.inputs.items() if name not in given]
    roots = {reference[0] for reference in references_in(defaults)}
    if "project" in roots and "flags" not in roots and workspace.is_dir():
        from playbill_actors.workspace.detect import detect

        doubts: list[str] = []
        context = {
            "project": asdict(detect(workspace, warn=doubts.append)) | dict(project),
            "program_dir": os.path.dirname(program.file),
            "steps": Sparse(),
        }
        try:
            inputs.resolve(program, given, context, top=True)
        except inputs.InputError as error:
            raise inputs.InputError(". ".join([str(error), *doubts]).removesuffix(".")) from None
