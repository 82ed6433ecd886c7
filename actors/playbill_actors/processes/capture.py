"""Holds a command's output in bounded memory, however much it prints."""

from collections.abc import Callable

import trio

KEPT = 1_000_000
"""Characters of one command's output that are kept: half from each end."""

LIVE = 64_000
"""Characters of one command's output that are logged while it runs."""

LIVE_PAUSE = 0.1


class Capture:
    """Keeps the start and the end of an output of any size, in bounded memory."""

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: list[str] = []
        self._size = self._tail_size = 0

    def add(self, text: str) -> None:
        room = max(KEPT // 2 - self._size, 0)
        self._size += len(text)
        if room:
            self._head.append(text[:room])
        if rest := text[room:]:
            self._tail.append(rest)
            self._tail_size += len(rest)
        if self._tail_size > 2 * KEPT:
            self._tail, self._tail_size = ["".join(self._tail)[-KEPT // 2 :]], KEPT // 2

    @property
    def cut(self) -> bool:
        return self._size > KEPT

    @property
    def text(self) -> str:
        gap = f"\n[… {self._size - KEPT:,} characters were not kept …]\n" if self.cut else ""
        return "".join(self._head) + gap + "".join(self._tail)[-KEPT // 2 :]


class LiveOutput:
    """Passes output on in a few large pieces. A quick command sends none: its result has it all."""

    def __init__(self, send: Callable[[str], None] | None) -> None:
        self._send = send
        self._room = LIVE if send else 0
        self._pieces: list[str] = []
        self._ready = trio.Event()

    def add(self, text: str) -> None:
        if not (text and self._room):
            return
        self._pieces.append(text[: self._room])
        self._room = max(self._room - len(text), 0)
        if not self._room:
            self._pieces.append("\n[… the rest comes with the result …]\n")
        self._ready.set()

    async def keep_sending(self) -> None:
        sent = 0
        while self._send:
            await self._ready.wait()
            # A progress bar that ticks for an hour must not cost an event for every tick.
            await trio.sleep(LIVE_PAUSE * (1 + sent // 20))
            text, self._pieces, self._ready = "".join(self._pieces), [], trio.Event()
            self._send(text)
            sent += 1
