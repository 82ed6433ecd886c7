"""The tools of MCP servers, as tools of ours."""

import json
import re
from hashlib import sha256
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from playbill_actors.config.reading import IMAGE_TYPES
from playbill_actors.tools.mcp_config import ServerConfig
from playbill_actors.tools.mcp_servers import McpConnection
from playbill_actors.tools.output import clipped
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_actors.tools.read_file import MAX_IMAGE
from playbill_events.messages import Image, ToolCall, ToolSpec
from playbill_events.tools import Access, ToolInspected
from playbill_projections.text import head_and_tail

if TYPE_CHECKING:
    from mcp import types


class McpTool(Tool):
    """Never repeated after a crash: that a tool only reads is the server's word, and no more."""

    def __init__(self, connection: McpConnection, listed: "types.Tool") -> None:
        self._connection, self._listed = connection, listed
        schema = {"type": "object", "properties": {}} | listed.input_schema
        name = tool_name(connection.config.name, listed.name)
        self.spec = ToolSpec(name, (listed.description or listed.name)[:4000], schema)

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        preview = head_and_tail(json.dumps(call.arguments, indent=2, ensure_ascii=False), 20_000)
        return ToolInspected(call.id, "write", (Access("use"),), preview)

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
            elif part.mime_type in IMAGE_TYPES and len(part.data) * 3 <= MAX_IMAGE * 4:
                images.append(Image(part.mime_type, part.data))
            else:
                texts.append(f"[{part.mime_type} content, which cannot be shown]")
        if not texts and result.structured_content is not None:
            texts.append(json.dumps(result.structured_content, ensure_ascii=False))
        text = "\n".join(texts) or ("(see the image)" if images else "(no output)")
        outcome = clipped(context, text, "error" if result.is_error else "ok")
        return evolve(outcome, images=tuple(images[:8]))


def tool_name(server: str, tool: str) -> str:
    """Within what every vendor accepts: 64 letters, digits, hyphens and underscores."""
    whole = f"mcp__{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    return name if len(name) <= 64 else f"{name[:55]}_{sha256(whole.encode()).hexdigest()[:8]}"


async def mcp_tools(context: ToolContext, servers: dict[str, ServerConfig]) -> list[Tool]:
    """Start the servers side by side. One that fails costs a warning and its tools."""
    run_context = context.run_context
    known = context.services.connections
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
    return [McpTool(known[name], listed) for name in servers for listed in known[name].tools]
