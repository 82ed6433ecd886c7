"""`playbill cancel`."""

from pathlib import Path

import click

from playbill_actors.protocol.frames import Abort, Cancel
from playbill_actors.runs.names import user_name
from playbill_hosts.cli.context import folder_option, stored_run
from playbill_hosts.cli.steering import deliver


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
