"""Runs trio on a thread of its own, where no repaint can stall the dashboard's runs."""

import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import trio

T = TypeVar("T")


class TrioThread:
    """A context manager. Trio is imported and the thread started at the first `call`."""

    def __init__(self) -> None:
        self._ready: Future[tuple[trio.lowlevel.TrioToken, trio.Nursery]] = Future()
        self._thread = threading.Thread(target=self._serve, name="trio", daemon=True)

    @property
    def started(self) -> bool:
        return self._thread.ident is not None

    @property
    def nursery(self) -> "trio.Nursery":
        """For work that `call` has started, and that starts more."""
        return self._ready.result()[1]

    def __enter__(self) -> "TrioThread":
        return self

    def __exit__(self, *raised: object) -> None:
        if self._thread.is_alive():
            token, nursery = self._ready.result()
            token.run_sync_soon(nursery.cancel_scope.cancel)
            self._thread.join(2)

    def _serve(self) -> None:
        import trio

        async def stay() -> None:
            async with trio.open_nursery() as nursery:
                self._ready.set_result((trio.lowlevel.current_trio_token(), nursery))
                await trio.sleep_forever()

        trio.run(stay)

    def call(self, work: Callable[[], Awaitable[T]]) -> Future[T]:
        """Start `work` under trio. Cancelling the future does not stop it."""
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        async def settle() -> None:
            try:
                future.set_result(await work())
            except Exception as error:
                future.set_exception(error)

        if not self.started:
            self._thread.start()
        token, nursery = self._ready.result()
        token.run_sync_soon(nursery.start_soon, settle)
        return future
