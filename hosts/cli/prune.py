"""`playbill prune`."""

from pathlib import Path

import click

from playbill.actors.pruning import prune
from playbill.events.errors import StoreError, UsageError
from playbill.events.evidence import UNREADABLE
from playbill.events.store.base import Store
from playbill.events.store.opening import find_run, open_store
from playbill.events.store.rows import RunInfo
from playbill.hosts.cli.context import home
from playbill.hosts.cli.filters import Filters, filter_options, moment, select_runs
from playbill.projections.text import count, one_line

DEFAULT_AGE = "30d"


@click.command("prune")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--older-than", metavar="AGE", help="Idle for this long: 12h, 7d, or a date.")
@filter_options
@click.option("-n", "--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def command(
    names: tuple[str, ...], older_than: str | None, filters: Filters, dry_run: bool
) -> None:
    """Remove old runs, and the blobs that no other run shares.

    With no RUN and no filter, removes the runs that have been idle for 30 days. Live and queued
    runs stay, as do those that a fork stands on. A waiting run goes only if you name it or
    give --status waiting.

    \b
    Example:
      playbill prune --older-than 14d --status success --dry-run
    """
    if names and (filters or older_than is not None):
        raise UsageError("Give either runs by name or filters, not both.")
    if older_than is None and not (names or filters):
        older_than = DEFAULT_AGE
    with open_store(home().store) as store:
        named = [find_run(store, name, Path().resolve(), anywhere=False) for name in names]
        chosen, removed = named or _select(store, filters, older_than), 0
        waiting_too = bool(names) or "waiting" in filters.statuses
        for result in prune(store, chosen, waiting_too=waiting_too, dry_run=dry_run):
            removed += not result.kept_because
            verb = "Kept" if result.kept_because else "Would remove" if dry_run else "Removed"
            click.echo(f"{verb} {result.info.id}: {result.kept_because or _about(result.info)}")
        runs = count(removed, "run")
        if dry_run:
            click.echo(f"Would remove {runs}, and the blobs that no other run shares.")
        else:
            click.echo(f"Removed {runs} and {count(_sweep(store), 'blob')}.")


def _sweep(store: Store) -> int:
    try:
        return store.sweep()
    except UNREADABLE:
        raise StoreError(
            "No blob was removed, because a remaining run has an event that cannot be read. "
            "`playbill verify RUN` finds it."
        ) from None


def _select(store: Store, filters: Filters, older_than: str | None) -> list[RunInfo]:
    runs = select_runs(store, filters)
    if older_than is not None:
        age = f"{older_than}d" if older_than.isdigit() and len(older_than) < 6 else older_than
        cutoff = moment(age, "--older-than")
        runs = [info for info in runs if info.summary["updated"] < cutoff]
    return runs


def _about(info: RunInfo) -> str:
    program, status = info.summary.get("program") or "agent", info.summary.get("status")
    return one_line(f"{program}, {status}, {info.created[:10]}")
