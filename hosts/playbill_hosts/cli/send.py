"""`playbill send`."""

import os
import sys
from pathlib import Path

import click

from playbill_actors.commands.names import split_call
from playbill_actors.commands.vetting import vet_scripted
from playbill_actors.protocol.frames import Inject, Submit
from playbill_actors.runs.listing import fold_run
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import folder_option, home, stored_run
from playbill_hosts.cli.steering import acknowledge, deliver


@click.command("send")
@click.argument("run")
@click.argument("text")
@click.option("--now", is_flag=True, help="Join the running turn instead of waiting for its end.")
@folder_option
def command(run: str, text: str, now: bool, folder: Path | None) -> None:
    """Put a message in the input queue of RUN, wherever it runs. It may be a /command.

    \b
    Example:
      playbill send last "Leave the public API alone" --now
    """
    with stored_run(run, anywhere=False, folder=folder) as (store, info):
        obstacle = deliver(store, info, Inject(text) if now else _message(text, store, info))
        acknowledge(store, info, "Sent.", obstacle)


def _message(text: str, store: Store, info: RunInfo) -> Submit:
    """A person can type a refused `/word` again, and a script cannot."""
    if sys.stdin and sys.stdin.isatty() and sys.stdout.isatty():
        return Submit(text, strict=True)
    if split_call(text):
        settings = fold_run(store, info).settings
        if warning := vet_scripted(text, settings, home(), os.environ):
            click.echo(f"Warning: {warning}", err=True)
    return Submit(text)
