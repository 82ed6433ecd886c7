"""The parts of an editor's calls that Playbill reads. Whatever else they hold is ignored."""

from typing import TypeVar

from attrs import Factory

from playbill_actors.config.typed import Misfit, Reader
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_hosts.acp.rpc import INVALID_PARAMS, RpcError

T = TypeVar("T")
_READER = Reader(camel_case=True)


def read(cls: type[T], data: Json, name: str = "params") -> T:
    """Raises RpcError. A call may leave its parameters out."""
    try:
        return _READER.read(cls, data if isinstance(data, dict) else {}, name)
    except Misfit as misfit:
        raise RpcError(INVALID_PARAMS, str(misfit)) from None


@frozen
class _Abilities:
    elicitation: dict[str, Json] = Factory(dict)


@frozen
class Greeting:
    """Of `initialize`."""

    protocol_version: int
    client_capabilities: _Abilities = _Abilities()


@frozen
class SessionName:
    """Of every call about one session."""

    session_id: str


@frozen
class ModeChoice:
    """Of `session/set_mode`."""

    mode_id: str


@frozen
class _Variable:
    name: str
    value: str


@frozen
class _McpServer:
    name: str
    command: str
    args: list[Json] = Factory(list)
    env: tuple[_Variable, ...] = ()


@frozen
class SessionSetup:
    """Of `session/new`, `session/load` and `session/resume`."""

    cwd: str
    mcp_servers: tuple[_McpServer, ...] = ()


@frozen
class ListFilter:
    """Of `session/list`."""

    cwd: str = ""
    cursor: str = ""


@frozen
class _Resource:
    uri: str
    text: Json = None
    blob: Json = None
    mime_type: str = ""


@frozen
class ContentBlock:
    """A piece of a prompt. Its `type` says which of the other fields it must have."""

    type: str
    text: str | None = None
    uri: str | None = None
    data: str | None = None
    mime_type: str | None = None
    resource: _Resource | None = None


@frozen
class PromptBlocks:
    """Of `session/prompt`."""

    prompt: tuple[ContentBlock, ...]
