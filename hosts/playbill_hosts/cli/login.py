"""`playbill login`: save a key or sign in to a gateway, or forget either."""

import os
import sys
from io import BufferedReader

import click
from attrs import evolve

from playbill_actors.clouds.catalog import CLOUDS, every_vendor, vendor_of
from playbill_actors.config.reading import decode_text
from playbill_actors.credentials.addresses import check_url, origin
from playbill_actors.credentials.oauth import OAuthSession, check_secure
from playbill_actors.credentials.vault import Login, Vault
from playbill_actors.credentials.vendors import Vendor
from playbill_actors.models.choose import check_binding
from playbill_actors.tools.mcp_config import LOGIN_PREFIX
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Binding
from playbill_hosts.cli import login_mcp
from playbill_hosts.cli.context import home
from playbill_hosts.cli.login_cloud import check_sign_in, key_address
from playbill_hosts.cli.saying import say_next, warn
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import suggestion

MAX_KEY = 16 * 1024
_DOCTOR = hint("doctor", does="shows the model and the keys that a run would use")


@click.command("login")
@click.argument("backend", required=False)
@click.option("--mcp", "server", metavar="SERVER", help="Sign in to this MCP server: name or URL.")
@click.option("--base-url", metavar="URL", help="The only server that gets this key or token.")
@click.option("--model", metavar="BACKEND/NAME", help="The model to use when none is named.")
@click.option("--issuer", metavar="URL", help="Sign in by OAuth at this issuer.")
@click.option("--client-id", metavar="ID", help="The client that the issuer knows you by.")
@click.option(
    "--client-secret", envvar="PLAYBILL_CLIENT_SECRET", show_envvar=True, help="If it has one."
)
@click.option("--scope", default="", help="For a gateway, the default is: openid offline_access.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="For the callback.")
@click.option("--no-browser", is_flag=True, help="Only print the address to open.")
@click.option("--key", "ask_key", is_flag=True, help="Save a key in place of an OAuth sign-in.")
@click.option("--logout", is_flag=True, help="Forget this sign-in, or with no back end all.")
def command(
    backend: str | None,
    server: str | None,
    base_url: str | None,
    model: str | None,
    issuer: str | None,
    client_id: str | None,
    client_secret: str | None,
    scope: str,
    port: int,
    no_browser: bool,
    ask_key: bool,
    logout: bool,
) -> None:
    """Save an API key, or sign in by OAuth to a model gateway or an MCP server.

    A key is asked for, or read from stdin. A second OAuth sign-in needs no options.
    For bedrock, vertex and azure it checks the cloud's own sign-in, unless you give a key.

    \b
    Examples:
      playbill login anthropic
      playbill login openai --issuer https://id.example.com \\
          --client-id playbill --base-url https://gateway.example.com/v1
      playbill login --mcp tracker
      playbill login --logout
    """
    if server is not None:
        if backend or base_url or model or ask_key:
            raise UsageError(
                "--mcp does not go with a back end, --base-url, --model or --key. Leave those out."
            )
        if logout:
            login_mcp.log_out(home(), server)
            return say_next(_DOCTOR)
        login_mcp.log_in(
            home(),
            server,
            issuer=issuer,
            client_id=client_id,
            client_secret=client_secret,
            scope=scope,
            port=port,
            browser=not no_browser,
        )
        return say_next(_DOCTOR)
    vault = Vault(home())
    if logout:
        _log_out(vault, backend)
        return say_next(_DOCTOR)
    accounts = _accounts()
    saved = {name: login for name, login in vault.logins().items() if name in accounts}
    name = _known(backend or _implied(saved, model, issuer))
    vendor, old = accounts[name], saved.get(name, Login())
    if issuer or ask_key or not old.issuer:
        old = Login()
    login = Login(
        check_url(base_url, "--base-url") if base_url else old.base_url,
        check_binding(Binding(model), home()).model or "" if model else old.model,
        check_secure(issuer, "--issuer") if issuer else old.issuer,
        client_id or old.client_id,
        scope or old.scope,
    )
    if login.issuer or login.client_id:
        if not (login.issuer and login.client_id and login.base_url):
            raise UsageError("An OAuth sign-in needs --issuer, --client-id and --base-url.")
        from playbill_hosts.api.sign_in import sign_in_at_terminal

        check_secure(login.base_url, "--base-url")
        session = OAuthSession(vault, name, login)
        place = sign_in_at_terminal(session, port, client_secret, browser=not no_browser)
    elif name in CLOUDS and not (ask_key or model or base_url or _has_input()):
        click.echo(check_sign_in(vendor))
        return _conclude(vendor)
    else:
        address = vendor.base_url(login.base_url, os.environ, None) or key_address(vendor)
        login = evolve(login, base_url=address)
        key = _read_key(name)
        with vault.locked():
            place = vault.save(name, login, key)
    click.echo(f"Saved in {place}. It is sent only to {origin(login.base_url)}.")
    return _conclude(vendor)


def _accounts() -> dict[str, Vendor]:
    return {vendor.account: vendor for vendor in every_vendor(home()).values()}


def _known(name: str) -> str:
    if name not in (accounts := _accounts()):
        raise UsageError(f"There is no back end {quoted(name)}. {suggestion(name, list(accounts))}")
    return name


def _has_input() -> bool:
    if sys.stdin.isatty():
        return False
    stream = sys.stdin.buffer
    return isinstance(stream, BufferedReader) and bool(stream.peek(1))


def _implied(saved: dict[str, Login], model: str | None, issuer: str | None) -> str:
    if vendor := vendor_of(model, home()):
        return vendor.account
    if issuer:
        return "openai"
    if len(signed := [name for name, login in saved.items() if login.issuer]) == 1:
        return signed[0]
    if not sys.stdin.isatty():
        raise UsageError(f"Name a back end. Choose from: {', '.join(_accounts())}.")
    return str(click.prompt("Back end", type=click.Choice(list(_accounts())), err=True))


def _read_key(name: str) -> str:
    if sys.stdin.isatty():
        key = str(click.prompt(f"API key for {name} (hidden)", hide_input=True, err=True))
    else:
        key = decode_text(sys.stdin.buffer.read(MAX_KEY + 2), "The key")
    key = key.strip()
    if not 0 < len(key) <= MAX_KEY or not (key.isascii() and key.isprintable()) or " " in key:
        raise UsageError("That is no key, and nothing was saved. Give the key alone, on one line.")
    return key


def _conclude(vendor: Vendor) -> None:
    if vendor.has_key(os.environ):
        variable = vendor.key_variable(os.environ)
        warn(f"{variable} is set, and comes first. Unset it to use this sign-in.")
    say_next(_DOCTOR)


def _log_out(vault: Vault, backend: str | None) -> None:
    chosen = {name: login for name, login in vault.logins().items() if backend in (None, name)}
    if backend and not chosen:
        _known(backend)
    for name, login in chosen.items():
        if name.startswith(LOGIN_PREFIX):
            login_mcp.forget(vault, name)
            continue
        if login.issuer:
            OAuthSession(vault, name, login).sign_out()
        else:
            with vault.locked():
                vault.forget(name)
        click.echo(f"Forgot the sign-in for {name}.")
    if not chosen:
        click.echo("There is no sign-in to forget.")
