"""`playbill blame`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import click

from playbill_events.errors import UsageError, quoted
from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import home
from playbill_hosts.cli.indexing import progress_bar
from playbill_hosts.cli.saying import say, say_next
from playbill_hosts.history.blame import Line, act_facts, blame, line_data, place_of
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count, cut, moment, printable

WIDTH = 200
"""Of what is told of each call. `--json` has more."""


@click.command("blame")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("-L", "span", metavar="FROM,TO", help="Only these lines; TO may be +N, or left out.")
@click.option("--json", "as_json", is_flag=True, help="Print an array, with an object a line.")
def command(file: Path, span: str | None, as_json: bool) -> None:
    """Show which run wrote each line of FILE, why, and who allowed it.

    It reads the file as it is on disk. A line that no run wrote has a dash.

    \b
    Example:
      playbill blame src/cart.py -L 40,60
    """
    first, last = _span(span) if span is not None else (1, None)
    with open_store(home().store) as store, progress_bar() as progress:
        blamed = blame(store, file, progress)
    if span and first > len(blamed.lines):
        raise UsageError(
            f"{file} has {count(len(blamed.lines), 'line')}, so none at {first}. Give a smaller -L."
        )
    say(*blamed.notes)
    lines = blamed.lines[first - 1 : last]
    if as_json:
        print(json.dumps([line_data(line) for line in lines]))
    elif any(line.act for line in lines):
        print(printable("\n".join([*_table(lines), *_legend(lines)])))
    elif blamed.touched:
        which = "these lines" if span else "the lines that it has now"
        print(printable(f"Runs have changed {file}, but no run is known to have written {which}."))
    else:
        print(printable(f"No run has changed {file}."))
    if act := next((line.act for line in lines if line.act), None):
        say_next(hint("show", act.run, "--at", act.seq, does="shows what the model saw"))
    else:
        say_next(hint("search", "--", file.name, does="finds the runs that mention it"))


def _span(text: str) -> tuple[int, int | None]:
    if match := re.fullmatch(r"\s*(\d{1,9})?\s*(?:[,-]\s*(\+)?(\d{1,9})?)?\s*", text, re.ASCII):
        first, last = int(match[1] or 1), int(match[3]) if match[3] else None
        last = first + last - 1 if match[2] and last is not None else last
        if (match[1] or match[3]) and 1 <= first <= (first if last is None else last):
            return first, last
    raise UsageError(
        f"-L cannot be {quoted(text)}. "
        "Lines count from 1: write 40,60 or 40,+5, or 40 for the rest."
    )


def _table(lines: list[Line]) -> Iterator[str]:
    names = list(map(place_of, lines))
    width, digits = max(map(len, names)), len(str(lines[-1].number))
    for name, line in zip(names, lines, strict=True):
        yield f"{name:<{width}}  {line.number:>{digits}}  {line.text}".rstrip()


def _legend(lines: list[Line]) -> Iterator[str]:
    for place, line in {place_of(line): line for line in lines}.items():
        if line.act:
            yield f"\n{place}  {moment(line.act.time)}"
            for label, words in act_facts(line.act, line.doubt):
                yield f"  {label + ':':<12}{cut(words, WIDTH)}"
