"""`playbill runs`."""

import json
from collections.abc import Sequence
from datetime import datetime

import click
from attrs import asdict, evolve

from playbill_actors.runs.listing import summary_of
from playbill_events.base import Json
from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import home
from playbill_hosts.cli.filters import Filters, filter_options, select_runs
from playbill_hosts.cli.saying import LIST_RUNS, say_next
from playbill_hosts.cli.totals import GROUPINGS, Grouping, totals
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import cut, money, one_line

TITLE_WIDTH = 40


@click.command("runs")
@filter_options
@click.option("--by", type=click.Choice(GROUPINGS), help="Add up tokens and cost instead.")
@click.option("-n", "--limit", type=click.IntRange(min=1), help="Only the latest so many.")
@click.option("--json", "as_json", is_flag=True, help="Print an array of objects.")
def command(filters: Filters, by: Grouping | None, limit: int | None, as_json: bool) -> None:
    """List runs, newest first.

    \b
    Examples:
      playbill runs --status crashed
      playbill runs --since 7d --by model
    """
    with open_store(home().store) as store:
        chosen = select_runs(store, filters)[:limit]
        summaries = [summary_of(store, info) for info in chosen]
    if by:
        pairs = zip(chosen, summaries, strict=True)
        current = (evolve(info, summary=summary) for info, summary in pairs)
        rows = [asdict(total) for total in totals(current, by)]
        titles = f"{by.upper()} RUNS INPUT OUTPUT COST".split()
        print(json.dumps(rows) if as_json else _table([titles, *map(_total_row, rows)]))
    elif as_json:
        print(json.dumps(summaries))
    elif summaries:
        titles = ["RUN", "PROGRAM", "STATUS", "STARTED", "TOKENS", "COST", "TITLE", "WORKSPACE"]
        print(_table([titles, *map(_run_row, summaries)]))
    else:
        print("No run passes those filters." if filters else "No runs yet.")
    if summaries:
        say_next(hint("show", summaries[0]["id"], does="says more about the latest"))
    else:
        say_next(LIST_RUNS if filters else hint("run", "-m", "TEXT", does="makes one"))


def _run_row(run: dict[str, Json]) -> Sequence[str]:
    usage, pending = run["usage"], run["pending"]
    return (
        run["id"],
        run["program"] or "(agent)",
        f"{run['status']} ({pending[0]['kind']})" if pending else run["status"],
        datetime.fromisoformat(run["created"]).astimezone().isoformat(" ", "minutes")[:16],
        f"{usage['input_tokens'] + usage['output_tokens']:,}",
        money(usage["cost"]) if usage["priced"] else "-",
        cut(run["title"], TITLE_WIDTH),
        run["workspace"],
    )


def _total_row(total: dict[str, Json]) -> Sequence[str]:
    numbers = (f"{total[name]:,}" for name in ("runs", "input_tokens", "output_tokens"))
    return (
        total["key"] or "(none)",
        *numbers,
        money(total["cost"]) + " + unpriced" * bool(total["unpriced"]),
    )


def _table(rows: list[Sequence[str]]) -> str:
    rows = [[cell if cell.isprintable() else one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    layout = "  ".join(f"%-{width}s" for width in widths[:-1]) + "  %s"
    return "\n".join(layout % tuple(row) for row in rows)
