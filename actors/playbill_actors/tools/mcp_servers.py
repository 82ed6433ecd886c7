"""Connections to MCP servers, through the official SDK. They last as long as the run."""

import importlib
import logging
import os
import tempfile
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, TextIO

import trio

from playbill_actors.credentials.vault import Vault
from playbill_actors.processes.commands import command_environ
from playbill_actors.reaping.trees import MARK
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.mcp_config import ServerConfig, login_command
from playbill_events.base import Json

if TYPE_CHECKING:
    from mcp import Client, types
    from mcp.client.oauth import UserAuth

START_TIMEOUT = 60.0
MAX_TOOLS = 500

_INHERITED = (
    *("HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER", MARK),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE"),
)

# With no handler, the SDK's warnings would be printed into the user's terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class McpConnection:
    """One server. If it dies, the next call starts it again."""

    def __init__(self, context: RunContext, config: ServerConfig) -> None:
        self._context, self.config = context, config
        self._client: Client | None = None
        self._lock, self._hold = trio.Lock(), trio.CancelScope()
        self.tools: list[types.Tool] = []
        self.instructions = ""
        """What the server says about the use of its tools."""
        self.fault = ""
        """Why it is not running."""
        context.secrets.learn(config.env)
        for name, value in config.headers.items():
            variable = name.replace("-", "_").upper().replace("AUTHORIZATION", "AUTH")
            context.secrets.learn({variable: value.rpartition(" ")[2]})
            context.secrets.withheld.add(value)

    async def open(self) -> "Client | None":
        async with self._lock:
            if self._client is None:
                # The import takes most of a second, which would stall every other actor.
                needed = f"{__package__}.mcp_sign_in" if self.config.url else "mcp"
                await trio.to_thread.run_sync(importlib.import_module, needed)
                ready, self._hold = trio.Event(), trio.CancelScope()
                self._context.nursery.start_soon(self._serve, ready, self._hold)
                try:
                    await ready.wait()
                except trio.Cancelled:
                    self._hold.cancel()
                    raise
            return self._client

    async def call(
        self, name: str, arguments: dict[str, Json], *, renew: bool = True
    ) -> "types.CallToolResult":
        """Raises ConnectionError if the server hangs, dies or refuses."""
        if (client := await self.open()) is None:
            raise ConnectionError(f"The MCP server {self.config.name} is not running: {self.fault}")
        from mcp import MCPError, SessionNotFoundError, types

        try:
            with trio.fail_after(self.config.timeout):
                return await client.call_tool(name, arguments)
        except trio.TooSlowError:
            cause = f"did not answer in {self.config.timeout:g} s"
        except SessionNotFoundError:
            # The server turned the call away unread, so it is safe to make it again.
            self._hang_up(client)
            if renew:
                return await self.call(name, arguments, renew=False)
            raise ConnectionError(
                f"The MCP server {self.config.name} does not know the session that it just began."
            ) from None
        except Exception as error:
            if why := self._refusal(error):
                said = f"The MCP server {self.config.name} did not take the call: {why}"
                self._context.warn_once(said)
                raise ConnectionError(said) from None
            if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                raise ConnectionError(
                    f"The MCP server {self.config.name} refused: {error}"
                ) from None
            cause = f"failed ({_explain(error)})"
        self._hang_up(client)
        raise ConnectionError(
            f"The MCP server {self.config.name} {cause}. The call may have had its effect."
        )

    def _refusal(self, error: BaseException) -> str:
        """What to say if the request failed for want of a sign-in."""
        if not self.config.signs_in:
            return ""
        from mcp.client.oauth import OAuthError

        from playbill_actors.tools.mcp_sign_in import refusal

        if not isinstance(cause := _first(error), OAuthError):
            return ""
        named, url = self.config.name, self.config.url
        if named in self._context.mcp_servers:
            # No file has it, so `login` does not know its name. A query may hold a key.
            named = "URL" if "?" in url else url
        return self._context.home.worded(refusal(cause, login_command(named)))

    def _auth(self) -> "UserAuth | None":
        from mcp.client.oauth import OAuthError

        from playbill_actors.tools.mcp_sign_in import user_auth
        from playbill_actors.tools.mcp_vault import VaultStore

        url, context = self.config.url, self._context
        # OAuth is stricter about URLs than a server that does without it need be.
        with suppress(OAuthError):
            if self.config.signs_in:
                return user_auth(url, VaultStore(Vault(context.home), url, context.secrets))
        return None

    def _hang_up(self, client: "Client") -> None:
        if self._client is client:
            self._client = None
            self._hold.cancel()

    async def _serve(self, ready: trio.Event, hold: trio.CancelScope) -> None:
        client = None
        fault = f"it did not answer in {START_TIMEOUT:g} s"
        with tempfile.TemporaryFile("w+", errors="replace") as complaints:
            try:
                with hold:
                    hold.deadline = trio.current_time() + START_TIMEOUT
                    async with AsyncExitStack() as stack:
                        client = await self._connect(stack, complaints)
                        self.tools = await _list_tools(client)
                        self.instructions = (client.instructions or "").strip()
                        hold.deadline, self._client = float("inf"), client
                        ready.set()
                        await trio.sleep_forever()
            except Exception as error:
                fault = self._refusal(error).rstrip(".") or _explain(error)
            finally:
                if self._client is client:
                    self._client = None
                size = os.fstat(complaints.fileno()).st_size
                said = os.pread(complaints.fileno(), 20_000, max(size - 20_000, 0))
                last_words = self._context.secrets.redact(said.decode(errors="replace"))[-300:]
                self.fault = " ".join(f"{fault}. {last_words}".split())
                ready.set()

    async def _connect(self, stack: AsyncExitStack, complaints: TextIO) -> "Client":
        from mcp import Client, StdioServerParameters, stdio_client

        config = self.config
        if config.transport == "stdio":
            environ = command_environ(self._context, {})
            parameters = StdioServerParameters(
                command=config.command,
                args=list(config.args),
                env={name: environ[name] for name in _INHERITED if name in environ} | config.env,
                cwd=self._context.workspace,
            )
            transport = stdio_client(parameters, complaints)
        elif config.transport == "sse":
            from mcp.client.sse import sse_client

            transport = sse_client(config.url, config.headers, auth=self._auth())
        else:
            import httpx2
            from mcp.client.streamable_http import streamable_http_client

            timeout = httpx2.Timeout(30, read=None)
            http = httpx2.AsyncClient(headers=config.headers, timeout=timeout, auth=self._auth())
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                config.url, http_client=http, keep_open_on_network_error=True
            )
        return await stack.enter_async_context(Client(transport, validate_tool_results=False))


async def _list_tools(client: "Client") -> "list[types.Tool]":
    tools: list[types.Tool] = []
    cursor = None
    while client.server_capabilities.tools is not None and len(tools) < MAX_TOOLS:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return tools[:MAX_TOOLS]


def _first(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _explain(error: BaseException) -> str:
    return str(cause := _first(error)).rstrip(".") or type(cause).__name__
