"""`playbill worker`."""

import math
import os
import socket
import sys
from datetime import datetime
from pathlib import Path

import click

from playbill_events.signing import signing_key
from playbill_hosts.cli.context import home
from playbill_hosts.cli.options import read_answers
from playbill_hosts.fleet.access import fleet_store
from playbill_projections.text import one_line


@click.command("worker")
@click.option(
    "--concurrency", type=click.IntRange(1, 1000), default=4, metavar="N", help="Runs at a time; 4."
)
@click.option("--drain", is_flag=True, help="Exit once no run is queued or running.")
@click.option("--tidy", is_flag=True, help="Delete a run's clone once the run has succeeded.")
@click.option("--machine", metavar="NAME", help="This machine's name; by default its host name.")
@click.option(
    "--answers",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Scripted answers for every run, JSON or TOML.",
)
def command(
    concurrency: int, drain: bool, tidy: bool, machine: str | None, answers: Path | None
) -> None:
    """Take queued runs, with this machine's keys. SIGTERM or ctrl+c hands them back.

    \b
    Example:
      PLAYBILL_STORE=postgresql://playbill@db/fleet playbill worker --concurrency 8
    """
    signing_key(home().data, os.environ)
    scripted = read_answers(answers) if answers else {}
    name = one_line(machine or socket.gethostname())
    with fleet_store(home()) as store:
        from playbill_hosts.api.abort import AbortSignal
        from playbill_hosts.fleet.attending import Attendant
        from playbill_hosts.fleet.jobs import open_queue
        from playbill_hosts.fleet.worker import work
        from playbill_hosts.terminal.headless import write_lines

        def say(text: str) -> None:
            write_lines(sys.stdout, [f"{datetime.now():%H:%M:%S} {one_line(text, 400)}"])

        with open_queue(store, patience=math.inf) as queue:
            attendant = Attendant(queue, home(), name, AbortSignal(), say, scripted, tidy)
            work(attendant, concurrency, drain=drain)
