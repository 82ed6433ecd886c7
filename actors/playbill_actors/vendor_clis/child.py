"""The one place where a vendor's CLI is started, read and ended."""

import os
import secrets
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from subprocess import DEVNULL, PIPE

import trio

from playbill_actors.reaping import trees
from playbill_actors.vendor_clis.adapter import Environment
from playbill_actors.vendor_clis.command import Command

#: Seconds that a CLI gets to leave by itself, and again after SIGTERM.
GRACE = 2.0
MAX_LINE = 32 * 2**20
MAX_STDERR = 256 * 2**10


class StartError(Exception):
    """The CLI could not be started."""


class Child:
    """A running CLI. Writes never block, and a line above `MAX_LINE` is dropped."""

    def __init__(self, process: trio.Process) -> None:
        self.process = process
        self.dropped_lines = 0
        self._stderr = bytearray()
        self._stderr_cut = False
        self._outbox, self._unsent = trio.open_memory_channel[bytes](float("inf"))
        self._buffer = bytearray()
        self._searched = 0
        self._skipping = False
        self._ended = False

    @property
    def stderr(self) -> str:
        """The end of what it wrote to stderr, in whole lines."""
        kept = self._stderr.partition(b"\n")[2] if self._stderr_cut else self._stderr
        return kept.decode(errors="replace")

    def send(self, data: bytes) -> None:
        self._outbox.send_nowait(data)

    def close_stdin(self) -> None:
        self._outbox.close()

    async def read_line(self) -> str | None:
        """The next line of stdout with its line end, or None once there can be no more."""
        assert self.process.stdout is not None
        while True:
            end = self._buffer.find(b"\n", self._searched) + 1
            if end or self._ended:
                line = self._buffer[: end or len(self._buffer)]
                del self._buffer[: len(line)]
                self._searched = 0
                skipped, self._skipping = self._skipping, False
                if not skipped:
                    return line.decode(errors="replace") or None
                continue
            if len(self._buffer) > MAX_LINE:
                self.dropped_lines += not self._skipping
                self._skipping = True
                self._buffer.clear()
            self._searched = len(self._buffer)
            data = await self.process.stdout.receive_some(2**18)
            self._buffer += data
            self._ended = not data

    async def _write(self) -> None:
        assert self.process.stdin is not None
        with suppress(trio.BrokenResourceError):
            async for data in self._unsent:
                await self.process.stdin.send_all(data)
        # Not on cancellation: a CLI takes EOF for a refusal, and goes on calling its model.
        await self.process.stdin.aclose()

    async def _keep_stderr(self, done: trio.Event) -> None:
        assert self.process.stderr is not None
        async for data in self.process.stderr:
            self._stderr += data
            self._stderr_cut |= len(self._stderr) > MAX_STDERR
            del self._stderr[:-MAX_STDERR]
        done.set()


@asynccontextmanager
async def spawn(command: Command, env: Environment) -> AsyncIterator[Child]:
    """Start `command`, without a shell. Raises `StartError`.

    When the block ends, however it ends, no process of the child's tree is left. The same
    holds soon after this process is killed.
    """
    # Found by our own PATH and before the change of folder, so the workspace has no say.
    found = shutil.which(command.binary, path=env.get("PATH", os.defpath))
    if found is None:
        raise StartError(f"{command.binary} is not on PATH")
    argv, cwd = [os.path.abspath(found), *command.args], os.path.abspath(command.cwd)
    token = secrets.token_hex(8)
    environ = {**env, **command.env, "PWD": cwd, **trees.marked(env, token)}
    start = partial(trio.lowlevel.open_process, stdin=PIPE, start_new_session=True)
    reaping = [sys.executable, "-P", trees.__file__, token, str(GRACE)]
    reaper = await start(reaping, stdout=DEVNULL, stderr=DEVNULL)
    assert reaper.stdin is not None
    process = None
    try:
        with trio.CancelScope(shield=True):
            try:
                process = await start(argv, stdout=PIPE, stderr=PIPE, cwd=cwd, env=environ)
            except (OSError, ValueError) as error:
                raise StartError(f"{found} did not start: {error}") from None
            await reaper.stdin.send_all(str(process.pid).encode())
        assert process is not None
        async with _attended(process, reaper.stdin) as child:
            yield child
    finally:
        with trio.CancelScope(shield=True):
            await reaper.stdin.aclose()
            await reaper.wait()
            if process is not None:
                process.kill()
                await process.wait()
                for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                    await stream.aclose()


@asynccontextmanager
async def _attended(process: trio.Process, trigger: trio.abc.SendStream) -> AsyncIterator[Child]:
    child, stderr_done = Child(process), trio.Event()

    async def reap_on_exit() -> None:
        # What it left behind could hold its pipes open for ever.
        await process.wait()
        await trigger.aclose()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child._write)
            nursery.start_soon(child._keep_stderr, stderr_done)
            nursery.start_soon(reap_on_exit)
            yield child
            if process.returncode is not None:
                with trio.move_on_after(GRACE):
                    await stderr_done.wait()
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # The nursery is our own affair: the caller's exception comes back as it was raised.
        if len(group.exceptions) == 1:
            raise group.exceptions[0] from group.exceptions[0].__cause__
        raise


async def capture(command: Command, env: Environment, seconds: float) -> tuple[str, str] | None:
    """The stdout and stderr of a short command, or None if it fails or takes too long."""
    lines: list[str] = []
    size = 0
    with trio.move_on_after(seconds), suppress(StartError):
        async with spawn(command, env) as child:
            child.close_stdin()
            while size <= MAX_LINE and (line := await child.read_line()) is not None:
                lines.append(line)
                size += len(line)
            succeeded = size <= MAX_LINE and await child.process.wait() == 0
        if succeeded:
            return "".join(lines), child.stderr
    return None
