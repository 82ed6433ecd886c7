"""Follows queued runs to their end, and sums them up."""

import sys
import time
from collections import Counter

from playbill_actors.runs.listing import summary_of
from playbill_events.base import Json
from playbill_events.store.base import Store
from playbill_hosts.fleet.status import Tally, survey
from playbill_projections.batch_totals import files_changed, spent
from playbill_projections.text import count, money, one_line, some_names, tallied

LISTED = 20


def members(store: Store, batch: str) -> list[str]:
    """The uids of a batch's runs."""
    return [info.uid for info in store.batch(batch)]


def summaries(store: Store, uids: list[str]) -> list[dict[str, Json]]:
    return [summary_of(store, info) for info in store.runs_among(uids)]


def tally_of(runs: list[dict[str, Json]]) -> Tally:
    statuses = Counter("queued" if run["status"] == "crashed" else run["status"] for run in runs)
    tokens = sum(run["usage"]["input_tokens"] + run["usage"]["output_tokens"] for run in runs)
    return Tally("", statuses, tokens, sum(run["usage"]["cost"] for run in runs))


def follow(store: Store, uids: list[str]) -> None:
    """Show progress on stderr until no run is queued or running: a bar, or a line a change."""
    live, shown = sys.stderr.isatty(), ""
    try:
        while True:
            tally = tally_of(summaries(store, uids))
            line = f"{tally.progress(20)}, {money(tally.cost)}"
            if tally.busy and not tally.statuses["running"] and not survey(store).workers:
                line += "; no worker yet"
            if line != shown:
                # Without wrapping, so that a narrow terminal still redraws one line.
                sys.stderr.write(f"\r\x1b[K\x1b[?7l{line}\x1b[?7h" if live else f"{line}\n")
                sys.stderr.flush()
                shown = line
            if not tally.busy:
                return
            time.sleep(0.5)
    finally:
        if live:
            sys.stderr.write("\n")


def conclusion(runs: list[dict[str, Json]]) -> list[str]:
    """The totals, then the runs that need someone."""
    tally = tally_of(runs)
    lines = [
        f"{count(tally.runs, 'run')}: {tallied(tally.statuses)}.",
        f"{files_changed(runs)}, {count(tally.tokens, 'token')}, {spent(runs)}.",
    ]
    if noted := [run["id"] for run in runs if run.get("file_notes")]:
        lines.append(f"`show` has notes on the files of {some_names(noted)}.")
    troubled = [run for run in runs if run["status"] in ("failed", "aborted", "waiting")]
    for run in troubled[:LISTED]:
        why = run["failure"]["message"] if run["failure"] else run["reason"]
        # The runs of a batch differ by their folder, or if each has a branch, by their task.
        place = one_line(run["title"] if run["branch"] else run["workspace"].rpartition("/")[2], 40)
        lines.append(f"  {run['id']}  {run['status']}  {place}: {one_line(why, 200)}")
    if len(troubled) > LISTED:
        lines.append(f"  and {len(troubled) - LISTED:,} more; `playbill runs --status` lists them.")
    return lines


def exit_code(runs: list[dict[str, Json]]) -> int:
    statuses = {run["status"] for run in runs}
    return 1 if statuses & {"failed", "aborted"} else 3 if "waiting" in statuses else 0
