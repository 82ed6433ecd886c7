"""What a command says beside its output, on stderr: news, warnings, and what to do next."""

from collections.abc import Iterable, Iterator

import click

from playbill_events.errors import addressed_to
from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import home, identity
from playbill_hosts.terminal.hints import Hint, hint, write_hints
from playbill_projections.text import one_line

LIST_RUNS = hint("runs", does="lists the runs")


def say(*lines: str) -> None:
    for line in lines:
        click.echo(one_line(addressed_to(identity().name, line), 2000), err=True)


def warn(text: str) -> None:
    say(f"Warning: {text}")


def say_next(*hints: Hint, needed: bool = False) -> None:
    """Every command ends with this. With `needed`, work is left, and a log is told too."""
    write_hints(hints, identity().name, needed=needed)


def say_next_for(run_id: str, *, but: str = "") -> None:
    """The same, with whatever suits the state of a run, except for the command `but`."""
    write_hints(_hints_for(run_id, but), identity().name)


def _hints_for(run_id: str, but: str) -> Iterator[Hint]:
    from playbill_hosts.landing.advice import run_hints

    with open_store(home().store) as store:
        hints = [each for info in store.named(run_id)[:1] for each in run_hints(store, info)]
    yield from [each for each in hints if each.arguments.split()[0] != but] or [LIST_RUNS]


def for_real(does: str) -> Hint:
    """The command that is running, without its `--dry-run`."""
    typed: Iterable[str] = click.get_current_context().meta["typed"]
    return hint(*(word for word in typed if word not in ("-n", "--dry-run")), does=does)
