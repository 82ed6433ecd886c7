"""`playbill land`."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
from attrs import asdict

from playbill_events.errors import UsageError
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import dir_option, home, named_runs
from playbill_hosts.cli.saying import say, say_next, say_next_for
from playbill_hosts.landing.results import Result, exit_code, totals
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.text import one_line, some_names


@click.command("land")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--batch", metavar="NAME", help="Every run of this batch that has succeeded.")
@click.option("--fix", is_flag=True, help="Have its agent mend a conflict or a failed check.")
@click.option("--pr", is_flag=True, help="Push its branch and open a pull request instead.")
@click.option("--json", "as_json", is_flag=True, help="Print an array, with an object a run.")
@dir_option("The checkout to land in.", exists=True, file_okay=False)
def command(
    runs: tuple[str, ...],
    batch: str | None,
    fix: bool,
    pr: bool,
    as_json: bool,
    folder: Path | None,
) -> int:
    """Put each RUN on the current branch as one commit, and remove its worktree and branch.

    Its checks run again first, on the merged files, in a folder of their own. A conflict, a
    failed check or an uncommitted change in the way leaves that run and your checkout as they
    were; the others land, and the exit code is 1.

    \b
    Examples:
      playbill land last
      playbill land --batch night --fix
      playbill land last --pr
    """
    if fix and pr:
        raise UsageError(
            "--fix mends a landing on your own branch, so it cannot go with --pr. Choose one."
        )
    if pr:
        from playbill_hosts.landing.proposing import propose as land
    elif fix:
        from playbill_hosts.landing.fixing import land_and_fix as land
    else:
        from playbill_hosts.landing.lander import land

    here = (folder or Path()).resolve()
    with open_store(home().store) as store:
        infos = chosen_runs(store, runs, batch, here)
        landing = land(store, home(), infos, here, named=batch is None, say=say)
        results = _print_json(landing) if as_json else print_results(landing)
    where = ["-C", str(here)] * bool(folder)
    left = [each for each in results if each.outcome in ("refused", "held", "skipped")]
    if not fix and (stuck := [each.run for each in results if each.is_fixable]):
        whom = "it back to its agent" if len(stuck) == 1 else "them back to their agents"
        which = ["--batch", batch] if batch else stuck
        say_next(hint("land", *which, *where, "--fix", does=f"hands {whom}"), needed=not as_json)
    elif batch and left:
        say_next(hint("fleet", batch, does="shows what the others need"))
    elif left and left[0].obstacle == "uncommitted":
        again = (left[0].run, *where, *["--fix"] * fix, *["--pr"] * pr)
        say_next(hint("land", *again, does="tries again, once those changes are put aside"))
    elif not left and (done := _what_was_done(results, infos, here)):
        say_next(done)
    else:
        say_next_for((left or results)[0].run)
    return exit_code(results)


def _what_was_done(results: list[Result], infos: list[RunInfo], here: Path) -> Hint | None:
    from playbill_hosts.landing.places import repository_for

    if pulls := [each.pull_request for each in results if each.pull_request]:
        return Hint("", f"Review {some_names(pulls, 3)}")
    if not (landed := [each.run for each in results if each.outcome == "landed"]):
        return None
    top = repository_for(next(i for i in infos if i.id in landed), here, home()).top
    where = ["-C", top] * (not Path.cwd().is_relative_to(top))
    log = (*where, "log", "--stat", f"-{len(landed)}")
    return hint(*log, does="shows what has landed", program="git")


def _print_json(coming: Iterable[Result]) -> list[Result]:
    results: list[Result] = []
    try:
        results.extend(coming)
    finally:
        # What has landed is reported even if the rest is stopped.
        if results:
            print(json.dumps([asdict(result) for result in results]))
    return results


def chosen_runs(store: Store, names: Sequence[str], batch: str | None, here: Path) -> list[RunInfo]:
    from playbill_hosts.landing.review import batch_runs

    if bool(names) == (batch is not None):
        raise UsageError("Name runs, or give --batch NAME. `playbill runs` lists the runs.")
    return named_runs(store, names, here) if batch is None else batch_runs(store, batch)


def print_results(coming: Iterable[Result]) -> list[Result]:
    """A line for each as it comes, and the totals if there are several."""
    results = []
    for result in coming:
        results.append(result)
        lead = "Refused. " if result.outcome == "refused" else ""
        print(f"{result.run} ({one_line(result.title, 50)}): {lead}{result.message}")
        for note in result.notes:
            print(f"  {note}")
        sys.stdout.flush()
    if len(results) > 1:
        print(totals(results))
    return results
