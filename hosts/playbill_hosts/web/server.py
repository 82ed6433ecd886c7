"""Serves an ASGI application on a socket, with hypercorn's trio worker."""

import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, cast

import trio
from hypercorn.config import Config
from hypercorn.trio import serve
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playbill_actors.protocol.wire import MAX_FRAME

GRACE = 2.0
"""Seconds for responses under way to finish, such as the one to the reply that ended the run."""

MAX_MESSAGE = 8 * MAX_FRAME
"""Past this a WebSocket message is not even held in memory, and the connection closes."""


class _HttpServer:
    """Hypercorn, kept from jamming on a body, ending on one connection's error, or never ending."""

    def __init__(self, app: ASGIApp, listening: socket.socket) -> None:
        self._app, self._listening = app, listening
        self._answering = 0
        self._scope, self._ended = trio.CancelScope(shield=True), trio.Event()

    async def run(self) -> None:
        with self._scope:
            while True:
                try:
                    await serve(cast(Any, self._answer), self._config(), mode="asgi")
                except* Exception as errors:
                    # Hypercorn ends on a header that it cannot decode. The runs must not.
                    logging.getLogger("playbill").debug("A connection failed.", exc_info=errors)
                    await trio.sleep(0.05)
        self._ended.set()

    def _config(self) -> Config:
        config = Config()
        config.bind = [f"fd://{os.dup(self._listening.fileno())}"]
        config.backlog = 256
        config.loglevel = "ERROR"
        config.include_server_header = False
        config.websocket_max_message_size = MAX_MESSAGE
        config.websocket_ping_interval = 20
        config.max_app_queue_size = 2
        config.graceful_timeout = 0
        return config

    async def stop(self) -> None:
        with trio.move_on_after(GRACE, shield=True):
            while self._answering:
                await trio.sleep(0.01)
        self._scope.cancel()
        with trio.move_on_after(0.25, shield=True):
            await self._ended.wait()
            return
        _hang_up(self._listening)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            while True:
                await send({"type": f"{(await receive())['type']}.complete"})
        self._answering += 1
        try:
            if scope["type"] == "http":
                await _with_body_read(self._app, scope, receive, send)
            else:
                await self._app(scope, receive, send)
        finally:
            self._answering -= 1


async def _with_body_read(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Read a request to its end before any route sees it. An oversized body is cut one byte over.

    What a route left in hypercorn's queue would block the connection, and all that follows on it.
    """
    body, more = bytearray(), True
    while more:
        if (message := await receive())["type"] == "http.disconnect":
            return
        body += message.get("body", b"")[: MAX_FRAME + 1 - len(body)]
        more = message.get("more_body", False)
    unread: list[Message] = [{"type": "http.request", "body": bytes(body)}]

    async def read() -> Message:
        return unread.pop() if unread else await receive()

    await app(scope, read, send)


def _hang_up(listening: socket.socket) -> None:
    """End the connections that came through this socket.

    Hypercorn does not let a write be cancelled, so a client that stops reading would keep it.
    """
    import psutil

    for connection in psutil.Process().net_connections("all"):
        with suppress(OSError), socket.socket(fileno=os.dup(connection.fd)) as accepted:
            if accepted.getsockname() == listening.getsockname():
                accepted.shutdown(socket.SHUT_RDWR)


@asynccontextmanager
async def serving(app: ASGIApp, listening: socket.socket) -> AsyncIterator[None]:
    """Serve for as long as the block lasts, then close every connection."""
    server = _HttpServer(app, listening)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(server.run)
        try:
            yield
        finally:
            await server.stop()
