"""`playbill events`."""

import sys
from pathlib import Path

import click

from playbill_actors.runs.listing import tail
from playbill_events.codec import record_json
from playbill_hosts.cli.context import folder_option, stored_run


@click.command("events")
@click.argument("run")
@click.option("-f", "--follow", is_flag=True, help="Go on printing until the run stops.")
@click.option(
    "--after", type=click.IntRange(min=0), default=0, metavar="SEQ", help="Start past it."
)
@click.option("--json", is_flag=True, expose_value=False, hidden=True)
@folder_option
def command(run: str, follow: bool, after: int, folder: Path | None) -> None:
    """Print the events of RUN, one JSON record a line.

    \b
    Example:
      playbill events last --follow | jq -r .type
    """
    with stored_run(run, folder=folder) as (store, info):
        while follow or after < info.head:
            if (records := tail(store, info, after)) is None:
                return
            for record in records:
                print(record_json(record))
                after = record.seq
            sys.stdout.flush()
