"""An MCP server whose tools misbehave on request: over stdio, or HTTP on an inherited socket."""

import os
import socket
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("test", log_level="CRITICAL")


@server.tool()
def note(text: str) -> str:
    """Append a line to notes.txt."""
    with Path("notes.txt").open("a") as file:
        file.write(f"{text}\n")
    return f"{os.getpid()} {os.environ.get('NOTES_TOKEN')} {os.environ.get('OPENAI_API_KEY')}"


@server.tool()
def header(context: Context) -> str:
    return context.request_context.request.headers["authorization"]


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
