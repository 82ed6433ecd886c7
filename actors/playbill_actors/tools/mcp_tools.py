"""The tools of MCP servers, as tools of ours."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from hashlib import sha256
from typing import TYPE_CHECKING

import trio

from playbill_actors.tools.mcp_config import ServerConfig
from playbill_actors.tools.mcp_servers import McpConnection
from playbill_actors.tools.outside import can_show, inspect_use, outcome_of
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_events.base import Json
from playbill_events.messages import Image, ToolCall, ToolSpec
from playbill_events.tools import ToolInspected
from playbill_projections.text import head_and_tail

if TYPE_CHECKING:
    from mcp import types

MAX_NOTES = 8000
"""Characters of one server's instructions."""


class McpTool(Tool):
    """Never repeated after a crash: that a tool only reads is the server's word, and no more."""

    def __init__(self, connection: McpConnection, listed: "types.Tool", name: str) -> None:
        self._connection, self._listed = connection, listed
        schema = {"type": "object", "properties": {}} | listed.input_schema
        self.spec = ToolSpec(name, (listed.description or listed.name)[:4000], schema)

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        return inspect_use(call)

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        try:
            result = await self._connection.call(self._listed.name, call.arguments)
        except ConnectionError as error:
            raise ToolError(str(error)) from None
        texts, images = [], []
        for part in result.content:
            if part.type == "text":
                texts.append(part.text)
            elif part.type == "resource":
                texts.append(getattr(part.resource, "text", f"[binary: {part.resource.uri}]"))
            elif part.type == "resource_link":
                texts.append(f"[{part.name}: {part.uri}]")
            elif can_show(image := Image(part.mime_type, part.data)):
                images.append(image)
            else:
                texts.append(f"[{part.mime_type} content, which cannot be shown]")
        if (data := result.structured_content) is not None and not _repeats(texts, data):
            texts.append(json.dumps(data, ensure_ascii=False))
        return outcome_of(context, "\n".join(texts), images, "error" if result.is_error else "ok")


def _repeats(texts: list[str], data: Json) -> bool:
    """Whether the text holds the data already, as the specification advises servers to send it."""
    values: list[Json] = []
    for text in texts:
        values.append(text)
        with suppress(ValueError, RecursionError):
            values[-1] = json.loads(text)
    # The SDKs wrap a result that is no object, and give each item of a list a text of its own.
    wrapped = [{"result": each} for each in (*values, *texts, values, texts)]
    return bool(texts) and data in (*values, *wrapped)


def tool_names(tools: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A name of its own for each server and tool, in whatever order they are listed.

    Of those that would share a name, one that is spelled so already keeps it.
    """
    names = {key: tool_name(*key) for key in tools}
    shared = Counter(names.values())
    spelled = Counter("mcp__{}__{}".format(*key) for key in tools)
    for key, name in names.items():
        if shared[name] > 1 and (name != "mcp__{}__{}".format(*key) or spelled[name] > 1):
            names[key] = f"{name[:55]}_{sha256(ascii(key).encode()).hexdigest()[:8]}"
    return names


def tool_name(server: str, tool: str) -> str:
    """Within what every vendor accepts: 64 letters, digits, hyphens and underscores."""
    whole = f"mcp__{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    return name if len(name) <= 64 else f"{name[:55]}_{sha256(whole.encode()).hexdigest()[:8]}"


async def mcp_tools(context: ToolContext, servers: dict[str, ServerConfig]) -> list[Tool]:
    """Start the servers side by side. One that fails costs a warning and its tools."""
    run_context = context.run_context
    known = context.services.connections
    if run_context.run.settings.policies:
        servers = {name: each for name, each in servers.items() if _may_start(each, context)}
    for name, config in servers.items():
        if name not in known:
            known[name] = McpConnection(run_context, config)
        if context.sandboxed and config.transport == "stdio":
            run_context.warn_once(f"The MCP server {name} runs outside the sandbox.")

    async def start(connection: McpConnection) -> None:
        if not (connection.tools or connection.fault) and await connection.open() is None:
            name = connection.config.name
            run_context.warn_once(f"The MCP server {name} did not start: {connection.fault}")

    async with trio.open_nursery() as nursery:
        for name in servers:
            nursery.start_soon(start, known[name])
    listed = {(name, tool.name): tool for name in servers for tool in known[name].tools}
    names = tool_names(list(listed))
    for key, name in names.items():
        if name != (usual := tool_name(*key)):
            run_context.warn_once(
                f"Another MCP tool has the name {usual}, so {key[1]} of the server {key[0]} is "
                f"offered as {name}. Rules must use that name."
            )
    return [McpTool(known[key[0]], tool, names[key]) for key, tool in listed.items()]


def _may_start(config: ServerConfig, context: ToolContext) -> bool:
    from playbill_actors.policy.commands import server_refusal

    run_context, command = context.run_context, [config.command, *config.args]
    policies, home = run_context.run.settings.policies, run_context.environ.get("HOME", "")
    is_local = config.transport == "stdio"
    if refusal := is_local and server_refusal(policies, command, run_context.workspace, home):
        run_context.warn_once(f"The MCP server {config.name} is not started: {refusal}.")
    return not refusal


def server_notes(
    connections: Collection[McpConnection], offers: Callable[[str], bool]
) -> list[str]:
    """For the system prompt: the instructions of each server that has a tool on offer."""
    said = {each.config.name: each.instructions for each in connections}
    names = tool_names([(c.config.name, tool.name) for c in connections for tool in c.tools])
    return [
        f"# From the MCP server {server}\n{head_and_tail(said[server], MAX_NOTES)}"
        for server in dict.fromkeys(key[0] for key, name in names.items() if offers(name))
        if said[server]
    ]
