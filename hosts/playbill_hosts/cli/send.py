"""`playbill send`."""

from pathlib import Path

import click

from playbill_actors.protocol.frames import Inject, Submit
from playbill_hosts.cli.context import folder_option, stored_run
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
        obstacle = deliver(store, info, Inject(text) if now else Submit(text, strict=True))
        acknowledge(store, info, "Sent.", obstacle)
