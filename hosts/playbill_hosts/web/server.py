"""Serves an ASGI application on a socket, with hypercorn's trio worker."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.events import RawData
from hypercorn.trio.tcp_server import TCPServer
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ConnectionState
from hypercorn.utils import wrap_app
from starlette.types import ASGIApp, Receive, Scope, Send

from playbill_actors.protocol.wire import MAX_FRAME

WRITE = "write"
"""In a scope's state: a function that puts bytes on its connection, in turn with hypercorn's."""

GRACE = 2.0
"""Seconds for responses under way to finish, such as the one to the reply that ended the run."""

MAX_MESSAGE = 8 * MAX_FRAME
"""Past this a WebSocket message is not even held in memory, and the connection closes."""


class _HttpServer:
    """Accepts connections itself, since hypercorn's own loop waits for ever on a stalled reader."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._config = Config()
        self._config.loglevel = "ERROR"
        self._config.include_server_header = False
        self._config.websocket_max_message_size = MAX_MESSAGE
        self._config.websocket_ping_interval = 20
        self._config.max_app_queue_size = 2
        self._context = WorkerContext(None)
        self._streams: set[trio.SocketStream] = set()
        self._answering = 0
        self._scope = trio.CancelScope(shield=True)

    async def run(self, listening: socket.socket) -> None:
        listener = trio.SocketListener(trio.socket.from_stdlib_socket(listening))
        with self._scope:
            await trio.serve_listeners(self._connect, [listener])

    async def stop(self) -> None:
        with trio.move_on_after(GRACE, shield=True):
            while self._answering:
                await trio.sleep(0.01)
        for stream in self._streams:
            stream.socket.close()
        self._scope.cancel()

    async def _connect(self, stream: trio.SocketStream) -> None:
        self._streams.add(stream)
        app = wrap_app(cast(Any, self._answer), 0, "asgi")
        state = ConnectionState({})
        connection = TCPServer(app, self._config, self._context, state, cast(Any, stream))
        state[WRITE] = lambda data: connection.protocol_send(RawData(data))
        try:
            # Whatever one connection does, the others and the run go on.
            with suppress(Exception):
                await connection.run()
        finally:
            self._streams.discard(stream)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._answering += 1
        try:
            await self._app(scope, receive, send)
        finally:
            self._answering -= 1


@asynccontextmanager
async def serving(app: ASGIApp, listening: socket.socket) -> AsyncIterator[None]:
    """Serve for as long as the block lasts, then close the socket and every connection."""
    server = _HttpServer(app)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(server.run, listening)
        try:
            yield
        finally:
            await server.stop()
