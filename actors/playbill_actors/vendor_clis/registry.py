"""The adapters by name, and which of their CLIs this machine has."""

import os
import shutil
from pkgutil import resolve_name

from attrs import frozen

from playbill_actors.vendor_clis.adapter import Adapter, Environment
from playbill_actors.vendor_clis.catalog import CLIS
from playbill_actors.vendor_clis.command import RequestError


def adapters() -> list[Adapter]:
    return [resolve_name(cli.adapter)() for cli in CLIS.values()]


def adapter_named(name: str) -> Adapter:
    """By id or alias, in any letter case. Raises `RequestError`."""
    for adapter in adapters():
        if name.strip().lower() in (adapter.id, *adapter.aliases):
            return adapter
    known = ", ".join(CLIS)
    raise RequestError(
        "unknown-provider", f"Unknown CLI {name!r}. Use one of: {known}.", "provider"
    )


@frozen
class CliStatus:
    """`credentials` names the variables and files that are present; none was read."""

    name: str
    title: str
    path: str | None
    credentials: tuple[str, ...]
    #: What to do about whatever is missing; empty if nothing is.
    hint: str

    @property
    def usable(self) -> bool:
        """False is not proof: a sign-in that lives in the system's keychain cannot be seen."""
        return self.path is not None and bool(self.credentials)


def survey_clis(env: Environment = os.environ) -> list[CliStatus]:
    """Every known CLI, those that look usable first. Starts no process."""
    found = []
    for adapter in adapters():
        path = shutil.which(adapter.binary, path=env.get("PATH", os.defpath))
        credentials = tuple(adapter.credentials(env))
        sign_in = "" if credentials else f"No sign-in found. Sign in with: {adapter.sign_in}"
        hint = sign_in if path else adapter.install_hint
        found.append(CliStatus(adapter.id, adapter.title, path, credentials, hint))
    return sorted(found, key=lambda status: (not status.usable, status.path is None))


def default_cli(env: Environment = os.environ) -> str | None:
    """The name of the installed CLI that is most likely to work."""
    return next((status.name for status in survey_clis(env) if status.path), None)
