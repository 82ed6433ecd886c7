"""`playbill watch`."""

from pathlib import Path

import click

from playbill_hosts.cli.context import folder_option, home, identity, stored_run


@click.command("watch")
@click.argument("run", default="last")
@folder_option
def command(run: str, folder: Path | None) -> int:
    """Open RUN in the dashboard, live or finished, whichever process holds it.

    Leaving does not stop a run of another process.

    \b
    Example:
      playbill watch last
    """
    with stored_run(run, folder=folder) as (_, info):
        from playbill_hosts.dashboard.launch import open_dashboard

        return open_dashboard(home(), info, identity())
