"""`playbill search`."""

import json
from collections.abc import Iterator

import click
from attrs import asdict

from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import home
from playbill_hosts.cli.filters import Filters, filter_options, select_runs
from playbill_hosts.cli.indexing import progress_bar
from playbill_hosts.cli.saying import LIST_RUNS, say, say_next
from playbill_hosts.history.search import EACH, RUNS, Found, search
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count, moment, one_line


@click.command("search")
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@filter_options
@click.option("-n", "--limit", type=click.IntRange(min=1), help="Only the latest so many runs.")
@click.option("--all", "everything", is_flag=True, help="Every hit, not just the first few.")
@click.option("--json", "as_json", is_flag=True, help="Print an array of every hit.")
def command(
    words: tuple[str, ...], filters: Filters, limit: int | None, everything: bool, as_json: bool
) -> None:
    """Find the runs that ran a command, saw an error or said something.

    TEXT is taken as it is, but for case and blanks. Put -- before one that starts with a dash.

    \b
    Examples:
      playbill search "KeyError: 'total'"
      playbill search --since 7d -- "--force"
    """
    text, whole = " ".join(words), everything or as_json
    runs, each = (limit, None) if whole else (limit or RUNS, EACH)
    with open_store(home().store) as store, progress_bar() as progress:
        among = {info.uid for info in select_runs(store, filters)} if filters else None
        found = search(store, text, among=among, runs=runs, each=each, progress=progress)
    say(*found.notes)
    if as_json:
        print(json.dumps([asdict(hit) for run in found.runs for hit in run.hits]))
    elif found.runs:
        print("\n".join(_lines(found, limited=bool(limit))).rstrip())
    else:
        print(f'No run{" that passes those filters" * bool(filters)} has "{one_line(text)}".')
    if found.runs:
        first = found.runs[0].hits[0]
        say_next(hint("show", first.run, "--at", first.seq, does="shows the run at that event"))
    else:
        say_next(hint("search", "--", text, does="looks in every run") if filters else LIST_RUNS)


def _lines(found: Found, *, limited: bool) -> Iterator[str]:
    for run in found.runs:
        yield f"{run.info.id}  {moment(run.info.created)}  {one_line(run.title)}".rstrip()
        yield from (f"{hit.seq:>7}  {hit.kind:<8}  {hit.text}" for hit in run.hits)
        if run.more:
            yield f"{'':>7}  and {count(run.more, 'more hit')}"
        yield ""
    if (found.more and not limited) or any(run.more for run in found.runs):
        yield f"{'Older runs have it too. ' * found.more}--all lists every hit."
