"""Runs a program for a command line that has no dashboard."""

import os
import signal
import sys
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import suppress
from typing import Any, TextIO

import trio

from playbill.actors.host.port import FrontendPort
from playbill.actors.orders import ProgramInput
from playbill.events.base import Record
from playbill.events.codec import record_json
from playbill.events.errors import PlaybillError
from playbill.hosts.abort import AbortSignal
from playbill.hosts.account import Account, closing
from playbill.hosts.api import run_program
from playbill.hosts.results import ProgramOutcome

EXIT_CODES = {"success": 0, "failed": 1, "aborted": 1, "waiting": 3}


def write_lines(stream: TextIO, lines: Iterable[str]) -> None:
    """A reader that has gone must not stop a run, so from then on the lines go nowhere."""
    if text := "".join(f"{line}\n" for line in lines):
        try:
            stream.write(text)
            stream.flush()
        except OSError:
            with suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())


def run_headless(
    program: str | None,
    orders: ProgramInput,
    *,
    as_json: bool = False,
    narrate: bool = True,
    conclude: bool = True,
    frontends: Sequence[FrontendPort] = (),
    credentials: Any = None,
    command: str = "playbill",
) -> int:
    """Return the exit code. Without `narrate`, a frontend tells the story itself.

    Without `conclude` too, nothing at all is printed.
    """
    account, abort, caught = Account(), AbortSignal(), list[int]()

    def observe(records: list[Record]) -> None:
        told = (line for record in records for line in account.lines(record))
        write_lines(sys.stdout, map(record_json, records) if as_json else told)

    async def watch_signals(numbers: AsyncIterator[int]) -> None:
        async for number in numbers:
            caught.append(number)
            abort.abort(signal.Signals(number).name)
            if len(caught) > 2:
                os._exit(128 + number)

    async def run() -> ProgramOutcome | PlaybillError:
        wanted = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            wanted.append(signal.SIGHUP)
        with trio.open_signal_receiver(*wanted) as numbers:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(watch_signals, numbers)
                try:
                    return await run_program(
                        program,
                        orders,
                        credentials=credentials,
                        signal=abort,
                        frontends=frontends,
                        _observer=observe if narrate or as_json else None,
                    )
                except PlaybillError as error:
                    return error
                finally:
                    nursery.cancel_scope.cancel()

    outcome = trio.run(run)
    if isinstance(outcome, PlaybillError):
        raise outcome
    if conclude and not (as_json and outcome.outcome == "success"):
        write_lines(sys.stderr if as_json else sys.stdout, closing(outcome, command))
    if caught and outcome.outcome == "aborted":
        return 128 + caught[0]
    return EXIT_CODES[outcome.outcome]
