"""`playbill eval`."""

import json
from collections.abc import Iterator
from typing import Any

import click

from playbill_actors.config.rule_check import check_rule
from playbill_actors.runs.names import check_name, new_name
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import Damaged, UsageError, quoted
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_events.trials import TrialPlanned
from playbill_hosts.background.handover import wake_worker
from playbill_hosts.cli.context import home, named_runs
from playbill_hosts.cli.filters import Filters, select_runs
from playbill_hosts.cli.options import batch_cost_option
from playbill_hosts.cli.saying import say, say_next, warn
from playbill_hosts.cli.submit import warn_of
from playbill_hosts.fleet import progress
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.plans import Plan
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.submitting import handover_of, new_batch, submit
from playbill_hosts.terminal.hints import hint
from playbill_hosts.trying.contenders import contenders_of, for_queue, plan_try
from playbill_hosts.trying.originals import Original, read_original
from playbill_hosts.trying.scoring import result_of
from playbill_projections.exports.eval_page import render_eval
from playbill_projections.scores import HEADS, Result, remarks, scores_data, standings
from playbill_projections.text import count, money, one_line

MAX_TRIES = 10_000
LISTED = 10
_FOR_NEW = ("models", "programs", "repeat", "allow", "setup", "batch_cost")


@click.command("eval")
@click.argument("runs", nargs=-1, metavar="[RUN]...")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="Every run with this tag.")
@click.option("--model", "models", metavar="BACKEND/NAME", multiple=True, help="A model to try.")
@click.option("--program", "programs", metavar="FILE", multiple=True, help="A program to try.")
@click.option("--repeat", type=click.IntRange(min=1), metavar="N", help="Tries at each; default 1.")
@click.option("--allow", metavar="RULE", multiple=True, help="On top of each run's own rules.")
@click.option("--setup", metavar="COMMAND", help="Run first in each folder, in place of the run's.")
@click.option("--batch", metavar="NAME", help="Name the eval; alone, go back to that one.")
@batch_cost_option
@click.option("--json", "as_json", is_flag=True, help="Print an object.")
def command(as_json: bool, **options: Any) -> int:
    """Do past runs again with other models or programs, and compare how often they pass.

    Each try starts from its run's first files, in a folder of its own, and is scored by that run's
    checks. It stops at any gate, cannot push, and cannot be landed. The exit code is 3 if some try
    has no score.

    \b
    Examples:
      playbill eval --tag golden --model cli/claude --batch-cost 20
      playbill eval last --program careful.toml --program task --repeat 5
    """
    with open_queue(home()) as queue:
        store, is_new = queue.store, options["runs"] or options["tags"]
        batch = _begin(queue, options) if is_new else _go_back(store, options)
        uids = progress.members(store, batch)
        try:
            progress.follow(store, uids)
            say("Scoring.")
            infos = sorted(store.runs_among(uids), key=lambda info: info.id)
            results = [result_of(store, info, home()) for info in infos]
        except KeyboardInterrupt:
            say("The tries go on.")
            end = hint("fleet", batch, "--cancel", does="ends them")
            say_next(end, hint("eval", "--batch", batch, does="comes back to them"), needed=True)
            raise
    page = home().data / "reports" / batch / "eval.html"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(render_eval(batch, results), "utf-8")
    if as_json:
        print(json.dumps({"batch": batch, **scores_data(results), "page": str(page)}))
    else:
        print("\n".join([*_table(results), "", *remarks(results), *_misses(results)]))
        print(f"Page: {one_line(str(page), 1000)}")
    if unscored := [each for each in results if each.passed is None and each.status != "success"]:
        cap = ["--batch-cost", "LARGER"] * any("--batch-cost" in each.reason for each in unscored)
        resume = ("resume", "--batch", batch, "--status", unscored[0].status, *cap)
        score = hint("eval", "--batch", batch, does="then scores them")
        say_next(hint(*resume, does="goes on with those that stopped"), score, needed=True)
    elif results:
        worst = min(results, key=lambda each: bool(each.passed))
        say_next(hint("diff", worst.original, worst.run, does="compares a try with its original"))
    return 3 if any(each.passed is None for each in results) else 0


def _go_back(store: Store, options: dict[str, Any]) -> str:
    batch: str | None = options["batch"]
    if batch is None or any(options[name] not in (None, ()) for name in _FOR_NEW):
        raise UsageError("Name the runs to do again, or give --tag. `playbill runs` lists them.")
    infos = store.batch(batch)
    if not (infos and any(isinstance(r.event, TrialPlanned) for r in store.records(infos[0]))):
        raise UsageError(f"There is no eval {quoted(batch)}. `playbill fleet` lists batches.")
    if busy := [info.uid for info in infos if info.summary["status"] in ("queued", "running")]:
        # Its worker may have ended since, as with a restart of the machine.
        wake_worker(home(), busy)
    return batch


def _begin(queue: Queue, options: dict[str, Any]) -> str:
    store, given = queue.store, options["batch"]
    batch = f"eval-{new_name()}" if given is None else check_name(given, "a batch", 60)
    plans = _plans(store, options)
    with new_batch(store, batch, len(plans)) as ids:
        submit(queue, home(), plans, ids, batch, handover_of(ProgramInput()))
    say(f"Queued as the batch {batch}.")
    return batch


def _chosen(store: Store, options: dict[str, Any]) -> list[RunInfo]:
    if options["runs"] and options["tags"]:
        raise UsageError("Give either runs by name or --tag, not both.")
    if options["runs"]:
        return named_runs(store, options["runs"])
    if not (tagged := select_runs(store, Filters(tags=options["tags"]))):
        raise UsageError(f"No run has the tag {' and '.join(options['tags'])}. Name runs instead.")
    return tagged[::-1]


def _plans(store: Store, options: dict[str, Any]) -> list[Plan]:
    """The contenders take turns, so that a cap on cost cuts them all short alike."""
    for rule in options["allow"]:
        check_rule(rule, allowing=True)
    contenders = contenders_of(options["models"], options["programs"], home())
    infos, repeat, cap = _chosen(store, options), options["repeat"] or 1, options["batch_cost"]
    if (most := len(infos) * len(contenders) * repeat) > MAX_TRIES:
        raise UsageError(
            f"That is {most:,} tries, and the limit is {MAX_TRIES:,}. "
            "Name fewer runs, or lower --repeat."
        )
    say(f"Making sure that the checks of {count(len(infos), 'run')} work in a fresh folder.")
    originals: list[Original] = []
    plans: list[Plan] = []
    for info in infos:
        try:
            original = read_original(store, info, options["setup"], home())
            plans += [plan_try(original, each, options["allow"], home()) for each in contenders]
            originals.append(original)
        except (UsageError, Damaged) as error:
            say(f"Left out {info.id}. {error}")
    if not plans:
        raise UsageError("No run is left to do again. Name others: `playbill runs` lists them.")
    warn_of(plans, capped=cap is not None)
    if (asked := sum(bool(each.approvals) for each in originals)) and not options["allow"]:
        warn(
            f"In {count(asked, 'run')} a person allowed calls. A try is refused those "
            "that no rule covers; --allow adds one."
        )
    say(_announcement(originals, len(contenders), repeat, cap))
    return [for_queue(plan, cap, home()) for plan in plans * repeat]


def _announcement(
    originals: list[Original], contenders: int, repeat: int, cap: float | None
) -> str:
    tries, costs = len(originals) * contenders * repeat, [each.cost for each in originals]
    said = (
        f"{tries:,} {'try' if tries == 1 else 'tries'}: {count(len(originals), 'run')}, "
        f"{count(contenders, 'contender')}, {count(repeat, 'time')} each."
    )
    if None not in costs and (cost := sum(filter(None, costs)) * contenders * repeat):
        said += f" At what the originals cost, that is {money(cost)}."
    return said if cap is None else f"{said} They stop at ${cap:g}."


def _table(results: list[Result]) -> Iterator[str]:
    rows = [HEADS, *(each.cells() for each in standings(results))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for cells in rows:
        names, figures = map(str.ljust, cells[:2], widths), map(str.rjust, cells[2:], widths[2:])
        yield "  ".join([*names, *figures])


def _misses(results: list[Result]) -> Iterator[str]:
    misses = [each for each in results if not each.passed]
    for each in misses[:LISTED]:
        word = "no score" if each.passed is None else "failed"
        yield f"  {each.run} (of {each.original}) {word}: {one_line(each.reason, 200)}"
    if misses[LISTED:]:
        yield f"  The page has {len(misses) - LISTED:,} more."
