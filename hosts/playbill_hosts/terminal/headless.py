"""Runs a program for a command line that has no dashboard."""

import os
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, redirect_stdout
from typing import Any

import trio

from playbill_actors.protocol.port import FrontendPort
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runtime.committing import reserve_loop
from playbill_events.base import Record
from playbill_events.codec import record_json
from playbill_events.errors import PlaybillError, exit_code_of
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.api.ending import wait_for_no_reader, write_lines
from playbill_hosts.api.results import ProgramOutcome
from playbill_hosts.api.running import run_program
from playbill_hosts.terminal.closing import closing
from playbill_hosts.terminal.hints import as_typed
from playbill_hosts.terminal.plain_log import PlainLog


@asynccontextmanager
async def catching_signals(stop: Callable[[str], None]) -> AsyncIterator[list[int]]:
    """Call `stop` with the name of each signal to end, and list their numbers.

    The third one ends the process at once. Under `nohup`, a hang-up stays ignored.
    """
    caught: list[int] = []

    async def listen(numbers: AsyncIterator[int]) -> None:
        async for number in numbers:
            caught.append(number)
            stop(signal.Signals(number).name)
            if len(caught) > 2:
                os._exit(128 + number)

    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        wanted.append(signal.SIGHUP)
    with trio.open_signal_receiver(*wanted) as numbers:
        wait_for_no_reader(*wanted)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(listen, numbers)
            yield caught
            nursery.cancel_scope.cancel()


def until_signalled(serve: Callable[[trio.Event], Awaitable[None]]) -> int:
    """Run `serve`, whose event is set by a signal, and return the exit code."""

    async def run() -> int:
        stop = trio.Event()
        async with catching_signals(lambda name: stop.set()) as caught:
            await serve(stop)
        return 128 + caught[0] if caught else 0

    return trio.run(run)


def run_headless(
    program: str | None,
    options: ProgramInput,
    *,
    as_json: bool = False,
    narrate: bool = True,
    conclude: bool = True,
    frontends: Sequence[FrontendPort] = (),
    credentials: Any = None,
    command: str = "playbill",
    on_success: Callable[[str], None] | None = None,
) -> int:
    """Return the exit code. Without `narrate`, a frontend tells the story itself.

    Without `conclude` too, nothing at all is printed. `on_success` is given the run's id.
    """
    plain_log, abort, stdout = PlainLog(), AbortSignal(), sys.stdout

    def observe(records: list[Record]) -> None:
        told = (line for record in records for line in plain_log.lines(record))
        write_lines(stdout, map(record_json, records) if as_json else told)

    async def run() -> tuple[ProgramOutcome | PlaybillError, list[int]]:
        outcome: ProgramOutcome | PlaybillError
        if not frontends:
            reserve_loop()
        async with catching_signals(abort.abort) as caught:
            try:
                outcome = await run_program(
                    program,
                    options,
                    credentials=credentials,
                    signal=abort,
                    frontends=frontends,
                    _observer=observe if narrate or as_json else None,
                )
            except PlaybillError as error:
                outcome = error
        return outcome, caught

    # What a tool in Python prints must not land among the records.
    with redirect_stdout(sys.stderr if as_json else stdout):
        outcome, caught = trio.run(run)
    if isinstance(outcome, PlaybillError):
        raise outcome
    if conclude and not (as_json and outcome.outcome == "success"):
        stream = sys.stderr if as_json else sys.stdout
        write_lines(stream, closing(outcome, as_typed(command) if stream.isatty() else command))
    if on_success and outcome.outcome == "success":
        on_success(outcome.run_id)
    if caught and outcome.outcome == "aborted":
        return 128 + caught[0]
    return exit_code_of(outcome.outcome)
