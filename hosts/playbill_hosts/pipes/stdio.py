"""Frames as lines of JSON: on a pair of descriptors, or on the pipes of a child process."""

import os
import shlex
import shutil
from contextlib import suppress

import trio

from playbill_actors.protocol.frames import Error, Snapshot
from playbill_actors.protocol.port import Link
from playbill_actors.protocol.wire import MAX_FRAME, frame_text, read_command
from playbill_events.errors import PlaybillError, UsageError, quoted
from playbill_events.signing import KEY_VARIABLE
from playbill_hosts.pipes.descriptors import LineReader, Writer

GRACE = 2.0
"""Seconds that a child gets to exit, once it has no more to read, and again after SIGTERM."""


class _FrameExchange:
    """One attachment: the run's frames go out, and commands come in."""

    def __init__(self, link: Link, incoming: int, outgoing: int) -> None:
        self._link = link
        self._lines, self._writer = LineReader(incoming, MAX_FRAME), Writer(outgoing)
        self._greeted = trio.Event()
        self._obeying = trio.CancelScope()

    async def relay(self) -> None:
        """Write frames until the run stops or the reader goes."""
        with suppress(trio.BrokenResourceError):
            async for frame in self._link.frames():
                await self._writer.write(frame_text(frame) + "\n")
                if isinstance(frame, Snapshot):
                    self._greeted.set()
            self._obeying.cancel()
        self._greeted.set()
        # What a client wrote just before it went is still read.
        self._obeying.deadline = trio.current_time() + GRACE

    async def obey(self) -> None:
        """Pass on commands until their end, or that of the frames."""
        with self._obeying:
            await self._greeted.wait()
            async for line in self._lines:
                try:
                    if line.strip() and (command := read_command(line)):
                        await self._link.send(command)
                except PlaybillError as error:
                    with suppress(trio.BrokenResourceError):
                        await self._writer.write(frame_text(Error(str(error))) + "\n")


class StdioFrontend:
    """A FrontendPort that leaves at the end of its input, and yet shows the rest of the run.

    So `echo COMMAND | playbill stdio` prints the reply.
    """

    name = "stdio"

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._descriptors = incoming, outgoing

    async def serve(self, link: Link) -> None:
        exchange = _FrameExchange(link, *self._descriptors)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(exchange.relay)
            await exchange.obey()
            await link.leave()


class ChildFrontend:
    """A FrontendPort that runs a command: frames go to its stdin, and commands come from stdout.

    The child keeps stderr and the terminal, to draw on. It leaves by closing its stdout.
    """

    name = "frontend"

    def __init__(self, command: str) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError as error:
            raise UsageError(f"--frontend {quoted(command)} is no command: {error}.") from None
        if not self._words or shutil.which(self._words[0]) is None:
            raise UsageError(
                f"--frontend {quoted(command)} names no program that is on the PATH. Give its path."
            )

    async def serve(self, link: Link) -> None:
        (its_input, outgoing), (incoming, its_output) = os.pipe(), os.pipe()
        environ = {name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
        child = None
        try:
            try:
                child = await trio.lowlevel.open_process(
                    self._words, stdin=its_input, stdout=its_output, env=environ
                )
            finally:
                os.close(its_input)
                os.close(its_output)
            exchange = _FrameExchange(link, incoming, outgoing)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(exchange.relay)
                nursery.start_soon(_hang_up_after, child, nursery.cancel_scope)
                await exchange.obey()
                await link.leave()
                nursery.cancel_scope.cancel()
        finally:
            os.close(outgoing)
            if child:
                await _end(child)
            os.close(incoming)
        if child.returncode and child.returncode > 0:
            raise ChildProcessError(f"{self._words[0]} exited with code {child.returncode}")


async def _hang_up_after(child: trio.Process, scope: trio.CancelScope) -> None:
    # Something that the child started may hold its stdout open for ever.
    await child.wait()
    scope.deadline = trio.current_time() + GRACE


async def _end(child: trio.Process) -> None:
    with trio.CancelScope(shield=True):
        for stronger in (child.terminate, child.kill):
            with trio.move_on_after(GRACE):
                await child.wait()
                return
            stronger()
        await child.wait()
