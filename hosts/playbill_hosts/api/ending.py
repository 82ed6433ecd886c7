"""How a process ends when it is told to: it tidies up first, and waits for no reader."""

import os
import select
import signal
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import NoReturn, TextIO

STALLED_SECONDS = 2.0
"""How long an ending process waits for room in its output."""

TIDYING_SECONDS = 30.0
"""How long a command with no handler of its own may take to unwind."""


@contextmanager
def ending_tidily() -> Iterator[None]:
    """On SIGTERM or SIGHUP unwind as on ctrl+c, which removes drafts, then die of the signal."""
    caught: list[int] = []

    def unwind(number: int, frame: FrameType | None) -> None:
        if caught:
            _die_of(number)
        caught.append(number)
        deadline = threading.Timer(TIDYING_SECONDS, os._exit, [128 + number])
        deadline.daemon = True
        deadline.start()
        # Inside `trio.run` this is trio's handler, which waits for a safe moment.
        interrupt = signal.getsignal(signal.SIGINT)
        (interrupt if callable(interrupt) else signal.default_int_handler)(signal.SIGINT, frame)

    wanted = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    for number in wanted:
        signal.signal(number, unwind)
    wait_for_no_reader(*wanted)
    try:
        yield
    finally:
        for number in wanted:
            signal.signal(number, signal.SIG_DFL)
        if caught:
            _die_of(caught[0])


def _die_of(number: int) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    # The first process of a container is spared by a signal that it does not handle.
    os._exit(128 + number)


def wait_for_no_reader(*numbers: int) -> None:
    """After one of these signals, drop output that nobody reads. Their handlers stay in force."""
    handlers = {number: signal.getsignal(number) for number in numbers}

    def handle(number: int, frame: FrameType | None) -> None:
        signal.signal(signal.SIGURG, lambda *_: None)
        for descriptor in (1, 2):
            threading.Thread(target=_drop_once_stalled, args=[descriptor], daemon=True).start()
        if callable(handler := handlers[number]):
            handler(number, frame)

    for number in numbers:
        signal.signal(number, handle)


def _drop_once_stalled(descriptor: int) -> None:
    with suppress(OSError):
        while select.select([], [descriptor], [], STALLED_SECONDS)[1]:
            time.sleep(0.1)
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        # A blocked write stays with the old file until a signal makes Python begin it again.
        for thread in threading.enumerate():
            if thread.ident and thread.is_alive():
                signal.pthread_kill(thread.ident, signal.SIGURG)


def write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    """A reader that has gone must not stop a run, so from then on the lines go nowhere."""
    if text := "".join(f"{line}\n" for line in lines):
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())
