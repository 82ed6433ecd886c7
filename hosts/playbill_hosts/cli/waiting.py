"""Waits for queued runs, for `submit --wait` and a `resume` of many."""

import click

from playbill_events.store.base import Store
from playbill_hosts.cli.saying import say_next, say_next_for
from playbill_hosts.fleet import progress
from playbill_hosts.terminal.hints import hint


def wait_for(store: Store, uids: list[str]) -> int:
    """Show their progress and how they ended, and return the exit code."""
    progress.follow(store, uids)
    runs = progress.summaries(store, uids)
    click.echo("\n".join(progress.conclusion(runs)), err=True)
    batches = {run["batch"] for run in runs}
    if len(batches) == 1 and (batch := batches.pop()):
        say_next(hint("fleet", batch, does="shows what each run needs"))
    elif runs:
        say_next_for(min(runs, key=lambda run: run["status"] == "success")["id"])
    return progress.exit_code(runs)
