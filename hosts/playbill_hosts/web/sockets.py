"""Frames over a WebSocket.

Each connection reads the log at its own pace, so one that stalls costs a full buffer and slows
nobody.
"""

from contextlib import suppress

import trio
from starlette.exceptions import HTTPException
from starlette.websockets import WebSocket, WebSocketDisconnect

from playbill_actors.protocol.frames import PROTOCOL, Error, Frame, Snapshot
from playbill_actors.protocol.wire import check_protocol, frame_text, read_command
from playbill_events.base import Record
from playbill_events.errors import PlaybillError
from playbill_hosts.web.responses import number_in
from playbill_hosts.web.target import Reach, Target

POLICY_VIOLATION = 1008
CLOSING = 1.0
"""Seconds for the client to return our close. Cut off sooner, some drop the last frames."""

_latest: dict[tuple[str, str], str] = {}


async def converse(websocket: WebSocket, reach: Reach) -> None:
    await websocket.accept()
    client = _Client(websocket)
    try:
        check_protocol(number_in(websocket, "protocol", PROTOCOL))
        after = number_in(websocket, "after", None)
        target = await reach(websocket)
    except (PlaybillError, HTTPException) as error:
        await client.complain(error)
        await client.close(POLICY_VIOLATION)
        with trio.move_on_after(CLOSING):
            while (await websocket.receive())["type"] == "websocket.receive":
                pass
    else:
        await client.serve(target, after)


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
        self._greeted = trio.Event()

    async def serve(self, target: Target, after: int | None) -> None:
        with self._scope:
            async with trio.open_nursery() as listening:
                listening.start_soon(self._obey, target)
                await self._relay(target, after)
                await self.close()
                self._scope.deadline = trio.current_time() + CLOSING

    async def _relay(self, target: Target, after: int | None) -> None:
        try:
            async for frame in target.frames(after):
                await self._websocket.send_text(_encode(frame))
                if isinstance(frame, Snapshot):
                    self._greeted.set()
        except PlaybillError as error:
            await self.complain(error)
        self._greeted.set()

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
