"""The sending half of a WebSocket, which writes a burst of messages at once.

Sent one at a time through ASGI, each message costs several passes of the event loop. With many
watchers of the same burst that is most of the delay.
"""

from collections.abc import Awaitable, Callable
from typing import TypeAlias

import trio
from wsproto.frame_protocol import FrameProtocol

Write: TypeAlias = Callable[[bytes], Awaitable[None]]
FULL = 256 * 1024

_framing = FrameProtocol(client=False, extensions=[])


def pack(text: str) -> bytes:
    """A text message as it goes on the wire. A server's are unmasked, so the same for everyone."""
    return bytes(_framing.send_data(text, fin=True))


class BurstWriter:
    """Gathers packed messages, and writes all that are waiting in one call."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._waiting = bytearray()
        self._filled, self._writing = trio.Event(), trio.Lock()

    async def put(self, message: bytes) -> None:
        """Waits only while the buffer is full."""
        self._waiting += message
        self._filled.set()
        if len(self._waiting) >= FULL:
            await self.flush()

    async def flush(self) -> None:
        async with self._writing:
            burst, self._waiting = bytes(self._waiting), bytearray()
            if burst:
                await self._write(burst)

    async def keep_flushing(self) -> None:
        while True:
            await self._filled.wait()
            self._filled = trio.Event()
            await self.flush()
