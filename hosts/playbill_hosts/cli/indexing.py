"""The progress bar of the commands that read many logs."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import click

from playbill_hosts.history.catching_up import Progress

QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(doing: str = "Indexing") -> Iterator[Progress]:
    """It appears only if the work takes long. Where stderr is no terminal, it is one line."""
    began, bar = time.monotonic(), None

    def advance(done: int, total: int) -> None:
        nonlocal bar
        if bar is None and done < total and time.monotonic() - began > QUIET_SECONDS:
            label = f"{doing} {total:,} events"
            bar = stack.enter_context(click.progressbar(length=total, label=label, file=sys.stderr))
        if bar is not None:
            bar.update(done - bar.pos)

    with ExitStack() as stack:
        yield advance
