"""`playbill cancel`."""

from pathlib import Path

import click

from playbill_actors.protocol.frames import Abort, Cancel
from playbill_actors.runs.names import user_name
from playbill_hosts.cli.context import folder_option, stored_run
from playbill_hosts.cli.saying import say_next
from playbill_hosts.cli.steering import deliver
from playbill_hosts.terminal.hints import hint


@click.command("cancel")
@click.argument("run")
@click.option("--turn", is_flag=True, help="End only the running turn.")
@folder_option
def command(run: str, turn: bool, folder: Path | None) -> None:
    """Stop RUN, wherever it runs. It ends as aborted, and can be resumed.

    \b
    Example:
      playbill cancel last
    """
    with stored_run(run, anywhere=False, folder=folder) as (store, info):
        deliver(store, info, Cancel() if turn else Abort(f"cancelled by {user_name()}"))
        print(f"Cancelled {'the turn of ' * turn}{info.id}.")
    if turn:
        say_next(hint("watch", info.id, does="follows it"))
    else:
        say_next(hint("resume", info.id, does="takes it up again, once it has stopped"))
