"""A handle on a live run, for plain code."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import trio

from playbill_actors.config.attachments import Pictures
from playbill_actors.protocol import frames
from playbill_actors.protocol.port import Link, Refused
from playbill_actors.runs.holding import surroundings
from playbill_actors.runs.options import ProgramInput
from playbill_events.base import Json, Record
from playbill_events.messages import Image
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.store.opening import open_store
from playbill_hosts.api.results import EventRecord, ProgramOutcome, event_record
from playbill_hosts.api.running import run_program_sync


class _Port:
    """The task as its run's frontend."""

    name = "code"

    def __init__(self) -> None:
        self.attached: Future[tuple[Link, trio.lowlevel.TrioToken]] = Future()
        self.open: dict[str, RequestOpened] = {}

    async def serve(self, link: Link) -> None:
        self.attached.set_result((link, trio.lowlevel.current_trio_token()))
        async for frame in link.frames():
            if isinstance(frame, RequestOpened):
                self.open = self.open | {frame.id: frame}
            elif isinstance(frame, Record) and isinstance(
                frame.event, RequestAnswered | RequestClosed
            ):
                self.forget(frame.event.id)
        self.open = {}

    def forget(self, request_id: str) -> None:
        self.open = {key: held for key, held in self.open.items() if key != request_id}


class Task:
    """Runs a program in the background, as its live frontend. Safe from any thread or task.

    Methods block only until what they send is durable. Options are those of `run_program`.
    """

    def __init__(
        self,
        program: str | os.PathLike[str] | None = "chat",
        input: ProgramInput | None = None,
        **options: Any,
    ) -> None:
        self._program, self._input, self._options = program, input or ProgramInput(), options
        self._port = _Port()
        self._outcome: Future[ProgramOutcome] = Future()
        self._thread = threading.Thread(target=self._run, name="playbill task", daemon=True)
        self.outbox = Outbox(self)

    def __enter__(self) -> "Task":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> "Task":
        """Return once the run exists. Bad input raises here."""
        self._thread.start()
        self._port.attached.result()
        return self

    def _run(self) -> None:
        try:
            options = self._options | {
                "frontends": [self._port, *self._options.get("frontends", ())]
            }
            self._outcome.set_result(run_program_sync(self._program, self._input, **options))
        except BaseException as error:
            self._outcome.set_exception(error)
            if not self._port.attached.done():
                self._port.attached.set_exception(error)

    @property
    def active(self) -> bool:
        return self._thread.is_alive() and not self._outcome.done()

    @property
    def run_id(self) -> str:
        return self._attachment()[0].run_id

    @property
    def pending(self) -> tuple[RequestOpened, ...]:
        """The requests that wait for `reply`."""
        return tuple(self._port.open.values())

    @property
    def pending_permission(self) -> RequestOpened | None:
        return next((request for request in self.pending if request.kind == "permission"), None)

    def send(self, text: str, images: Sequence[Image | str | os.PathLike[str]] = ()) -> None:
        """Start a turn, or queue one."""
        self._command(frames.Submit(text, Pictures.of(images)))

    def inject(self, text: str) -> None:
        """Join the running turn, before its next model call."""
        self._command(frames.Inject(text))

    def schedule(self, when: str, prompt: str) -> None:
        """Send a prompt later. `when` is `in 10m`, `at 17:30` or a cron line."""
        timing = when if when.strip()[:3] in ("in ", "at ") else f'"{when}"'
        self.send(f"/schedule {timing} {prompt}")

    def cancel(self) -> None:
        """End the running turn."""
        self._command(frames.Cancel())

    def reply(self, request_id: str, answer: Json, *, reason: str = "") -> None:
        """True or False for a permission or a gate; otherwise values by question id."""
        self._command(frames.Reply(request_id, answer, reason=reason))

    def stop(self) -> ProgramOutcome:
        """Send no more. Work under way gets a few seconds, and is then aborted."""
        self._attachment()
        with suppress(Refused):
            self._command(frames.Shutdown())
        return self.wait()

    def wait(self, timeout: float | None = None) -> ProgramOutcome:
        """Wait for the run to stop by itself. Raises TimeoutError."""
        self._attachment()
        return self._outcome.result(timeout)

    def _attachment(self) -> tuple[Link, trio.lowlevel.TrioToken]:
        if self._thread.ident is None:
            raise Refused("The task has not been started. Call start() first.")
        return self._port.attached.result()

    def _command(self, command: frames.Command) -> None:
        link, token = self._attachment()
        sent: Future[None] = Future()
        stopped = Refused(f"Run {link.run_id} has stopped.")

        async def send() -> None:
            try:
                await link.send(command)
                if isinstance(command, frames.Reply) and command.id:
                    self._port.forget(command.id)
                sent.set_result(None)
            except Exception as error:
                sent.set_exception(error)
            finally:
                if not sent.done():
                    sent.set_exception(stopped)

        try:
            # Not `from_thread.run`, which refuses a caller that is itself a trio task.
            token.run_sync_soon(trio.lowlevel.spawn_system_task, send)
        except trio.RunFinishedError:
            raise stopped from None
        sent.result()


class Outbox:
    """A task's events, in order, from the start of its run. Unread ones wait in the log."""

    def __init__(self, task: Task) -> None:
        self._task, self._after = task, 0
        self._read: deque[EventRecord] = deque()
        self._lock = threading.Lock()

    def get(self, timeout: float | None = None) -> EventRecord | None:
        """The next event, or None once the run has stopped. Raises TimeoutError."""
        deadline = None if timeout is None else time.monotonic() + timeout
        with self._lock, open_store(surroundings(self._task._input)[0].store) as store:
            while not self._read:
                info, active = store.named(self._task.run_id)[0], self._task.active
                if store.wait(info.uid, self._after, 0.05 if active else 0):
                    self._read.extend(
                        map(event_record, store.records(info, self._after, self._after + 256))
                    )
                    self._after = self._read[-1].seq
                elif not active:
                    return None
                elif deadline is not None and time.monotonic() >= deadline:
                    raise TimeoutError("No event came in time.")
            return self._read.popleft()

    def __iter__(self) -> Iterator[EventRecord]:
        return iter(self.get, None)
