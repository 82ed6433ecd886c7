"""`playbill prune`."""

import sys

import click

from playbill_actors.runs.pruning import prune, sweep
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import home, named_runs
from playbill_hosts.cli.filters import Filters, filter_options, moment, select_runs
from playbill_hosts.cli.saying import LIST_RUNS, for_real, say_next
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count, one_line

DEFAULT_AGE = "30d"
WORTH_COMPACTING = 0.01
"""The share of a store that must be free, since compacting writes all of it anew."""


@click.command("prune")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--older-than", metavar="AGE", help="Idle for this long: 12h, 7d, or a date.")
@filter_options
@click.option("-n", "--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
def command(
    names: tuple[str, ...], older_than: str | None, filters: Filters, dry_run: bool
) -> None:
    """Remove old runs, and the blobs that no other run shares, and give back the disk space.

    With no RUN and no filter, lists the runs that have been idle for 30 days, and removes them
    only if you agree in a terminal. Live and queued runs stay, as do those that a fork stands on.
    A waiting run goes only if you name it or give --status waiting.

    \b
    Example:
      playbill prune --older-than 14d --status success --dry-run
    """
    if names and (filters or older_than is not None):
        raise UsageError("Give either runs by name or filters, not both.")
    unchosen = older_than is None and not (names or filters)
    with open_store(home().store) as store:
        named = named_runs(store, names)
        chosen = named or _select(store, filters, DEFAULT_AGE if unchosen else older_than)
        if unchosen and not dry_run:
            chosen = _go_through(store, chosen, waiting_too=False, dry_run=True)
            if chosen and not _agreed(len(chosen)):
                click.echo("Removed nothing.")
                unasked = ("prune", "--older-than", DEFAULT_AGE)
                say_next(hint(*unasked, does="removes them without asking"), needed=True)
                return
        waiting_too = bool(names) or "waiting" in filters.statuses
        removed = _go_through(store, chosen, waiting_too=waiting_too, dry_run=dry_run)
        runs = count(len(removed), "run")
        if dry_run:
            click.echo(f"Would remove {runs}, and the blobs that no other run shares.")
        else:
            click.echo(f"Removed {runs} and {count(sweep(store), 'blob')}.")
            store.compact(WORTH_COMPACTING)
    say_next(for_real("removes them") if dry_run and removed else LIST_RUNS)


def _go_through(
    store: Store, chosen: list[RunInfo], *, waiting_too: bool, dry_run: bool
) -> list[RunInfo]:
    """Say what becomes of each run, and return those that go."""
    from playbill_actors.processes.exports import exports_of
    from playbill_actors.runtime.context import copies_of
    from playbill_actors.workspace.spares import Spares
    from playbill_hosts.landing.discarding import drop_copies

    gone = []
    with_copies = (info for info in chosen if copies_of(home(), info.uid).is_dir())
    tries = {} if dry_run else {info.uid: _tries_of(store, info) for info in with_copies}
    for result in prune(store, chosen, waiting_too=waiting_too, dry_run=dry_run):
        if not (result.kept_because or dry_run):
            Spares(home(), result.info.uid).drop()
            exports_of(home(), result.info.uid).unlink(missing_ok=True)
            drop_copies(home(), result.info.uid, tries.get(result.info.uid, ()))
        gone += [] if result.kept_because else [result.info]
        verb = "Kept" if result.kept_because else "Would remove" if dry_run else "Removed"
        click.echo(f"{verb} {result.info.id}: {result.kept_because or _about(result.info)}")
        if not result.kept_because and (worktree := home().worktrees / result.info.id).is_dir():
            stays = f"  Its worktree {worktree} and its branch stay"
            click.echo(f"{stays}: `git worktree remove` and `git branch -D` remove them.")
        if (
            not (result.kept_because or dry_run)
            and (left := copies_of(home(), result.info.uid)).is_dir()
        ):
            click.echo(f"  Its working copies in {left} stay, since they may hold unmerged work.")
    return gone


def _tries_of(store: Store, info: RunInfo) -> set[str]:
    from playbill_hosts.landing.history import History

    try:
        return History.read(store, info).tries
    except PlaybillError:
        return set()


def _agreed(runs: int) -> bool:
    question = f"Remove {count(runs, 'run')} for good?"
    return sys.stdin.isatty() and sys.stdout.isatty() and click.confirm(question)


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
