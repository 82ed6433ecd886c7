"""Checks a run that is to be queued, and settles all that its log will start with."""

import os
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.credentials.vendors import addresses_in
from playbill_actors.models.choose import is_priced
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.language.parse import parse_all
from playbill_actors.programs.load import load_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.best_of import with_best_of
from playbill_actors.runs.local_secrets import local_secrets
from playbill_actors.runs.names import user_name
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver, check_not_nested
from playbill_actors.runs.until import with_until
from playbill_actors.runs.variables import models_of, with_variables
from playbill_events.classes import frozen
from playbill_events.messages import Image
from playbill_events.program import ProgramLoaded
from playbill_events.run import InputReceived, RunNoted, RunQueued
from playbill_events.settings import Settings
from playbill_events.trials import TrialPlanned
from playbill_hosts.fleet.sign_ins import sign_in_warnings
from playbill_hosts.fleet.sources import Remote, Source


@frozen
class Plan:
    """A run but for its name: checked, free of secrets, and in need of none of our files."""

    settings: Settings
    program: ProgramLoaded
    queued: RunQueued
    user: str
    tags: tuple[str, ...]
    notes: tuple[RunNoted, ...]
    images: tuple[Image, ...]
    messages: tuple[InputReceived, ...] = ()
    trial: TrialPlanned | None = None
    label: str = ""
    """With one, the plan stands for a run for each issue that has this label."""


def plan(program: str, options: ProgramInput, source: Source, priority: int, home: Home) -> Plan:
    """Raises UsageError. On a fleet, a model that nothing here names is the worker's to choose."""
    folder = Path(source.workspace)
    if not folder.is_absolute():
        folder = home.data / "not cloned yet"
    resolver = SettingsResolver(options, home, os.environ)
    settings = resolver.fresh(folder, program)
    finder = ProgramFinder(folder, home, settings.trusted)
    loaded = load_program(program, finder, KINDS, options.values, options.message)
    settings = with_until(settings, options, loaded, resolver.notes)
    settings = with_best_of(settings, options, loaded)
    if loaded.needs_model:
        check_not_nested(settings, os.environ)
    if home.is_local:
        settings = resolver.model.with_model_for(settings, loaded, check_key=True)
        settings = evolve(settings, addresses=addresses_in(os.environ))
        settings = with_variables(settings, loaded, os.environ, home)
    elif settings.binding.model:
        settings = resolver.model.with_model(settings, needed=False)
    start = Remote.parse(source.remote).revision or "HEAD"
    made = Plan(
        evolve(settings, workspace=source.workspace),
        loaded,
        RunQueued(source.remote, priority=priority, branch_from=start * (loaded.forge == "pushes")),
        user_name(),
        (*loaded.tags, *options.tags),
        tuple(resolver.notes),
        tuple(options.images),
    )
    return without_secrets(made, folder, home)


def without_secrets(made: Plan, folder: Path, home: Home) -> Plan:
    """Those of this process, and of the `.env` files in the folder."""
    clean: Plan = local_secrets(home, made.settings.workspace, folder).redact_data(made)
    return clean


def warnings_of(plans: Sequence[Plan], home: Home, *, capped: bool) -> list[str]:
    """The person is here now, and will not be when the runs start."""
    warnings = [note.text for each in plans for note in each.notes if note.level == "warning"]
    for binding in dict.fromkeys(each.settings.binding for each in plans):
        if capped and binding.model and not is_priced(binding, home):
            warnings.append(
                f"{binding.model} has no known price, so --batch-cost cannot stop these runs "
                "unless its server reports costs. --max-tokens can."
            )
    for each in plans[:1]:
        programs = parse_all(each.program, KINDS)
        models = [binding.model for binding in models_of(each.settings, programs, each.program)]
        models += [other.settings.binding.model for other in plans if other.program.needs_model]
        warnings += sign_in_warnings(models, os.environ, home)
    return list(dict.fromkeys(warnings))
