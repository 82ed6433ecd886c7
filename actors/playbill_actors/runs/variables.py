"""Notes which variables a run relies on, and tells whether another environment would do as well.

The log gets only names, and for a value that is no secret, a digest under this home's own key.
"""

import hmac
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from attrs import evolve

from playbill_actors.agent.outages import fallback_binding
from playbill_actors.clouds.catalog import CLOUDS, every_vendor, vendor_of
from playbill_actors.clouds.headers import header_variables
from playbill_actors.config.home import Home
from playbill_actors.credentials.vendors import addresses_in
from playbill_actors.programs.language.model import Program, every_step
from playbill_actors.programs.language.parse import parse_all
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runner.models import Forecast
from playbill_actors.runs.folds import RunFolds
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import is_secret_name
from playbill_events.errors import UsageError, cannot
from playbill_events.program import ProgramLoaded
from playbill_events.settings import Binding, Settings

UNSET, SECRET, KEY = "unset", "secret", "key"
"""What stands in place of a digest. A `KEY` is a model's, which a saved sign-in can replace."""

_EXPANDED = re.compile(r"\$(?:\{[#!]?)?([A-Za-z_]\w*)", re.ASCII)
_CAPITALS = re.compile(r"\b[A-Z][A-Z0-9_]+\b")
_THE_SHELLS = re.compile(r"_|(OLD)?PWD|SHLVL|TERM|(GIT_|MAN)?PAGER|NO_COLOR|PLAYBILL_LINEAGE")
"""The shell or Playbill sets these anew for each command."""


def with_variables(
    settings: Settings, loaded: ProgramLoaded | None, environ: Mapping[str, str], home: Home
) -> Settings:
    programs, environ = parse_all(loaded, KINDS) if loaded else (), settings.addresses | {**environ}
    text = "\n".join(_commands(settings, programs, loaded))
    # A name in capitals counts without a `$` too, as in `printenv NAME`, if it is set.
    names = {*_EXPANDED.findall(text), *environ.keys() & _CAPITALS.findall(text)}
    keys: dict[str, str] = {}
    places: list[str] = []
    for binding in models_of(settings, programs, loaded):
        if vendor := vendor_of(binding.model, home):
            keys |= {vendor.key_variable(environ): KEY} if vendor.has_key(environ) else {}
            places += () if binding.base_url else vendor.url_variables
            names.update(header_variables(vendor))
            if cloud := CLOUDS.get(vendor.account):
                places += cloud.places
                names.update(() if vendor.has_key(environ) else cloud.identities)
    names.update(places)
    settings = evolve(settings, addresses=settings.addresses | addresses_in(environ, places))
    named = sorted(name for name in names if not _THE_SHELLS.fullmatch(name))
    return evolve(settings, variables={name: _mark(name, environ, home) for name in named} | keys)


def differences(
    settings: Settings, environ: Mapping[str, str], home: Home, *, keys: bool = True
) -> str:
    """A sentence on how this environment is not the run's own; none if it will do."""
    environ, found = settings.addresses | {**environ}, []
    for name, then in settings.variables.items():
        if then == KEY:
            vendors = [each for each in every_vendor(home).values() if name in each.key_variables]
            if keys and not any(each.has_key(environ) or each.login(home) for each in vendors):
                found.append(f"{name} is not set")
        elif (now := _mark(name, environ, home)) != then:
            if UNSET in (then, now):
                found.append(f"{name} is not set" if now == UNSET else f"{name} is newly set")
            elif SECRET in (then, now) or then[:8] == now[:8]:
                # Otherwise another home made the digest, and says nothing of the value here.
                found.append(f"{name} has another value")
    return f"This is not the environment that the run had: {', '.join(found)}." if found else ""


def way_out(run_id: str) -> str:
    return f"Set that right in a shell, and go on from there with `playbill resume {run_id}`."


def _commands(
    settings: Settings, programs: tuple[Program, ...], loaded: ProgramLoaded | None
) -> Iterator[str]:
    yield from (settings.until, settings.setup)
    for program in programs:
        steps = every_step((*program.requires, *program.health, *program.steps))
        written = [str(step.body) for step in steps if step.kind == "run"]
        written += [text for step in steps for text in (step.until, *step.env.values())]
        yield from written
        # A command may come in through an input, as the tests of `fix-tests` do.
        for name in set(re.findall(r"\binputs\.(\w+)", "\n".join(written))) & program.inputs.keys():
            given = loaded.inputs if loaded else {}
            yield str(given.get(name, program.inputs[name].default))


def models_ahead(folds: RunFolds) -> set[str]:
    bindings = models_of(folds.run.settings, folds.program.programs, folds.loaded)
    return {binding.model for binding in bindings if binding.model}


def models_of(
    settings: Settings, programs: Sequence[Program], loaded: ProgramLoaded | None
) -> list[Binding]:
    own = [*Forecast(programs, settings).models(loaded.inputs)] if loaded else []
    own += [settings.binding] if loaded is None or loaded.needs_model else []
    return own and own + [fallback_binding(name, settings.binding) for name in settings.fallbacks]


def _mark(name: str, environ: Mapping[str, str], home: Home) -> str:
    if (value := environ.get(name)) is None:
        return UNSET
    secrets = Secrets()
    secrets.learn({name: value})
    if is_secret_name(name) or secrets.found_in(value):
        return SECRET
    key = _digest_key(home)
    whose, what = (
        hmac.digest(key, os.fsencode(text), "sha256") for text in ("", f"{name}={value}")
    )
    return whose.hex()[:8] + what.hex()[:24]


def _digest_key(home: Home) -> bytes:
    path = home.data / "variables.key"
    try:
        if not path.exists():
            home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_suffix(f".{os.urandom(4).hex()}")
            draft.touch(0o600)
            draft.write_bytes(os.urandom(32))
            # Of two processes that get here at once, the first one's key stands.
            with suppress(FileExistsError):
                os.link(draft, path)
            draft.unlink()
        return path.read_bytes()
    except OSError as error:
        raise UsageError(cannot(f"use {path}", error)) from None
