"""Which MCP servers a run has."""

import os
import re
import shlex
from collections.abc import Mapping
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

from attrs import field

from playbill_actors.config.home import Home
from playbill_actors.config.reading import parse_json, read_text
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, way_to_extra

TIMEOUT = 120.0
LOGIN_PREFIX = "mcp "

_PASSWORD = re.compile(r"https?://[^/?#]*@")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
NO_SDK = f"MCP servers need the mcp extra. {way_to_extra('mcp')}"


@frozen
class ServerConfig:
    """How to start or reach one MCP server."""

    name: str
    transport: str
    command: str = ""
    args: tuple[str, ...] = field(default=(), repr=False)
    env: dict[str, str] = field(factory=dict, repr=False)
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(factory=dict, repr=False)
    timeout: float = TIMEOUT

    @property
    def signs_in(self) -> bool:
        """Whether it is remote, and its entry gives no authorization of its own."""
        has_own = "authorization" in map(str.lower, self.headers) or _PASSWORD.match(self.url)
        return bool(self.url and not has_own)


def login_name(url: str) -> str:
    """A sign-in's name in the vault. It is for this exact URL, which may itself hold a secret."""
    return LOGIN_PREFIX + sha256(url.encode(errors="replace")).hexdigest()[:32]


def login_command(server: str) -> str:
    return f"playbill login --mcp {shlex.quote(server)}"


def read_servers(
    workspace: Path, home: Home, environ: Mapping[str, str], *, trusted: bool
) -> dict[str, ServerConfig]:
    """The user's servers, and a trusted workspace's. Raises UsageError with file and cause."""
    servers: dict[str, ServerConfig] = {}
    for path in [home.config / "mcp.json", *([workspace / ".mcp.json"] if trusted else [])]:
        if os.path.isfile(path) and (text := read_text(path)).strip():
            data = parse_json(text, path)
            if not isinstance(data, dict) or (data and "mcpServers" not in data):
                raise UsageError(f'{path} must be an object with the key "mcpServers".')
            servers |= parse_servers(data.get("mcpServers", {}), str(path), environ)
    return servers


def parse_servers(data: Json, source: str, environ: Mapping[str, str]) -> dict[str, ServerConfig]:
    if not isinstance(data, dict):
        raise UsageError(f'{source}: "mcpServers" must map names to servers.')
    servers = {
        name: _server(name, entry, f'{source}, server "{name}"', environ)
        for name, entry in data.items()
        if not (isinstance(entry, dict) and entry.get("disabled") is True)
    }
    if servers and find_spec("mcp") is None:
        raise UsageError(f"{source}: {NO_SDK}")
    return servers


def _server(name: str, entry: Json, where: str, environ: Mapping[str, str]) -> ServerConfig:
    if not isinstance(entry, dict):
        raise UsageError(f'{where} must be an object with a "command" or a "url".')

    def substitute(match: re.Match[str]) -> str:
        if (value := environ.get(match[1]) or match[2]) is None and match[1] not in environ:
            raise UsageError(f"{where}: {match[1]} is not set. Set it, or write ${{{match[1]}:-}}.")
        return value or ""

    def text(key: str, value: Json) -> str:
        if type(value) not in (str, int, float) or "\0" in str(value):
            raise UsageError(f'{where}: "{key}" must hold text.')
        return _VARIABLE.sub(substitute, str(value))

    def table(key: str) -> dict[str, str]:
        if not isinstance(values := entry.get(key) or {}, dict):
            raise UsageError(f'{where}: "{key}" must map names to text.')
        return {name: text(key, value) for name, value in values.items()}

    timeout = entry.get("timeout", TIMEOUT)
    if type(timeout) not in (int, float) or not 0 < timeout < 1e9:
        raise UsageError(f'{where}: "timeout" must be a number of seconds.')
    transport = entry.get("type") or ("http" if "url" in entry else "stdio")
    if transport in ("http", "streamable-http", "sse"):
        if not (url := text("url", entry.get("url", ""))).startswith(("http://", "https://")):
            raise UsageError(f'{where}: "url" must start with http:// or https://.')
        return ServerConfig(name, transport, url=url, headers=table("headers"), timeout=timeout)
    if transport != "stdio":
        raise UsageError(f'{where}: "type" must be stdio, http or sse.')
    if not (command := text("command", entry.get("command", "")).strip()):
        raise UsageError(f'{where} needs a "command" or a "url".')
    if not isinstance(args := entry.get("args") or [], list):
        raise UsageError(f'{where}: "args" must be a list.')
    arguments = tuple(text("args", argument) for argument in args)
    return ServerConfig(name, transport, command, arguments, table("env"), timeout=timeout)


def find_servers(context: RunContext) -> dict[str, ServerConfig]:
    servers: dict[str, ServerConfig] = {}
    trusted = context.run.settings.trusted
    try:
        servers |= parse_servers(dict(context.mcp_servers), "mcp_servers", context.environ)
        own = read_servers(context.workspace, context.home, context.environ, trusted=trusted)
        servers = own | servers
    except UsageError as error:
        context.warn_once(f"Some MCP servers were not started. {error}")
    return servers
