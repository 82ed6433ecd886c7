"""A way to stop a run from anywhere."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class AbortSignal:
    """Abort it from any thread or task. Its runs cancel their questions and end as `aborted`."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._reason: str | None = None
        self._listeners: list[Callable[[str], None]] = []

    @property
    def aborted(self) -> bool:
        return self._reason is not None

    @property
    def reason(self) -> str | None:
        return self._reason

    def abort(self, reason: object = "aborted") -> None:
        with self._lock:
            if self._reason is None:
                self._reason = str(reason)
                for listener in self._listeners:
                    listener(self._reason)


@contextmanager
def on_abort(signal: AbortSignal, listener: Callable[[str], None]) -> Iterator[None]:
    """Give `listener` the reason, now or later, in the thread that aborts. It must not block."""
    with signal._lock:
        signal._listeners.append(listener)
        if signal.reason is not None:
            listener(signal.reason)
    try:
        yield
    finally:
        with signal._lock:
            signal._listeners.remove(listener)


@contextmanager
def until_aborted(signal: AbortSignal) -> Iterator[None]:
    """In trio: the signal cancels the block, and the code after it goes on."""
    import trio

    token, scope = trio.lowlevel.current_trio_token(), trio.CancelScope()
    with scope, on_abort(signal, lambda _: token.run_sync_soon(scope.cancel)):
        yield
