"""From a binding to its back end. Importing this loads neither trio nor an HTTP client."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from attrs import evolve

from playbill_actors.clouds.catalog import CLOUDS, added_vendors, every_vendor, vendor_of
from playbill_actors.clouds.guarding import learn_vendor
from playbill_actors.clouds.headers import headers_of
from playbill_actors.config.home import Home
from playbill_actors.credentials.addresses import check_url, origin
from playbill_actors.credentials.vendors import VENDORS, is_added
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Binding
from playbill_projections.text import suggestion

if TYPE_CHECKING:
    from playbill_actors.models.connection import Connection
    from playbill_actors.models.protocol import Backend
    from playbill_actors.runtime.context import RunContext

Connections: TypeAlias = "dict[str, Connection]"
"""What the agents of a run share: a pool for each server, by its origin."""


def split_model(binding: Binding, home: Home | None = None) -> tuple[str, str]:
    """The back end and the name after it. Raises UsageError."""
    model = (binding.model or "").strip()
    backend, _, name = model.partition("/")
    if not backend or (is_added(model) and vendor_of(model, home) is None):
        known = [*every_vendor(home), "cli", "script"]
        raise UsageError(
            f"There is no back end {quoted(backend)}, which the model {quoted(model)} names. "
            f"A model is BACKEND/NAME, such as openai/gpt-5.5. {suggestion(backend, known)}"
        )
    if not name.strip() or "\0" in name:
        wanted = "FILE" if backend == "script" else "NAME"
        raise UsageError(f"The model {quoted(model)} is incomplete. Write {backend}/{wanted}.")
    return backend, name


def check_binding(binding: Binding, home: Home | None = None) -> Binding:
    """The binding as it should be logged. Raises UsageError if it could never work."""
    if binding.context_window is not None and binding.context_window < 1:
        raise UsageError("The context window must be a positive number of tokens.")
    if binding.base_url:
        binding = evolve(binding, base_url=check_url(binding.base_url, "The base URL"))
    if binding.model is None:
        return binding
    backend, name = split_model(binding, home)
    if backend == "script":
        from playbill_actors.models.script import read_script

        path = Path(os.path.realpath(os.path.expanduser(name)))
        read_script(path)
        name = str(path)
    elif backend == "cli":
        from playbill_actors.vendor_clis.command import RequestError
        from playbill_actors.vendor_clis.registry import adapter_named

        try:
            adapter = adapter_named(name.partition("/")[0])
        except RequestError as error:
            raise UsageError(str(error)) from None
        if (chosen := name.partition("/")[2]) and (fault := adapter.model_fault(chosen)):
            raise UsageError(fault)
    return evolve(binding, model=f"{backend}/{name}")


def default_binding(environ: Mapping[str, str], home: Home | None = None) -> tuple[Binding, str]:
    """A model for someone who named none, and why that one. Raises UsageError."""
    if model := environ.get("PLAYBILL_MODEL", "").strip():
        return Binding(model), "PLAYBILL_MODEL is set"
    for name, vendor in VENDORS.items():
        if vendor.default_model and vendor.has_key(environ):
            model = _usual_model(name, vendor.base_url(None, environ, None))
            return Binding(model), f"{vendor.key_variable(environ)} is set"
    for name, vendor in VENDORS.items():
        if (login := vendor.login(home)) and (login.model or vendor.default_model):
            model = login.model or _usual_model(name, login.base_url)
            return Binding(model), f"you are signed in to {origin(login.base_url)}"
    for vendor in added_vendors(home).values():
        # Only a sign-in that was saved with --model, which is a choice and no mere key.
        if (login := vendor.login(home)) and login.model:
            return Binding(login.model), f"you are signed in to {origin(login.base_url)}"

    from playbill_actors.vendor_clis.catalog import CLIS
    from playbill_actors.vendor_clis.registry import default_cli

    if cli := default_cli(environ):
        return Binding(f"cli/{cli}"), f"no key is set, and {cli} is installed"
    *keys, last = (vendor.key_variables[0] for vendor in VENDORS.values() if vendor.default_model)
    raise UsageError(
        f"No model is set up. Set {', '.join(keys)} or {last}, run "
        f"`playbill login`, install a vendor CLI ({', '.join(CLIS)}), or give "
        "--model ollama/NAME for a local one. `playbill demo` needs none."
    )


def _usual_model(backend: str, url: str) -> str:
    """Servers that stand in for OpenAI's all speak Chat Completions, and few speak Responses."""
    vendor = VENDORS[backend]
    return f"{backend if vendor.needs_key(url) else vendor.account}/{vendor.default_model}"


def check_key(binding: Binding, environ: Mapping[str, str], home: Home | None = None) -> None:
    """Raises UsageError if calling this model is sure to fail for want of a key, or of its CLI."""
    backend, name = split_model(binding, home)
    if backend == "cli":
        from playbill_actors.vendor_clis.registry import adapter_named, survey_clis

        wanted = adapter_named(name.partition("/")[0])
        for status in survey_clis(environ):
            if status.name == wanted.id and status.path is None:
                raise UsageError(f"{wanted.binary} is not on PATH. {status.hint}")
    if (vendor := vendor_of(backend, home)) is None:
        return
    headers_of(vendor, environ)
    if backend in CLOUDS:
        from playbill_actors.clouds.readiness import check_cloud

        check_cloud(vendor, name, binding.base_url, environ, home)
        return
    url = vendor.base_url(binding.base_url, environ, home)
    if vendor.needs_key(url) and not vendor.has_key(environ):
        login = vendor.login(home)
        if login is None or origin(login.base_url) != origin(url):
            raise UsageError(vendor.no_key(binding.model))


def is_priced(binding: Binding, home: Home | None = None) -> bool:
    """Whether replies will carry a cost, so that a budget in money can hold."""
    backend, name = split_model(binding, home)
    if (vendor := vendor_of(backend, home)) is None:
        return True
    from playbill_actors.models.prices import listing_of

    url = vendor.base_url(binding.base_url, os.environ, home)
    return bool(listing_of(vendor, name, url, home).tiers)


def open_backend(
    binding: Binding, context: "RunContext", connections: Connections, *, bare_key: bool = True
) -> "Backend":
    """A back end for one agent. Nothing is contacted until its first call.

    Without `bare_key`, it is never given a provider's key that names no vendor.
    """
    backend, name = split_model(binding, context.home)
    if backend == "script":
        from playbill_actors.models.script import ScriptBackend

        return ScriptBackend(Path(name), binding.context_window)
    if backend == "cli":
        from playbill_actors.models.cli import CliBackend

        return CliBackend(binding)
    vendor = vendor_of(backend, context.home)
    assert vendor
    if is_added(backend):
        # Its table may be newer than the run.
        learn_vendor(context.secrets, context.environ, vendor)
    if backend in CLOUDS:
        from playbill_actors.clouds.routes import for_model
        from playbill_actors.models.cloud import CloudBackend

        vendor = for_model(vendor, name, context.environ)
        return CloudBackend(vendor, name, binding, context, connections, bare_key)
    from playbill_actors.models.http import HttpBackend

    return HttpBackend(vendor, name, binding, context, connections, bare_key)
