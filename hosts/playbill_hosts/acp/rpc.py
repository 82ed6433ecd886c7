"""JSON-RPC 2.0 over lines, in both directions at once."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import TypeAlias

import trio
from attrs import Factory

from playbill_actors.protocol.port import Refused
from playbill_actors.protocol.wire import read_json
from playbill_events.base import Json
from playbill_events.classes import define
from playbill_events.errors import PlaybillError, UsageError
from playbill_hosts.pipes.descriptors import LineReader, Writer
from playbill_projections.text import one_line

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
NO_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
NOT_FOUND = -32002

MAX_CALLS = 64
"""Calls in progress. Past this the client is not read, so one that only writes costs no memory."""


class RpcError(Exception):
    """An error that the client is sent, with its JSON-RPC code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@define
class Call:
    """One request or notification from the client."""

    params: Json
    afterwards: list[Callable[[], Awaitable[None]]] = Factory(list)
    """Done once the result is written."""


Method: TypeAlias = Callable[[Call], Awaitable[Json]]


class Peer:
    """Our end of the connection. It answers the client's calls, and makes calls of its own."""

    def __init__(self, lines: LineReader, writer: Writer) -> None:
        self._lines, self._writer = lines, writer
        self._ids = count(1)
        self._waiting: dict[int, trio.MemorySendChannel[Json]] = {}
        self._room = trio.Semaphore(MAX_CALLS)

    async def serve(self, methods: Mapping[str, Method], nursery: trio.Nursery) -> None:
        """Answer calls, each in a task of its own, until the client closes its end."""
        async for line in self._lines:
            if not line.strip():
                continue
            try:
                message = read_json(line)
            except Refused as error:
                await self._fail(None, RpcError(PARSE_ERROR, str(error)))
                continue
            fields = message if isinstance(message, dict) else {}
            if isinstance(fields.get("method"), str):
                await self._room.acquire()
                nursery.start_soon(self._answer, methods, fields)
            elif "result" in fields or "error" in fields:
                if type(fields.get("id")) is int and fields["id"] in self._waiting:
                    self._waiting.pop(fields["id"]).send_nowait(fields.get("result"))
            else:
                problem = RpcError(INVALID_REQUEST, "This is no JSON-RPC request or response.")
                await self._fail(fields.get("id"), problem)

    async def answered(self) -> None:
        """Wait until no call is in progress."""
        while self._room.value < MAX_CALLS:
            await trio.sleep(0.01)

    async def notify(self, method: str, params: Json) -> None:
        await self._send({"method": method, "params": params})

    async def call(self, method: str, params: Json) -> Json:
        """The client's result, or None if it answered with an error."""
        call_id = next(self._ids)
        self._waiting[call_id], results = trio.open_memory_channel[Json](1)
        try:
            await self._send({"id": call_id, "method": method, "params": params})
            return await results.receive()
        finally:
            self._waiting.pop(call_id, None)

    async def _answer(self, methods: Mapping[str, Method], message: dict[str, Json]) -> None:
        call = Call(message.get("params"))
        try:
            if message["method"] not in methods:
                raise RpcError(NO_METHOD, f"Method not found: {one_line(message['method'])}")
            result = await methods[message["method"]](call)
        except Exception as error:
            if not isinstance(error, RpcError | PlaybillError):
                logging.getLogger("playbill").exception("A call failed; the sessions go on")
            if "id" in message:
                await self._fail(message["id"], error)
        else:
            if "id" in message:
                await self._send({"id": message["id"], "result": result})
            for step in call.afterwards:
                await step()
        finally:
            self._room.release()

    async def _fail(self, call_id: Json, error: Exception) -> None:
        code = INVALID_PARAMS if isinstance(error, UsageError) else INTERNAL_ERROR
        code = error.code if isinstance(error, RpcError) else code
        await self._send({"id": call_id, "error": {"code": code, "message": str(error)}})

    async def _send(self, message: dict[str, Json]) -> None:
        # A client that has gone closes our input too, and that ends everything in order.
        with suppress(trio.BrokenResourceError):
            await self._writer.write(json.dumps({"jsonrpc": "2.0"} | message) + "\n")
