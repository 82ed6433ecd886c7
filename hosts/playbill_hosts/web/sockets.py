"""Frames over a WebSocket.

Each connection reads the log at its own pace, so one that stalls costs a full buffer and slows
nobody.
"""

import json
from contextlib import suppress

import trio
from starlette.exceptions import HTTPException
from starlette.websockets import WebSocket, WebSocketDisconnect

from playbill_actors.protocol.frames import PROTOCOL, Error, Frame, Snapshot
from playbill_actors.protocol.port import Refused
from playbill_actors.protocol.wire import check_protocol, frame_text, read_command
from playbill_events.base import Record
from playbill_events.errors import PlaybillError
from playbill_hosts.web.target import Reach, Target, Viewer

POLICY_VIOLATION = 1008
CLOSING = 1.0
"""Seconds for the client to return our close. Cut off sooner, some drop the last frames."""
VIEW_PERIOD = 0.08
CRASH_PERIOD = 3.0
"""A crash logs nothing, so a view looks again this often."""

_latest: dict[tuple[str, str], str] = {}


async def converse(websocket: WebSocket, reach: Reach) -> None:
    await websocket.accept()
    client = _Client(websocket)
    try:
        check_protocol(_number(websocket, "protocol", PROTOCOL))
        after = _number(websocket, "after", None)
        target = await reach(websocket)
    except (PlaybillError, HTTPException) as error:
        await client.complain(error)
        await client.close(POLICY_VIOLATION)
        with trio.move_on_after(CLOSING):
            while (await websocket.receive())["type"] == "websocket.receive":
                pass
    else:
        await client.serve(target, after)


def _number(websocket: WebSocket, name: str, default: int | None) -> int | None:
    text = websocket.query_params.get(name)
    if text is None:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise Refused(f'"{name}" must be a whole number.')
    return int(text)


def _encode(frame: Frame) -> str:
    """Watchers that keep up want the same few events, so each is encoded once."""
    if not isinstance(frame, Record):
        return frame_text(frame)
    if (message := _latest.get(key := (frame.run, frame.hash))) is None:
        message = frame_text(frame)
        if len(message) < 64 * 1024:
            _latest[key] = message
        if len(_latest) > 256:
            del _latest[next(iter(_latest))]
    return message


class _Client:
    """One WebSocket connection: frames go out, and commands come in."""

    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket
        self._scope = trio.CancelScope()
        self._greeted, self._moved = trio.Event(), trio.Event()
        self._live = self._ended = False

    async def serve(self, target: Target, after: int | None) -> None:
        with self._scope:
            async with trio.open_nursery() as listening:
                listening.start_soon(self._obey, target)
                async with trio.open_nursery() as showing:
                    showing.start_soon(self._relay, target, after)
                    if target.viewer and "view" in self._websocket.query_params:
                        showing.start_soon(self._show, target.viewer)
                await self.close()
                self._scope.deadline = trio.current_time() + CLOSING

    async def _relay(self, target: Target, after: int | None) -> None:
        try:
            async for frame in target.frames(after):
                await self._websocket.send_text(_encode(frame))
                if isinstance(frame, Snapshot):
                    self._live = frame.live
                    self._greeted.set()
                self._moved.set()
        except PlaybillError as error:
            await self.complain(error)
        self._ended = True
        self._greeted.set()
        self._moved.set()

    async def _show(self, viewer: Viewer) -> None:
        await self._greeted.wait()
        while True:
            last, self._moved = self._ended, trio.Event()
            try:
                view = await trio.to_thread.run_sync(viewer, self._live, abandon_on_cancel=True)
            except PlaybillError as error:
                return await self.complain(error)
            if view:
                await self._websocket.send_text(json.dumps({"kind": "view", "data": view}))
            if last:
                return None
            await trio.sleep(VIEW_PERIOD)
            with trio.move_on_after(CRASH_PERIOD):
                await self._moved.wait()

    async def _obey(self, target: Target) -> None:
        await self._greeted.wait()
        while (message := await self._websocket.receive())["type"] == "websocket.receive":
            text = message.get("text")
            try:
                if command := read_command(message["bytes"] if text is None else text.encode()):
                    # A client that sends and hangs up at once has still been heard.
                    with trio.CancelScope(shield=True):
                        await target.send(command)
            except (PlaybillError, HTTPException) as error:
                await self.complain(error)
        self._scope.cancel()

    async def complain(self, error: Exception) -> None:
        message = error.detail if isinstance(error, HTTPException) else str(error)
        await self._websocket.send_text(_encode(Error(message)))

    async def close(self, code: int = 1000) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.close(code)
