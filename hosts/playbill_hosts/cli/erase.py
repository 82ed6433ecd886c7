"""`playbill erase`."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from playbill_actors.config.reading import read_stdin
from playbill_events.errors import RunHeld, UsageError
from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import home, named_runs
from playbill_hosts.cli.indexing import progress_bar
from playbill_hosts.cli.saying import LIST_RUNS, for_real, say, say_next
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.erasure import some_events
from playbill_projections.text import count, one_line, some_names

if TYPE_CHECKING:
    from playbill_hosts.erasing.eraser import Erased


@click.command("erase")
@click.argument("names", metavar="[RUN]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Every run and schedule.")
@click.option("-n", "--dry-run", is_flag=True, help="Say where the text is, and change nothing.")
def command(names: tuple[str, ...], everything: bool, dry_run: bool) -> int:
    """Take a secret out of the log for good. The text comes on stdin, or is asked for.

    A RUN is erased together with its parents and forks. The runs still verify, and say who erased
    from which events. Exits 4 if a run that has the text is live.

    \b
    Example:
      playbill erase --all < leaked.txt
    """
    from playbill_hosts.erasing.eraser import erase
    from playbill_hosts.erasing.sought import Sought

    if bool(names) == everything:
        raise UsageError("Name runs, or give --all. The text to erase comes on stdin.")
    with open_store(home().store) as store:
        named = {info.uid for info in named_runs(store, names)}
        if sys.stdin.isatty():
            sought = Sought(click.prompt("The text to erase", hide_input=True, err=True))
        else:
            sought = Sought(read_stdin("The text to erase"))
        with progress_bar("Searching") as progress:
            erased = erase(store, home(), sought, named or None, dry_run=dry_run, progress=progress)
        others = store.query("SELECT count(*) FROM runs")[0][0] - erased.searched if names else 0
        lines = [*_done(erased, dry_run), *_caveats(erased, others, dry_run)]
    for line in lines:
        click.echo(one_line(home().worded(sought.replaced(line)), 2000))
    for info, error in erased.refused:
        out = "" if isinstance(error, RunHeld) else f" `playbill prune {info.id}` removes it whole."
        line = f"Not erased from {info.id} or its forks. {error}{out}"
        say(sought.replaced(line))
    if erased.refused:
        say_next(Hint("", "Deal with the runs named above, and give the same command again."))
    elif dry_run and (erased.runs or erased.copies):
        say_next(for_real("erases it, given the same text"))
    elif erased.runs:
        say_next(hint("verify", erased.runs[0].info.id, does="shows that the run is intact"))
    else:
        say_next(
            hint("erase", "--all", "-n", does="looks in every run") if others > 0 else LIST_RUNS
        )
    return erased.exit_code


def _done(erased: "Erased", dry_run: bool) -> Iterator[str]:
    verb = "Would erase" if dry_run else "Erased"
    for each in erased.runs:
        files = f" Withheld: {some_names(each.files)}." if each.files else ""
        yield f"{verb} from {each.info.id}: {some_events(each.events)}.{files}"
    for place, times in Counter(erased.copies).items():
        yield f"{verb} from {place}{f' ({times} of them)' * (times > 1)}."
    if not (erased.runs or erased.refused):
        yield f"The text is in no event of the {count(erased.searched, 'run')} searched."


def _caveats(erased: "Erased", others: int, dry_run: bool) -> Iterator[str]:
    if others > 0:
        yield f"{count(others, 'other run')} went unsearched. --all covers every run."
    if erased.left:
        yield f"These still have the text, and are yours to change: {some_names(erased.left)}."
    if erased.runs and not dry_run:
        yield (
            "Workspaces, git commits, earlier exports, backups and the model's vendor may still "
            "have it, so revoke the secret too."
        )
