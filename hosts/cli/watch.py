"""`playbill watch`."""

import click

from playbill.hosts.cli.context import home, stored_run


@click.command("watch")
@click.argument("name", metavar="RUN", default="last")
@click.pass_context
def command(context: click.Context, name: str) -> None:
    """Open a run in the dashboard, live or finished, whichever process it belongs to.

    Leaving does not stop a run of another process.

    \b
    Example:
      playbill watch last
    """
    from playbill.hosts.dashboard.launch import open_dashboard

    with stored_run(name, anywhere=True) as (_, info):
        context.exit(open_dashboard(home(), info))
