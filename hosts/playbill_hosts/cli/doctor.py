"""`playbill doctor`: what this machine has of what runs need. It shows no secret."""

import json
import os
import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import click
from attrs import asdict, evolve

from playbill_actors.clouds.catalog import CLOUDS, added_vendors
from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_preferences
from playbill_actors.config.python_tools import ENTRY_POINTS, python_tools
from playbill_actors.credentials.addresses import origin
from playbill_actors.credentials.vault import Vault
from playbill_actors.credentials.vendors import VENDORS, Vendor
from playbill_actors.models import choose
from playbill_actors.policy.locating import SYSTEM, VARIABLE, policy_files
from playbill_actors.policy.reading import read_policy
from playbill_actors.policy.refusals import backend_refusal
from playbill_actors.processes.sandbox import check_sandbox
from playbill_actors.runs.options import ProgramInput
from playbill_actors.vendor_clis.registry import survey_clis
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, way_to_extra
from playbill_events.settings import Binding, Policy
from playbill_events.store.opening import open_store
from playbill_hosts.cli import login_mcp
from playbill_hosts.cli.context import home
from playbill_hosts.cli.doctor_settings import settings_in_force
from playbill_hosts.cli.login_cloud import library_state
from playbill_hosts.cli.saying import say_next
from playbill_hosts.notices.urls import check_urls, urls_of
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count

Status = Literal["ok", "absent", "problem"]
EXTRAS = {"mcp": "mcp", "fleet": "procrastinate", "notify": "apprise"}
_COLOURS = {"ok": "green", "absent": None, "problem": "red"}


@frozen
class Finding:
    """One row of the report."""

    topic: str
    status: Status
    detail: str
    source: str | None = None
    """For a setting, where it comes from."""


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print an array of findings.")
def command(as_json: bool) -> int:
    """Show the home, the store, and which keys, vendor CLIs and tools are usable.

    Then each setting that a run in this folder would have, and where it comes from.
    No model server is contacted. The exit code is 1 if something that is set up is broken.

    \b
    Example:
      playbill doctor
    """
    own = home()
    findings = [*_examine(own)]
    findings += _in_force(own, findings)
    findings = [evolve(each, detail=own.worded(each.detail)) for each in findings]
    if as_json:
        click.echo(json.dumps([asdict(each, filter=_is_given) for each in findings], indent=2))
    else:
        width = max(len(finding.topic) for finding in findings)
        for finding in findings:
            status = click.style(f"{finding.status:7}", fg=_COLOURS[finding.status])
            source = click.style(f"  ({finding.source})", dim=True) if finding.source else ""
            click.echo(f"{finding.topic:{width}}  {status}  {finding.detail}{source}")
    broken = [finding.topic for finding in findings if finding.status == "problem"]
    if broken:
        say_next(hint("doctor", does=f"looks again, once you have mended: {', '.join(broken)}"))
    elif any((each.topic, each.status) == ("model", "absent") for each in findings):
        say_next(hint("login", does="saves a key for a model"))
    else:
        say_next(hint("run", "-m", "TEXT", does="has an agent do a task here"))
    return 1 if broken else 0


def _is_given(field: object, value: object) -> bool:
    return value is not None


def _examine(home: Home) -> Iterator[Finding]:
    policies, verdicts = _policies()
    yield Finding("playbill", "ok", f"{version('playbill')} on Python {platform.python_version()}")
    yield Finding("home", "ok", str(home.data))
    yield _checked("settings", partial(_settings, home))
    yield from verdicts
    yield _checked("store", partial(_store, home))
    yield _checked("model", partial(_model, home, policies))
    for name, vendor in VENDORS.items():
        if name == vendor.account and vendor.prices:
            yield _checked(f"{name} key", partial(_key, vendor, home))
    with suppress(PlaybillError):  # The row of the settings says what is wrong with them.
        for name, vendor in added_vendors(home).items():
            yield _checked(name if name in CLOUDS else f"{name} key", partial(_added, vendor, home))
    for cli in survey_clis():
        detail = f"{cli.path}, signed in by {', '.join(cli.credentials)}"
        if not cli.usable:
            detail = f"{cli.path}. {cli.hint}" if cli.path else cli.hint
        yield Finding(f"cli/{cli.name}", "ok" if cli.usable else "absent", detail)
    git = shutil.which("git")
    yield Finding("git", "ok" if git else "absent", git or "Install git to work in repositories.")
    lacking: Status = "problem" if any(policy.sandbox for policy in policies) else "absent"
    yield _checked("sandbox", lambda: ("ok", check_sandbox(policies)), lacking)
    yield _checked("notices", partial(_notices, home))
    for extra, module in EXTRAS.items():
        if find_spec(module):
            yield Finding(extra, "ok", "installed")
        else:
            yield Finding(extra, "absent", way_to_extra(extra))
    yield from (Finding(*row) for row in login_mcp.examine(home))
    yield _checked("python tools", _python_tools)


def _policies() -> tuple[list[Policy], list[Finding]]:
    policies, findings = [], []
    for path in policy_files(os.environ):
        try:
            policies.append(read_policy(path))
            findings.append(
                Finding("policy", "ok", str(path), None if path == SYSTEM else VARIABLE)
            )
        except PlaybillError as error:
            findings.append(Finding("policy", "problem", str(error)))
    absent = Finding("policy", "absent", f"{SYSTEM} and {VARIABLE} are optional.")
    return policies, findings or [absent]


def _in_force(home: Home, known: list[Finding]) -> list[Finding]:
    try:
        found = settings_in_force(Path.cwd(), home, os.environ)
    except (PlaybillError, OSError) as error:
        is_news = all(each.detail != str(error) for each in known)
        return [Finding("settings here", "problem", str(error))] * is_news
    return [Finding(f"setting/{each.key}", "ok", each.value, each.place) for each in found]


def _checked(
    topic: str, look: Callable[[], tuple[Status, str]], bad: Status = "problem"
) -> Finding:
    try:
        return Finding(topic, *look())
    except PlaybillError as error:
        return Finding(topic, bad, str(error))


def _python_tools() -> tuple[Status, str]:
    if tools := python_tools().values():
        return "ok", ", ".join(f"{tool.name} ({tool.package})" for tool in tools)
    return "absent", f"No installed package has the entry point {ENTRY_POINTS}."


def _settings(home: Home) -> tuple[Status, str]:
    read_preferences(path := home.config / "settings.toml")
    added_vendors(home)
    return ("ok", str(path)) if os.path.exists(path) else ("absent", f"{path} is optional.")


def _store(home: Home) -> tuple[Status, str]:
    with open_store(home.store) as store:
        runs = len(store.runs())
    place = "PostgreSQL" if "://" in home.store else home.store
    return "ok", f"{place}, {count(runs, 'run')}"


def _notices(home: Home) -> tuple[Status, str]:
    if not (urls := urls_of(ProgramInput(home=home))):
        return "absent", "Set `notify` in the settings, or give --notify URL."
    check_urls(urls, home, os.environ, afresh=True)
    return "ok", f"{count(len(urls), 'URL')} that Apprise can read"


def _model(home: Home, policies: list[Policy]) -> tuple[Status, str]:
    preferences = read_preferences(home.config / "settings.toml")
    binding, reason = preferences.binding, "it is in the settings"
    if not binding.model or os.environ.get("PLAYBILL_MODEL", "").strip():
        try:
            found, reason = choose.default_binding(os.environ, home)
        except PlaybillError as error:
            return "absent", str(error)
        binding = Binding(found.model, binding.base_url)
    checked = choose.check_binding(binding, home)
    if refusal := backend_refusal(policies, checked.model):
        return "problem", refusal
    choose.check_key(checked, os.environ, home)
    return "ok", f"{binding.model}: {reason}"


def _added(vendor: Vendor, home: Home) -> tuple[Status, str]:
    keyless = not (vendor.has_key(os.environ) or vendor.login(home))
    if keyless and vendor.account in CLOUDS:
        return library_state(vendor)
    if keyless and not vendor.key_variables:
        return "ok", f"None is named, for {origin(vendor.url)}"
    return _key(vendor, home)


def _key(vendor: Vendor, home: Home) -> tuple[Status, str]:
    base = vendor.base_url(None, os.environ, home)
    url = origin(base) if base else CLOUDS[vendor.account].title
    if vendor.has_key(os.environ):
        return "ok", f"{vendor.key_variable(os.environ)}, for {url}"
    if (login := vendor.login(home)) is None:
        return "absent", f"Set {vendor.key_variables[0]}, or run `playbill login {vendor.account}`."
    vault = Vault(home)
    if vault.secret(vendor.account) is None:
        return "problem", f"The keyring has lost it. Run `playbill login {vendor.account}`."
    kind = f"signed in at {login.issuer}" if login.issuer else "saved"
    place = "the keyring" if login.secret is None else vault.path
    return "ok", f"{kind}, in {place}, for {origin(login.base_url)}"
