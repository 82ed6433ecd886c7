"""From a program file's text to a `Program`. Each error names the file, the step and the key."""

import math
import re
from collections.abc import Mapping
from datetime import date, time
from functools import lru_cache

from playbill_actors.config.reading import parse_toml
from playbill_actors.programs.language import keys
from playbill_actors.programs.language.keys import FilePlace
from playbill_actors.programs.language.model import (
    AbortCase,
    AgentOptions,
    Input,
    Program,
    Report,
    Step,
    StepForm,
    StepForms,
    every_step,
)
from playbill_events.base import HOST, Json
from playbill_events.classes import frozen
from playbill_events.errors import quoted
from playbill_events.program import HEALTH, PROGRAM, ProgramLoaded, ProgramSource
from playbill_events.settings import Budget
from playbill_projections.text import suggestion

_MAX_NESTING = 100
_INFERRED = {bool: "boolean", int: "integer", float: "number", list: "list", dict: "json"}
_EMPTY: dict[str, Json] = {"boolean": False, "integer": 0, "number": 0, "list": [], "json": {}}
_OF_KINDS = ("idempotent", "schema", "converse", "required")
"""Keys of some kinds of step, which `Step` has as they were written."""
_NEEDS = {
    "parallel": ("for_each",),
    "keep_going": ("for_each",),
    "worktree": ("for_each",),
    "attempts": ("until", "until_expr"),
    "judge": ("best_of",),
    "judge_model": ("judge",),
}


def parse_all(loaded: ProgramLoaded, kinds: StepForms) -> tuple[Program, ...]:
    """The run's programs; the first is the top one, with the caller's overlay."""
    return tuple(
        parse(source, {} if index else loaded.overlay, kinds)
        for index, source in enumerate(loaded.sources)
    )


def parse(source: ProgramSource, overlay: Mapping[str, Json], kinds: StepForms) -> Program:
    if overlay:
        return _parse(source, overlay, kinds)
    links = tuple(source.links.items())
    return _parse_once(source.name, source.file, source.text, links, *kinds.values())


@lru_cache(maxsize=32)
def _parse_once(
    name: str, file: str, text: str, links: tuple[tuple[str, int], ...], *kinds: StepForm
) -> Program:
    """Starting a run asks for its program six times."""
    return _parse(ProgramSource(name, file, text, dict(links)), {}, {k.name: k for k in kinds})


def _parse(source: ProgramSource, overlay: Mapping[str, Json], kinds: StepForms) -> Program:
    place = FilePlace(source.file)
    data = plain_data(parse_toml(source.text, source.file), place)
    if "step" not in data and not set(data) - set(keys.PROGRAM):
        raise place.error("there are no steps. Add a [[step]] table.")
    place.table(data, keys.PROGRAM)
    if overlay:
        place = FilePlace(f"{source.file} with its overlay")
        place.table(_overlaid(data, overlay, place), keys.PROGRAM)
    links = {name: source.links.get(name, 0) for name in keys.texts(data.get("requires"))}
    requires = tuple(
        Step(required_id(name), "program", kinds["program"], {"program": name}, link=link)
        for name, link in links.items()
    )
    reader = _StepReader(place, source.links, kinds)
    steps = reader.steps(data["step"], {step.id for step in requires})
    if len(every_step(steps)) > keys.MAX_STEPS:
        raise place.error(f"more than the limit of {keys.MAX_STEPS:,} steps.")
    if reserved := {HOST, PROGRAM} & {step.id for step in steps}:
        raise (place / f'step "{min(reserved)}"').error('the log uses this "id". Choose another.')
    inputs = {name: _input(name, table, place) for name, table in data.get("inputs", {}).items()}
    inputs.setdefault("message", Input("message", default=""))
    return Program(
        source.name,
        source.file,
        steps,
        description=data.get("description", ""),
        tags=keys.texts(data.get("tags")),
        inputs=inputs,
        outputs=data.get("outputs", {}),
        requires=requires,
        health=_health(_tables(data, "health", keys.HEALTH, place), kinds["run"]),
        aborts=tuple(AbortCase(**case) for case in _tables(data, "abort", keys.ABORT, place)),
        options=_options(data, place),
        project=(place / "project").table(data.get("project", {}), keys.PROJECT),
        reports=_reports(_tables(data, "report", keys.REPORT, place), place),
        outro=data.get("outro", ""),
    )


def required_id(name: str) -> str:
    """The id under which later steps see a required program."""
    return re.sub(r"[^\w-]", "_", name.rpartition("/")[2].removesuffix(".toml"))


def plain_data(value: Json, place: FilePlace, depth: int = 0) -> Json:
    """A copy that the log can hold: JSON has no dates and no infinities."""
    if depth > _MAX_NESTING:
        raise place.error(f"values are nested deeper than the limit of {_MAX_NESTING}.")
    if isinstance(value, Mapping):
        return {str(key): plain_data(item, place, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item, place, depth + 1) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, float) and not math.isfinite(value):
        raise place.error(f"{value} is not a number that a program can use.")
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _overlaid(
    data: dict[str, Json], overlay: Mapping[str, Json], place: FilePlace
) -> dict[str, Json]:
    """Lay a caller's settings over the file's. `steps` holds tables by step id."""
    patches = overlay.get("steps", {})
    if not isinstance(patches, dict) or not all(isinstance(p, dict) for p in patches.values()):
        raise place.error('"steps" must be a table of tables, by step id.')
    tables, ids = list(data["step"]), []
    for table in tables:
        if keys.TABLES.fits(table.get("steps")):
            tables.extend(table["steps"])
        if isinstance(name := table.get("id"), str):
            ids.append(name)
            _merge(table, patches.get(name, {}))
    for name in patches:
        if name not in ids:
            raise place.error(f'there is no step "{name}". {suggestion(name, ids)}')
    _merge(data, {key: value for key, value in overlay.items() if key != "steps"})
    return data


def _merge(table: dict[str, Json], patch: Mapping[str, Json]) -> None:
    for key, value in patch.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = value


def _tables(data: Json, name: str, known: keys.Keys, place: FilePlace) -> list[dict[str, Json]]:
    found = data.get(name, [])
    return [
        (place / f"{name} {number}").table(table, known)
        for number, table in enumerate([found] if isinstance(found, dict) else found, 1)
    ]


def _health(tables: list[dict[str, Json]], run: StepForm) -> tuple[Step, ...]:
    return tuple(
        Step(
            f"{HEALTH}{number}",
            "run",
            run,
            {"run": table["run"]},
            when=keys.EXPRESSION.read(table.get("when", "")),
            timeout=table.get("timeout", 60),
            idempotent=True,
            advice=table.get("message") or "A health check failed.",
        )
        for number, table in enumerate(tables, 1)
    )


def _reports(tables: list[dict[str, Json]], place: FilePlace) -> tuple[Report, ...]:
    reports = tuple(Report(**{"name": "report.md"} | table) for table in tables)
    if len({(report.name, report.file) for report in reports}) < len(reports):
        raise (place / "report").error('two reports have the same "name". Give each its own.')
    return reports


def _input(name: str, table: Json, place: FilePlace) -> Input:
    place /= f'input "{name}"'
    if not keys.ID.fits(name):
        raise place.error(f"its name must be {keys.ID.words}.")
    table = place.table(table if isinstance(table, dict) else {"default": table}, keys.INPUT)
    default = table.get("default")
    kind = table.get("type") or _INFERRED.get(type(default), "string")
    if table.get("required") and default is not None:
        raise place.error('it is "required", so it cannot have a "default".')
    if table.get("required") is False and default is None:
        default = _EMPTY.get(kind, "")
    return Input(name, kind, table.get("description", ""), default, tuple(table.get("choices", ())))


def _options(table: Json, place: FilePlace) -> AgentOptions:
    budget = (place / "budget").table(table.get("budget", {}), keys.BUDGET)
    given = keys.values(table, keys.AGENT_OPTIONS)
    given["budget"] = Budget(**budget) if budget else None
    return AgentOptions(**given)


@frozen
class _StepReader:
    """Reads the `[[step]]` tables of one file."""

    file: FilePlace
    links: Mapping[str, int]
    kinds: StepForms

    def steps(self, tables: list[Json], outer: set[str], depth: int = 1) -> tuple[Step, ...]:
        """`outer` holds the ids of the enclosing levels, which a template here can also see."""
        ids: dict[str, Json] = {}
        for number, table in enumerate(tables, 1):
            name = table.get("id", f"step{number}" + (f"_{depth}" if depth > 1 else ""))
            if not keys.ID.fits(name):
                place = self.file / f"step {number} ({quoted(name)})"
                raise place.error(f'"id" must be {keys.ID.words}.')
            if name in ids or name in outer:
                place = self.file / f'step "{name}"'
                raise place.error('duplicate "id". Give each step its own.')
            ids[name] = table
        taken = outer | set(ids)
        return tuple(self._step(name, table, taken, depth) for name, table in ids.items())

    def _step(self, name: str, table: Json, taken: set[str], depth: int) -> Step:
        place = self.file / f'step "{name}"'
        if depth > keys.MAX_DEPTH:
            raise place.error(f'"steps" are nested deeper than the limit of {keys.MAX_DEPTH}.')
        form = _kind(table, place, self.kinds)
        for key, needs in _NEEDS.items():
            if key in table and not any(need in table for need in needs):
                raise place.error(f'"{key}" needs "' + '" or "'.join(needs) + '".')
        if table.get("again") and depth > 1:
            raise place.error('"again" is for a step outside any group. Give it to the group.')
        for variable in table.get("env", ()):
            if not re.fullmatch(r"[A-Za-z_]\w*", variable):
                raise place.error(f'"env" has {quoted(variable)}, which is no name for a variable.')
        kind, body = form.name, table[form.name]
        common = keys.values({**table, "id": name}, keys.STEP)
        common.setdefault("attempts", 3 if "until" in table or "until_expr" in table else 1)
        step = Step(
            **common,
            **{key: table[key] for key in _OF_KINDS if key in table},
            kind=kind,
            form=form,
            given={key: table[key] for key in form.keys if key in table},
            options=_options(table, place),
            continues=table.get("continue", ""),
            protect=keys.texts(table.get("protect")),
            arguments=table.get("with", {}),
            steps=self.steps(body, taken, depth + 1) if kind == "steps" else (),
            link=self.links.get(body, 0) if kind == "program" else 0,
        )
        form.read(step, place)
        return step


def _kind(table: Json, place: FilePlace, kinds: StepForms) -> StepForm:
    named = [name for name in table if name in kinds]
    if len(named) > 1:
        raise place.error(f'it has both "{named[0]}" and "{named[1]}". Make them two steps.')
    own = {**keys.STEP, **(kinds[named[0]].keys if named else {})}
    for name in table:
        if name in own:
            continue
        owners = " and ".join(kind.name for kind in kinds.values() if name in kind.keys)
        if not owners:
            known = list(own) + ([] if named else list(kinds))
            raise place.error(f'unknown key "{name}". {suggestion(name, known)}')
        if named:
            raise place.error(f'"{name}" is for {owners} steps, not {named[0]} steps.')
    if not named:
        raise place.error(f"it does nothing. Give it one of the keys {', '.join(kinds)}.")
    place.table(table, own)
    return kinds[named[0]]
