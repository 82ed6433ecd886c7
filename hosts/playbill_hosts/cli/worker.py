"""`playbill worker`."""

import math
import os
import socket
from pathlib import Path

import click

from playbill_actors.runs.options import ProgramInput
from playbill_events.signing import signing_key
from playbill_hosts.background.brief import Brief, Until
from playbill_hosts.background.handover import SLOTS
from playbill_hosts.background.registry import Card, Registry, our_release
from playbill_hosts.cli.context import home
from playbill_hosts.cli.options import read_answers
from playbill_hosts.cli.saying import say_next
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.attending import Attendant
from playbill_hosts.fleet.local import starting
from playbill_hosts.fleet.local.service import unit
from playbill_hosts.notices.urls import check_urls, urls_of
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.text import one_line


@click.command("worker")
@click.option(
    "--concurrency",
    type=click.IntRange(1, 1000),
    default=SLOTS,
    metavar="N",
    help=f"Runs at a time; {SLOTS}.",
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
@click.option("--notify", metavar="URL", multiple=True, help="An Apprise URL to send notices to.")
@click.option("--systemd", is_flag=True, help="Only print a user unit that starts a worker.")
def command(
    concurrency: int,
    drain: bool,
    tidy: bool,
    machine: str | None,
    answers: Path | None,
    notify: tuple[str, ...],
    systemd: bool,
) -> None:
    """Take queued runs. SIGTERM or ctrl+c hands them back.

    On the local store one starts by itself whenever work is queued. On PostgreSQL, start one on
    each machine; it uses that machine's keys.

    \b
    Example:
      PLAYBILL_STORE=postgresql://db/fleet playbill worker --concurrency 8
    """
    if systemd:
        print(unit(home(), os.environ), end="")
        saved = "Save it as ~/.config/systemd/user/playbill-worker.service, and run"
        say_next(Hint("", f"{saved} `systemctl --user enable --now playbill-worker`."))
        return
    signing_key(home().data, os.environ)
    check_urls(urls_of(ProgramInput(home=home(), notify=notify)), home(), os.environ)
    scripted = read_answers(answers) if answers else {}
    name = one_line(machine or socket.gethostname())
    if home().is_local:
        own, listener = (registry := Registry(home().store)).listen()
        registry.show(card := Card(own, f"{name}:{os.getpid()}", concurrency, our_release()))
        until: Until = "drained" if drain else "stopped"
        starting.work(Brief(home(), card, until, scripted, tidy, [*notify]), listener)
    else:
        with open_queue(home(), patience=math.inf) as queue:
            from playbill_hosts.fleet.postgres.worker import work

            work(Attendant(queue, home(), name, scripted, tidy, notify), concurrency, drain=drain)
    say_next(hint("fleet", does="shows what is done, and what is left"))
