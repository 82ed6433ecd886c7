"""Plans a contender's try at a past run, for the queue."""

import os
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_project
from playbill_actors.credentials.vendors import addresses_in
from playbill_actors.models.choose import check_binding
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.load import check_models, read_program, reload_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runner.models import try_binding
from playbill_actors.runs.best_of import with_best_of
from playbill_actors.runs.model_choice import check_model
from playbill_actors.runs.names import new_id, user_name
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver, check_not_nested
from playbill_actors.runs.until import with_until
from playbill_actors.runs.variables import with_variables
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.run import RunQueued
from playbill_events.settings import Binding, Rules
from playbill_hosts.fleet.plans import Plan, without_secrets
from playbill_hosts.fleet.sources import source_of
from playbill_hosts.trying.originals import Original


@frozen
class Contender:
    """What is left empty is each original's own."""

    model: str = ""
    program: str = ""


def contenders_of(
    models: tuple[str, ...], programs: tuple[str, ...], home: Home
) -> list[Contender]:
    """Each model with each program. Raises UsageError for one that could never work."""
    checked = [check_binding(Binding(model), home).model or "" for model in models]
    for program in programs:
        check_models(read_program(program, _finder(home), {}, KINDS), Path.cwd(), KINDS, home)
    return [
        Contender(model, program)
        for program in dict.fromkeys(programs or [""])
        for model in dict.fromkeys(checked or [""])
    ]


def _finder(home: Home) -> ProgramFinder:
    return ProgramFinder(Path.cwd(), home, read_project(home, Path.cwd()).trusted)


def plan_try(original: Original, contender: Contender, allow: tuple[str, ...], home: Home) -> Plan:
    """Raises UsageError. `for_queue` must follow."""
    settings, loaded, options = original.settings, original.program, ProgramInput()
    if contender.program:
        plain = evolve(loaded, overlay={})
        loaded = reload_program(contender.program, plain, _finder(home), KINDS)
    if contender.model and not loaded.needs_model:
        raise UsageError(f"No step of {loaded.name} uses the run's model, so --model would not.")
    own = Path(original.trial.folders[-1])
    settings = evolve(
        settings,
        origin="",
        binding=try_binding(contender.model, settings) or settings.binding,
        # Another model's work must not be scored as this one's.
        fallbacks=(),
        rules=settings.rules + Rules(allow),
        when_asked="refuse",
        listening=False,
        attended=False,
        variables={},
    )
    resolver = SettingsResolver(options, home, settings.addresses | {**os.environ})
    settings = resolver.policed(settings)
    if loaded.needs_model:
        check_model(settings)
        check_not_nested(settings, os.environ)
    settings = with_best_of(with_until(settings, options, loaded, []), options, loaded)
    if home.is_local:
        settings = resolver.model.with_model_for(settings, loaded, check_key=True)
        settings = evolve(settings, addresses=settings.addresses | addresses_in(os.environ))
        settings = with_variables(settings, loaded, os.environ, home)
    source = original.source or (source_of(str(own), Path()).remote if own.is_dir() else "")
    trial = evolve(original.trial, model=contender.model, program=contender.program)
    queued, notes = RunQueued(source), tuple(resolver.notes)
    plan = Plan(settings, loaded, queued, user_name(), (), notes, (), original.messages, trial)
    return without_secrets(plan, own, home)


def for_queue(plan: Plan, cap: float | None, home: Home) -> Plan:
    """Give one try a folder that does not exist. A worker lays the original's files out elsewhere.

    No two share it, because runs in one folder go one at a time.
    """
    assert plan.trial
    name = Path(plan.trial.folders[-1]).name or "files"
    folder = home.data.resolve() / "not laid out yet" / new_id() / name
    settings = evolve(plan.settings, workspace=str(folder))
    return evolve(plan, settings=settings, queued=evolve(plan.queued, batch_cost=cap))
