"""`playbill fleet`."""

import json
import re
import shutil
from contextlib import suppress

import click
from attrs import asdict

from playbill_events.base import Json
from playbill_events.errors import UsageError, quoted
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import home, identity
from playbill_hosts.cli.saying import LIST_RUNS, say, say_next
from playbill_hosts.fleet import progress
from playbill_hosts.fleet.status import FleetStatus, Tally, headlines, survey
from playbill_hosts.landing.advice import batch_hints
from playbill_hosts.landing.review import review
from playbill_hosts.landing.table import table
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.text import count, money, one_line

PIPE_WIDTH = 160
_MORE = hint("submit", "--tasks", "FILE", does="hands over a list of tasks")


@click.command("fleet")
@click.argument("batch", required=False)
@click.option("--wait", is_flag=True, help="Follow BATCH to its end; exit as `run` would.")
@click.option("--cancel", is_flag=True, help="Stop the runs of BATCH, or end that schedule.")
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
def command(batch: str | None, wait: bool, cancel: bool, as_json: bool) -> int:
    """Show the queue, the workers and the batches, or review one BATCH.

    A schedule's name stands for its latest batch.

    \b
    Examples:
      playbill fleet
      playbill fleet spring --wait
    """
    if batch is None and (wait or cancel):
        raise UsageError("Name a batch. `playbill fleet` lists them.")
    with open_store(home().store) as store:
        fleet = survey(store)
        if batch is None:
            print(json.dumps(_fleet_data(fleet)) if as_json else _overview(fleet))
            say_next(_first_batch(fleet))
            return 0
        if cancel and (ended := [each for each in fleet.schedules if each.name == batch]):
            store.query("DELETE FROM schedules WHERE name = ?", batch)
            said = f"Ended the schedule {batch}. Runs that it has queued go on."
            print(json.dumps(asdict(ended[0])) if as_json else said)
            say_next(hint("fleet", does="shows what is left"))
            return 0
        if not any(batch == each.name for each in fleet.batches):
            batch = _last_occurrence(fleet, batch)
            say(f"The schedule's latest batch is {batch}.")
        uids = progress.members(store, batch)
        if cancel:
            _cancel(store, uids)
        if wait:
            progress.follow(store, uids)
        runs = progress.summaries(store, uids)
        rows = review(store, store.runs_among(uids))
    data = _tally_data(progress.tally_of(runs)) | {"name": batch, "members": runs}
    hints = batch_hints(rows, runs, batch)
    if as_json:
        print(json.dumps(data | {"review": [asdict(row) for row in rows]}))
    else:
        name, width = identity().name, shutil.get_terminal_size((PIPE_WIDTH, 0)).columns
        last = [] if hints else ["Nothing is left to do."]
        print("\n".join([*progress.conclusion(runs), "", *table(rows, width, name), "", *last]))
    say_next(*hints or [_MORE], needed=bool(hints) and not as_json)
    return progress.exit_code(runs) if wait else 0


def _first_batch(fleet: FleetStatus) -> Hint:
    if fleet.batches:
        return hint("fleet", fleet.batches[0].name, does="reviews that batch")
    return LIST_RUNS if fleet.total.runs else _MORE


def _last_occurrence(fleet: FleetStatus, name: str) -> str:
    if not any(name == each.name for each in fleet.schedules):
        raise UsageError(f"There is no batch {quoted(name)}. `playbill fleet` lists them.")
    pattern = re.compile(rf"{re.escape(name)}-\d{{8}}-\d{{6}}")
    if latest := max(filter(pattern.fullmatch, (each.name for each in fleet.batches)), default=""):
        return latest
    raise UsageError(
        f"The schedule {name} has queued no batch yet. `playbill fleet` shows its times."
    )


def _cancel(store: Store, uids: list[str]) -> None:
    from playbill_actors.protocol.frames import Abort
    from playbill_actors.protocol.port import Refused
    from playbill_actors.runs.names import user_name
    from playbill_hosts.cli.steering import deliver

    # The queued ones first, or each slot that comes free would start another.
    for status in ("queued", "running", "waiting"):
        for info in filter(None, map(store.run, uids)):
            if info.summary.get("status") == status:
                with suppress(Refused):
                    deliver(store, info, Abort(f"cancelled by {user_name()}"))


def _overview(fleet: FleetStatus) -> str:
    rows = headlines(fleet)
    rows[2:2] = [("", f"{each.name}, {count(each.slots, 'slot')}") for each in fleet.workers]
    rows += [(each.name, f"at {each.cron}, {count(each.runs, 'run')}") for each in fleet.schedules]
    shown = fleet.batches[: progress.LISTED]
    rows += [(each.name, f"{each.progress(20)}, {money(each.cost)}") for each in shown]
    if older := len(fleet.batches) - len(shown):
        rows.append(("", f"and {older:,} more, which --json lists"))
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {one_line(value, 200)}" for label, value in rows)


def _tally_data(tally: Tally) -> dict[str, Json]:
    spend = {"tokens": tally.tokens, "cost": round(tally.cost, 8)}
    return {"runs": tally.runs, "statuses": dict(tally.statuses), **spend}


def _fleet_data(fleet: FleetStatus) -> dict[str, Json]:
    return _tally_data(fleet.total) | {
        "workers": [asdict(worker) for worker in fleet.workers],
        "schedules": [asdict(schedule) for schedule in fleet.schedules],
        "batches": [{"name": batch.name} | _tally_data(batch) for batch in fleet.batches],
    }
