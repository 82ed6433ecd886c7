"""`playbill salvage`."""

from pathlib import Path

import click

from playbill_events.errors import UsageError
from playbill_events.salvage import salvage
from playbill_hosts.cli.context import home
from playbill_hosts.cli.saying import LIST_RUNS, say_next
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count, one_line


@click.command("salvage")
def command() -> None:
    """Copy what can still be read from a damaged store.db into a new one.

    The damaged file is kept beside it. Stop every other Playbill of this home first.

    \b
    Example:
      playbill salvage
    """
    location = home().store
    if "://" in location:
        raise UsageError("This is for a SQLite store. Restore a PostgreSQL one from its backup.")
    if (saved := salvage(Path(location).resolve())) is None:
        click.echo(f"The file {location} is sound, so nothing was done.")
        say_next(hint("doctor", does="looks for other faults"))
        return
    damaged = {run: damage for run, damage in saved.runs.items() if damage}
    click.echo(f"Saved {count(len(saved.runs) - len(damaged), 'run')} whole.")
    for run, damage in damaged.items():
        click.echo(one_line(f"Run {run} is damaged at event {damage.seq}: {damage.problem}.", 400))
    click.echo(f"Any other run is lost. The damaged file is kept as {saved.kept}.")
    say_next(LIST_RUNS)
