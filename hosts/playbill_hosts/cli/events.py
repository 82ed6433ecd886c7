"""`playbill events`."""

import sys
from pathlib import Path

import click

from playbill_actors.runs.listing import tail
from playbill_events.codec import record_json
from playbill_events.errors import Damaged, StoreError
from playbill_hosts.cli.context import folder_option, stored_run
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import hint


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
        try:
            for record in store.records(info, after, info.head):
                print(record_json(record))
                after = record.seq
            while follow:
                sys.stdout.flush()
                if (records := tail(store, info, after)) is None:
                    break
                for record in records:
                    print(record_json(record))
                    after = record.seq
        except Damaged as damage:
            for record in store.remains(info, after):
                print(record_json(record))
            raise StoreError(
                f"Run {info.id} is damaged at event {damage.seq}: {damage.problem}. "
                "What was printed from there on is unchecked, and may have gaps."
            ) from None
    say_next(hint("show", info.id, does="sums them up"))
