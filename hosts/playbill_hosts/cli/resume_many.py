"""`resume --status` and `resume --batch`."""

from pathlib import Path
from typing import Any

from attrs import evolve

from playbill_actors.runs.listing import is_a_workers, status_of, summary_of
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.store.base import Store
from playbill_events.store.opening import find_run
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import home, identity
from playbill_hosts.cli.filters import Filters, select_runs
from playbill_hosts.cli.saying import LIST_RUNS, say, say_next
from playbill_hosts.cli.waiting import wait_for
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.resuming import at_cap, check_cap, queue_again
from playbill_hosts.landing.review import batch_runs
from playbill_hosts.notices.ledger import lost_urls
from playbill_hosts.terminal.headless import run_headless
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.answering import BATCH_COST
from playbill_projections.text import count

_UNFINISHED = ("failed", "aborted", "waiting", "queued", "crashed")
_FOR_ONE = {
    **{"restore": "--restore", "program": "--program", "folder": "-C", "run_id": "--run-id"},
    **{"values": "--set", "worktree": "--worktree", "no_tui": "--no-tui", "serve": "--serve"},
    **{"frontend": "--frontend", "control_socket": "--control-socket", "as_json": "--json"},
    **{"partial_control": "--partial-control", "full_control": "--full-control"},
}


def resume_many(given: ProgramInput, options: dict[str, Any]) -> int:
    """A worker's runs go back to the queue. Without --detach the others go on here, one by one."""
    for name in (name for name in _FOR_ONE if options[name]):
        raise UsageError(f"{_FOR_ONE[name]} is for one run. Name that run, and no batch or status.")
    with open_queue(home()) as queue:
        chosen = _chosen(queue.store, given.resume, options)
        chosen = [info for info in chosen if not _is_discarded(queue.store, info)]
        if not chosen:
            say("No run of those needs to go on.")
            batch = options["batch"]
            say_next(hint("fleet", batch, does="shows how they stand") if batch else LIST_RUNS)
            return 0
        given = evolve(given, resume=None)
        queued = [info for info in chosen if options["detach"] or is_a_workers(info)]
        refused = _queue(queue, queued, given, options["batch_cost"]) if queued else 0
        if options["detach"]:
            say_next(_follow_hint(queued), needed=len(queued) > refused)
            return min(refused, 1)
        for info in (info for info in chosen if info not in queued):
            try:
                code = run_headless(
                    None,
                    evolve(given, resume=info.id),
                    credentials=identity().credentials,
                    command=identity().name,
                )
            except PlaybillError as error:
                code, refused = 1, refused + _complain(info, error)
            if code > 128:
                return code
        code = wait_for(queue.store, [info.uid for info in chosen])
    return 1 if refused else code


def _follow_hint(runs: list[RunInfo]) -> Hint:
    batches = {info.summary.get("batch") for info in runs}
    if len(batches) == 1 and (batch := batches.pop()):
        return hint("fleet", batch, "--wait", does="follows them")
    return hint("fleet", does="shows them")


def _chosen(store: Store, run: str | None, options: dict[str, Any]) -> list[RunInfo]:
    batch, statuses = options["batch"], options["statuses"]
    if run is not None:
        # The cap is the batch's, so raising it for one run frees all that wait for it.
        batch = find_run(store, run, Path.cwd(), anywhere=False).summary.get("batch")
    if not batch and options["batch_cost"] is not None:
        raise UsageError(f"{BATCH_COST} is the cap of a batch. Name one with --batch.")
    if batch is None:
        # An imported run has no folder here, and goes on only when it is named.
        return [i for i in select_runs(store, Filters(statuses=statuses))[::-1] if not i.imported]
    members = batch_runs(store, batch)
    members = members if run is None else at_cap(members)
    chosen = [info for info in members if status_of(store, info) in (statuses or _UNFINISHED)]
    if options["batch_cost"] is not None:
        check_cap(store, batch, options["batch_cost"], chosen)
    return chosen


def _is_discarded(store: Store, info: RunInfo) -> bool:
    landing = summary_of(store, info).get("landing")
    return bool(landing and landing["state"] == "discarded")


def _queue(queue: Queue, runs: list[RunInfo], given: ProgramInput, cap: float | None) -> int:
    """Returns how many were refused."""
    refused = 0
    if home().is_local and (warning := lost_urls(queue.store, runs, given)):
        say(warning)
    for info, error in queue_again(queue, home(), runs, given, cap):
        if error:
            refused += _complain(info, error)
        else:
            print(info.id, flush=True)
    done = count(len(runs) - refused, "run")
    say(f"Queued {done}.")
    return refused


def _complain(info: RunInfo, error: PlaybillError) -> int:
    say(f"{info.id}: {error}")
    return 1
