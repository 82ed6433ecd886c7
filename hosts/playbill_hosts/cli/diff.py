"""`playbill diff`"""

import sys
from collections.abc import Iterable

import click

from playbill_actors.runs.listing import UpToDamage
from playbill_events.base import Record
from playbill_events.errors import UsageError, quoted
from playbill_events.tries import TryMeasured
from playbill_hosts.cli.context import stored_run
from playbill_hosts.cli.saying import say, say_next, say_next_for
from playbill_hosts.terminal.hints import hint
from playbill_projections.changes import Changes
from playbill_projections.open_writes import Writes
from playbill_projections.patches import Patch
from playbill_projections.text import printable, some_names

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command("diff")
@click.argument("run")
@click.argument("other", metavar="[OTHER_RUN]", required=False)
@click.option("--try", "item", metavar="PATH", help="The patch of one try, such as 'task[1]'.")
def command(run: str, other: str | None, item: str | None) -> None:
    """Print a run's changes to files as a patch, or compare two runs.

    The patch leaves out what people changed while the run went on. With two runs, it shows where
    they part and how their results differ.

    \b
    Examples:
      playbill diff last | git -C ../clone apply
      playbill diff r1 r1-fork
    """
    with stored_run(run, anywhere=True) as (store, info):
        if item is not None:
            if other is not None:
                raise UsageError("--try shows one try of one run. Leave out the other run.")
            print_patch(_patch_of_try(store.records(info), item))
            say_next(hint("diff", info.id, does="shows what the whole run changed"))
            return
        if other is not None:
            from playbill_projections.comparison import compare

            with stored_run(other, anywhere=True) as (_, second):
                summary, patch = compare(store.records(info), store.records(second), store.blob)
            click.echo(summary, nl=False)
            print_patch(patch)
            say_next_for(second.id, but="diff")
            return
        changes, writes, sound = Changes(), Writes(), UpToDamage()
        for record in sound(store.records(info)):
            changes.evolve(record)
            writes.evolve(record)
        patch = changes.patch(store.blob)
    print_patch(patch)
    sound.report()
    if writes.unrecorded:
        say("A write is in flight, so this is the quiet point before it.")
    elif patch.notes and not patch.files:
        say(f"Run {info.id} has no change that a patch can show.")
    elif not patch.files:
        say(f"Run {info.id} leaves no file changed.")
    say_next_for(info.id, but="diff")


def _patch_of_try(records: Iterable[Record], item: str) -> Patch:
    tries = {each.actor: each.event for each in records if isinstance(each.event, TryMeasured)}
    if (found := tries.get(item)) is None:
        known = f"Choose from: {some_names([*tries])}." if tries else "It has finished none."
        raise UsageError(f"The run has no try {quoted(item)}. {known}")
    notes = () if found.files else (found.error or f"{item} changed no file.",)
    text = f"{found.patch}\n" if found.patch else ""
    return Patch(text.encode(errors="replace"), text, (), notes)


def print_patch(patch: Patch) -> None:
    if sys.stdout.isatty():
        # Spelling out the escape character shows colour codes, which `printable` would drop.
        for line in printable(patch.text.replace("\x1b", "\\x1b")).splitlines():
            click.secho(line, fg=_COLOURS.get(line[:1]), bold=line.startswith("diff ") or None)
    else:
        click.echo(patch.data, nl=False)
    say(*patch.notes)
