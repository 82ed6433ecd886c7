"""Lines over file descriptors, without ever blocking the event loop.

A descriptor's blocking mode is left alone: it belongs to everyone who shares the terminal or
pipe, and a shell that gets a non-blocking terminal back misbehaves.
"""

import os
import select
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

import trio

CHUNK = 64 * 1024


class LineReader:
    """Iterates over lines, less their ends. Memory stays within `limit`, whatever arrives.

    A longer line is cut to `limit` + 1 bytes, so that its reader can tell and refuse it.
    If what has arrived of a line ends in a tab, `at_tab` gives the text to go on from.
    """

    def __init__(
        self, fd: int, limit: int, at_tab: Callable[[bytes], Awaitable[bytes]] | None = None
    ) -> None:
        self._fd, self._limit, self._at_tab = fd, limit, at_tab
        self._chunk = b""
        self._start = 0

    @property
    def has_more(self) -> bool:
        """Whether the next line arrived together with the last one."""
        return self._start < len(self._chunk)

    def __aiter__(self) -> "LineReader":
        return self

    async def __anext__(self) -> bytes:
        await trio.lowlevel.checkpoint()
        line = bytearray()
        while True:
            end = self._chunk.find(b"\n", self._start)
            stop = len(self._chunk) if end < 0 else end
            line += self._chunk[self._start : min(stop, self._start + self._limit + 1 - len(line))]
            self._start = stop + 1
            if end >= 0:
                break
            if self._at_tab and line.endswith(b"\t"):
                line[:] = await self._at_tab(bytes(line))
            self._chunk, self._start = await self._read(), 0
            if not self._chunk:
                if not line:
                    raise StopAsyncIteration
                break
        return bytes(line if len(line) > self._limit else line.removesuffix(b"\r"))

    async def _read(self) -> bytes:
        while True:
            # Files and /dev/null cannot be waited for, and never block.
            with suppress(OSError):
                await trio.lowlevel.wait_readable(self._fd)
            try:
                return os.read(self._fd, CHUNK)
            except BlockingIOError:
                continue
            except OSError:
                return b""


class Writer:
    """Writes whole texts in order. A reader that stops holds up only those who write to it."""

    def __init__(self, fd: int, encoding: str = "utf-8") -> None:
        self._fd, self._encoding = fd, encoding
        self._turn = trio.StrictFIFOLock()
        self._busy = trio.CapacityLimiter(1)

    async def write(self, text: str) -> None:
        """Raises BrokenResourceError once the reader is gone."""
        content = text.encode(self._encoding, "replace")
        async with self._turn:
            try:
                # A cancelled write keeps the limiter until it ends, so no other cuts into it.
                await trio.to_thread.run_sync(
                    self._write_all, content, abandon_on_cancel=True, limiter=self._busy
                )
            except OSError as error:
                raise trio.BrokenResourceError from error

    def _write_all(self, content: bytes) -> None:
        # Its own descriptor, since an abandoned write may outlast ours and the number be reused.
        fd, rest = os.dup(self._fd), memoryview(content)
        try:
            while rest:
                try:
                    rest = rest[os.write(fd, rest) :]
                except BlockingIOError:
                    select.select([], [fd], [])
        finally:
            os.close(fd)


@contextmanager
def private_stdio() -> Iterator[tuple[int, int]]:
    """Take stdin and stdout for a protocol. A stray `print` or child gets stderr and no input."""
    sys.stdout.flush()
    incoming, outgoing = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    try:
        yield incoming, outgoing
    finally:
        sys.stdout.flush()
        os.dup2(incoming, 0)
        os.dup2(outgoing, 1)
