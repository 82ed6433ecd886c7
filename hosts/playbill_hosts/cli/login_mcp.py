"""Sign-ins to MCP servers: `playbill login --mcp`, and what `playbill doctor` says of them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_project
from playbill_actors.credentials.addresses import origin
from playbill_actors.credentials.oauth import check_secure
from playbill_actors.credentials.vault import Vault
from playbill_actors.tools.mcp_config import (
    LOGIN_PREFIX,
    NO_SDK,
    ServerConfig,
    login_command,
    login_name,
    read_servers,
)
from playbill_events.errors import UsageError, quoted
from playbill_projections.text import suggestion

if TYPE_CHECKING:
    from mcp.client.oauth import StoredTokens


def log_in(
    home: Home,
    named: str,
    *,
    issuer: str | None,
    client_id: str | None,
    client_secret: str | None,
    scope: str,
    port: int,
    browser: bool,
) -> None:
    server, vault = _find(home, named), Vault(home)
    if not server.signs_in:
        raise UsageError(
            f"The MCP server {server.name} has an Authorization header or a password in its URL, "
            "which runs send in place of a sign-in. Remove that first."
        )
    if not all(each.isascii() and each.isprintable() and each not in '"\\' for each in scope):
        raise UsageError("--scope takes words of plain ASCII, with spaces between them.")
    if issuer:
        # As it was typed: issuers are compared letter by letter.
        check_secure(issuer, "--issuer")
    # A damaged vault or a locked keyring is met now, and not after the person has signed in.
    vault.secret(login_name(server.url))
    from playbill_actors.tools.mcp_sign_in import McpSession
    from playbill_hosts.api.sign_in import sign_in_at_terminal

    session = McpSession(vault, server, scope.split(), client_id or "", issuer)
    place = sign_in_at_terminal(session, port, client_secret, browser=browser)
    click.echo(f"Saved in {place}. It is sent only to that server, at {origin(server.url)}.")


def log_out(home: Home, named: str) -> None:
    server, vault = _find(home, named), Vault(home)
    if login_name(server.url) in vault.logins():
        forget(vault, login_name(server.url))
    else:
        click.echo("There is no sign-in to forget.")


def forget(vault: Vault, name: str) -> None:
    """Forget a saved sign-in, whose server may be in no file any more."""
    where, revoked = vault.logins()[name].base_url, False
    if find_spec("mcp") and (stored := _stored(vault, name)):
        from playbill_actors.tools.mcp_sign_in import McpSession

        server = ServerConfig(where, "http", url=stored.context.server_url)
        revoked = McpSession(vault, server).sign_out()
    with vault.locked():
        vault.forget(name)
    end = "and revoked it" if revoked else "but could not revoke it there"
    click.echo(f"Forgot the sign-in for the MCP server at {where}, {end}.")


def examine(home: Home) -> Iterator[tuple[str, Literal["ok", "absent", "problem"], str]]:
    """A topic, a status and a detail for each remote server and saved sign-in. Asks no server."""
    vault, servers = Vault(home), dict[str, ServerConfig]()
    saved = {}
    # The rows of the keys name a damaged vault.
    with suppress(UsageError):
        saved = {name: v for name, v in vault.logins().items() if name.startswith(LOGIN_PREFIX)}
    try:
        servers = _servers(home)
    except UsageError as error:
        yield "mcp servers", "problem", str(error)
    remote = [(login_name(each.url), each.name) for each in servers.values() if each.signs_in]
    for name, server in remote + [(name, "") for name in saved if name not in dict(remote)]:
        topic = f"mcp/{server}" if server else "mcp sign-in"
        command = login_command(server or "URL")
        if (login := saved.get(name)) is None:
            yield topic, "absent", f"Not signed in. If it needs that, run `{command}`."
        elif find_spec("mcp") is None:
            yield topic, "absent", NO_SDK
        elif not ((stored := _stored(vault, name)) and stored.tokens):
            yield topic, "problem", f"For {login.base_url}, it cannot be read. Run `{command}`."
        elif stored.status.state != "authorized":
            yield topic, "problem", f"For {login.base_url}, it has expired. Run `{command}`."
        else:
            place = "the keyring" if login.secret is None else vault.path
            yield topic, "ok", f"signed in, in {place}, for {login.base_url}"


def _stored(vault: Vault, name: str) -> "StoredTokens | None":
    from playbill_actors.tools.mcp_vault import parsed

    with suppress(UsageError):
        return parsed(vault.secret(name))
    return None


def _servers(home: Home) -> dict[str, ServerConfig]:
    """Those of a run in the current folder."""
    here = Path.cwd()
    return read_servers(here, home, os.environ, trusted=read_project(home, here).trusted)


def _find(home: Home, named: str) -> ServerConfig:
    if find_spec("mcp") is None:
        raise UsageError(NO_SDK)
    if "://" in named:
        return ServerConfig(f"at {origin(check_secure(named, '--mcp'))}", "http", url=named)
    servers = _servers(home)
    if (server := servers.get(named)) is None:
        hint = suggestion(named, list(servers))
        if Path(".mcp.json").exists() and not read_project(home, Path.cwd()).trusted:
            hint = f"This folder's .mcp.json counts only after `playbill trust`. {hint}"
        lacking = (
            f"There is no MCP server {quoted(named)} in {home.config / 'mcp.json'} or this folder."
        )
        raise UsageError(f"{lacking} Give a server's name or its URL. {hint}".strip())
    if not server.url:
        raise UsageError(
            f"The MCP server {named} is a local command, so it has no sign-in. "
            'Give it its keys in "env".'
        )
    return server
