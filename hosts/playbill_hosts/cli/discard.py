"""`playbill discard`."""

from pathlib import Path

import click

from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import folder_option, home
from playbill_hosts.cli.land import chosen_runs, print_results
from playbill_hosts.cli.saying import LIST_RUNS, say_next
from playbill_hosts.landing.results import exit_code
from playbill_hosts.terminal.hints import hint


@click.command("discard")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--batch", metavar="NAME", help="Every run of this batch that has not landed.")
@click.option("--force", is_flag=True, help="Also remove files and commits that the log lacks.")
@folder_option
def command(runs: tuple[str, ...], batch: str | None, force: bool, folder: Path | None) -> int:
    """Remove the worktree and the branch of each RUN, and keep its log.

    A run that is live, or whose worktree or branch holds something that the log lacks, is left
    as it is.

    \b
    Examples:
      playbill discard night-07
      playbill discard --batch night
    """
    from playbill_hosts.landing.discarding import discard

    with open_store(home().store) as store:
        infos = chosen_runs(store, runs, batch, (folder or Path()).resolve())
        results = print_results(discard(store, home(), infos, force=force))
    if kept := next((each for each in results if each.outcome in ("refused", "held")), None):
        say_next(hint("show", kept.run, does="says how that run stands"))
    else:
        say_next(hint("fleet", batch, does="shows what is left") if batch else LIST_RUNS)
    return exit_code(results)
