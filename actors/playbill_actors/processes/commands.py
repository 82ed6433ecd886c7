"""Runs shell commands for a run, and ends every process that they start."""

import codecs
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import trio
from trio.lowlevel import FdStream

from playbill_actors.processes.capture import LIVE, Capture, LiveOutput
from playbill_actors.processes.withheld import withheld_in
from playbill_actors.reaping.trees import end_tree, marked, signal_group
from playbill_actors.runtime.context import RunContext
from playbill_actors.secrets.names import FORGE_TOKENS
from playbill_events.classes import frozen
from playbill_events.settings import Policy

GRACE = 1.0
"""Seconds between SIGTERM and SIGKILL."""

_UNATTENDED = {
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "TERM": "dumb",
    "NO_COLOR": "1",
}
_CHUNK = 1 << 16
_Sink = Callable[[str], None]


@frozen
class CommandResult:
    """How a shell command ended, and what it printed."""

    exit_code: int
    """128 plus the number of the signal, if one ended the command."""
    output: str
    """Both streams, free of secrets."""
    stdout: str = ""
    timed_out: bool = False
    cut: bool = False
    """Whether the middle of the output is missing."""
    stderr: str = ""


def command_environ(context: RunContext, extras: Mapping[str, str]) -> dict[str, str]:
    """The run's environment without the model's keys and ours, which `extras` may put back."""
    withheld, forge = withheld_in(context), context.run.forge
    withheld.update(FORGE_TOKENS if forge.in_use or forge.unsettled else ())
    environ = {
        name: value
        for name, value in context.environ.items()
        if name not in withheld and value != context.home.store
    }
    environ |= _UNATTENDED
    environ |= {name: context.secrets.reveal(value) for name, value in extras.items()}
    if context.run.settings.no_forge:
        from playbill_actors.processes.no_forge import without_forge

        environ = without_forge(environ, context.home)
    return environ | marked(context.environ, context.run.uid)


async def run_command(
    context: RunContext,
    command: str,
    *,
    directory: Path,
    env: Mapping[str, str] = {},
    timeout: float | None = None,
    sandbox: bool = False,
    on_output: _Sink | None = None,
    apart: bool = False,
    stdin: Path | None = None,
    unconfined: bool = False,
    policies: Sequence[Policy] | None = None,
    readable: Sequence[Path] = (),
    writable: Sequence[Path] = (),
    sourcing: Path | None = None,
) -> CommandResult:
    """Run a command with no terminal, and no input but the file `stdin`, until its shell exits.

    A timeout or a cancellation ends its whole process tree. What it leaves running in the
    background lives until the run stops. With `apart`, the result also has each stream alone.
    A sandbox shows it the `readable` and `writable` files, and does not hold it if it is
    `unconfined`. Its shell first loads the file `sourcing`.
    Raises OSError if it cannot start, and UsageError if a policy refuses it, or if a sandbox is
    wanted and cannot be had. A policy's own hook names the `policies` that bind it.
    """
    if "\0" in command:
        raise OSError("A command cannot hold a NUL character.")
    if not directory.is_dir():
        raise OSError(f"The folder {directory} does not exist.")
    environ, token = command_environ(context, env), os.urandom(8).hex()
    if policies := context.run.settings.policies if policies is None else policies:
        from playbill_actors.policy.commands import check_command

        check_command(policies, command, context.workspace, directory, environ.get("HOME", ""))
    environ |= marked(environ, token) | {"PWD": str(directory)}
    prelude = f". {shlex.quote(str(sourcing))}; " if sourcing else ""
    # The trap keeps the shell from replacing itself, so a marked process heads the tree.
    argv = [shutil.which("bash") or "/bin/sh", "-c", f"trap : EXIT; {prelude}{command}"]
    if (sandbox or context.run.settings.sandbox) and not unconfined:
        from playbill_actors.processes.sandbox import confine

        shown = [*readable, *filter(None, [sourcing])]
        argv = await confine(argv, context, directory, environ, shown, writable)
    known = context.env_files
    await known.survey(directory, command, environ.get("HOME", ""))

    output, stdout, stderr, live = Capture(), Capture(), Capture(), LiveOutput(on_output)
    with open(stdin or os.devnull, "rb") as given:
        process = await _start(argv, directory, environ, apart, given.fileno())
    streams = (each for each in (process.stdout, process.stderr) if isinstance(each, FdStream))
    pipes = [_Pipe(stream, context, directory, [output.add, live.add]) for stream in streams]
    if apart:
        pipes[0].sinks.append(stdout.add)
        pipes[1].sinks.append(stderr.add)
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(live.keep_sending)
            for pipe in pipes:
                nursery.start_soon(pipe.pump)
            # A background child can hold the pipe open for ever, so wait for the exit, not EOF.
            with trio.move_on_after(float("inf") if timeout is None else timeout):
                await process.wait()
            nursery.cancel_scope.cancel()
    finally:
        if unfinished := process.returncode is None:
            await _end_command(process, token)
        for pipe in pipes:
            pipe.finish()
        if not unfinished and (signal_group(process.pid, 0) or any(p.open for p in pipes)):
            context.lingering.add(token)
            context.nursery.start_soon(_outlive, context, process, token, pipes)
        else:
            for pipe in pipes:
                pipe.stream.close()
    await known.survey(directory, command, environ.get("HOME", ""))
    code, redact = process.returncode or 0, context.secrets.redact
    code = 128 - code if code < 0 else code
    texts = redact(output.text), redact(stdout.text)
    return CommandResult(code, *texts, unfinished, output.cut, redact(stderr.text))


async def _start(
    argv: list[str], directory: Path, environ: dict[str, str], apart: bool, stdin: int
) -> trio.Process:
    try:
        return await trio.lowlevel.open_process(
            argv,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if apart else subprocess.STDOUT,
            cwd=directory,
            env=environ,
            start_new_session=True,
        )
    except ValueError as error:
        raise OSError(f"The command or its environment is not valid: {error}.") from None


class _Pipe:
    """One stream of a command, as text that is free of secrets."""

    def __init__(
        self, stream: FdStream, context: RunContext, directory: Path, sinks: list[_Sink]
    ) -> None:
        self.stream, self.sinks, self.open = stream, sinks, True
        self._context, self._directory = context, directory
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""
        self._size = 0

    async def pump(self) -> None:
        while self.open:
            await trio.lowlevel.wait_readable(self.stream)
            self._read()
            if not self.sinks:
                # Nobody reads this any more, so a flood of it must not keep a core busy.
                await trio.sleep(0.01)

    def finish(self) -> None:
        """Take what was written before the exit. A child that goes on writing is not awaited."""
        for _ in range(32):
            if not self._read():
                break
        self._emit(self._context.secrets.redact(self._held + self._decoder.decode(b"", True)))
        self.sinks = []

    def _read(self) -> bool:
        try:
            chunk = os.read(self.stream.fileno(), _CHUNK)
        except BlockingIOError:
            return False
        self.open = bool(chunk)
        if chunk and self.sinks:
            if self._size < 4 * LIVE:
                # The command may be printing a .env that it has only just made. What is too late
                # to be logged live is redacted again at the end.
                self._context.env_files.learn_folder(self._directory)
            self._size += len(chunk)
            text = self._held + self._decoder.decode(chunk)
            safe, self._held = self._context.secrets.split_stream(text)
            self._emit(safe)
        return self.open

    def _emit(self, text: str) -> None:
        for sink in self.sinks:
            sink(text)


async def _outlive(
    context: RunContext, process: trio.Process, token: str, pipes: list[_Pipe]
) -> None:
    """Keep the pipes of what a command left behind from filling, and end it with the run."""
    lingers = True
    try:
        async with trio.open_nursery() as nursery:
            for pipe in pipes:
                nursery.start_soon(pipe.pump)
        while signal_group(process.pid, 0):
            await trio.sleep(2)
        lingers = False
        context.lingering.discard(token)
    finally:
        if lingers:
            await _end_command(process, token)
        for pipe in pipes:
            pipe.stream.close()


async def _end_command(process: trio.Process, token: str) -> None:
    with trio.CancelScope(shield=True):
        await trio.to_thread.run_sync(end_tree, token, GRACE, process.pid)
        signal_group(process.pid, signal.SIGKILL)
        await process.wait()


async def end_orphans(run_uid: str) -> int:
    """End the processes that an earlier holder of this run left on this machine, and count them."""
    return await trio.to_thread.run_sync(end_tree, run_uid, GRACE)
