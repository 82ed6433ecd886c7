"""`playbill submit`."""

import os
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from attrs import evolve

from playbill_actors.runs.names import check_name, new_name
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import UsageError
from playbill_hosts.cli.context import home, identity, named_runs
from playbill_hosts.cli.options import (
    RunningCommand,
    batch_cost_option,
    program_input,
    run_options,
    with_default_model,
)
from playbill_hosts.cli.saying import say, say_next, warn
from playbill_hosts.cli.waiting import wait_for
from playbill_hosts.fleet import progress
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.plans import Plan, plan, warnings_of
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.sources import Source, read_sources, source_of
from playbill_hosts.fleet.submitting import handover_of, new_batch, resubmit, submit
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count

if TYPE_CHECKING:
    from playbill_hosts.fleet.labels import Round

_NOT_ON_A_FLEET = {
    "answers": "Answers may be secrets, so they are not queued. Give --answers to the worker.",
    "notify": "A notice's URL is a secret, so it is not queued. Give --notify to the worker.",
}
_ONLY_NEW = (
    *("program", "repo", "each", "tasks", "label", "batch", "batch_cost"),
    *("cron", "folder", "run_id", "values", "tags"),
)
_BATCHES = {"each", "tasks", "label", "cron", "batch", "batch_cost"}


@click.command("submit", cls=RunningCommand)
@click.argument("program", required=False)
@click.option(
    "--tasks",
    type=click.Path(path_type=Path),
    metavar="FILE|DIR",
    help="Make a run and a branch for each task in a list, or for each file in a folder.",
)
@click.option("--repo", metavar="URL[#REVISION]", help="Have the worker clone this repository.")
@click.option(
    "--each",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Make a run for each folder or git URL in this file, or in stdin if it is -.",
)
@click.option("--label", metavar="NAME", help="Make a run for each new issue with this label.")
@click.option("--batch", metavar="NAME", help="Name the batch, or the schedule.")
@batch_cost_option
@click.option(
    "--priority",
    type=click.IntRange(-1000, 1000),
    metavar="N",
    help="Higher goes first. The default is 0.",
)
@click.option("--cron", metavar="'M H D M W'", help="Queue at these times (UTC) instead of now.")
@click.option("--resume", metavar="RUN", multiple=True, help="Queue this stopped run again.")
@click.option("--wait", is_flag=True, help="Wait for the runs, and exit as `run` would.")
@click.option("--detach", is_flag=True, help="Start at once, ahead of the queue.")
@run_options
def command(**options: Any) -> int:
    """Queue a list of tasks, or PROGRAM, and print the id of each run.

    A worker does them in the background, so you can close the terminal.

    \b
    Examples:
      playbill submit --tasks backlog.md --batch night --until "pytest -q"
      playbill submit issue --label playbill --cron '*/5 * * * *'
      playbill submit fix-tests -C some/repo --yes
      playbill submit migrate.toml --each repos.txt --batch spring --wait
      playbill submit audit --repo https://example.com/shop.git --cron @daily
    """
    _check_together(options)
    run_options = program_input(**options)
    with open_queue(home()) as queue:
        store = queue.store
        if options["resume"]:
            ids = _again(queue, run_options, options)
        elif options["cron"] is not None:
            return _schedule(queue, run_options, options)
        elif options["label"] is not None:
            if not (ids := _labelled(queue, run_options, options)):
                say_next(hint("fleet", does="shows the runs that were queued before"))
                return 0
        else:
            ids = _now(queue, run_options, options)
        print("\n".join(ids), flush=True)
        if options["wait"]:
            return wait_for(store, [store.named(run_id)[0].uid for run_id in ids])
        batch = store.named(ids[0])[0].summary.get("batch")
    if batch and not options["resume"]:
        say_next(hint("fleet", batch, "--wait", does="follows it"), needed=True)
    else:
        say_next(hint("watch", ids[0], does="follows it"))
    return 0


def _check_together(options: dict[str, Any]) -> None:
    given = {name for name, value in options.items() if value not in (None, False, ())}
    given |= {"batch_cost"} if options["batch_cost"] is not None else set()
    for name in () if home().is_local else given & _NOT_ON_A_FLEET.keys():
        raise UsageError(_NOT_ON_A_FLEET[name])
    if "label" in given and not options["label"].strip():
        raise UsageError("--label takes the name of a label.")
    if "label" in given and given & {"tasks", "each"}:
        raise UsageError("--label finds its tasks in one repository. Leave out --tasks and --each.")
    if "worktree" in given and not given & {"tasks", "label"}:
        raise UsageError("To give a queued run a worktree and a branch, list its task in --tasks.")
    if "tasks" in given and given & {"each", "message", "message_file", "cron"}:
        raise UsageError(
            "--tasks gives each run its message, once and in one repository. "
            "Leave out -m, --each and --cron."
        )
    if {"detach", "wait"} <= given:
        raise UsageError("--detach returns at once, and --wait does not. Choose one.")
    if len(given & {"folder", "repo", "each"}) > 1:
        raise UsageError("Name the workspace once: with -C, --repo or --each.")
    if "run_id" in given and given & _BATCHES:
        raise UsageError("--run-id names a lone run. Those of a batch are named after --batch.")
    if {"cron", "wait"} <= given:
        raise UsageError("A schedule never ends, so --cron cannot go with --wait. Leave one out.")
    if "resume" in given and given.intersection(_ONLY_NEW):
        raise UsageError(
            "With --resume a run keeps its program, inputs, workspace and names. It takes a "
            "message, a model, rules, budgets and --priority."
        )
    if str(options["each"]) == str(options["message_file"]) == "-":
        raise UsageError("Only one of --each and --message-file can read stdin.")


def _plans(run_options: ProgramInput, options: dict[str, Any]) -> list[Plan]:
    """Every run is checked before the first is queued."""
    if options["each"]:
        sources = read_sources(options["each"])
    else:
        sources = [source_of(options["repo"] or str(options["folder"] or "."), Path())]
    program = options["program"] or identity().program or "task"
    if options["label"]:
        if "issue" in run_options.values:
            raise UsageError("--label gives each run its issue. Leave out --set issue.")
        program = options["program"] or "issue"
        run_options = evolve(run_options, values={**run_options.values, "issue": 1})
    run_options = with_default_model(run_options)

    def plan_for(source: Source) -> Plan:
        try:
            made = plan(program, run_options, source, options["priority"] or 0, home())
        except UsageError as error:
            where = f"For {source.workspace}: " * (source is not sources[0])
            raise UsageError(f"{where}{error}") from None
        queued = evolve(made.queued, batch_cost=options["batch_cost"], detached=options["detach"])
        return evolve(made, queued=queued, label=(options["label"] or "").strip())

    if options["tasks"]:
        from playbill_actors.config.task_lists import read_tasks, task_files
        from playbill_hosts.fleet.tasks import task_plans

        tasks, files = read_tasks(options["tasks"], warn), task_files(options["tasks"])
        run_options = evolve(run_options, message=tasks[0], message_files=files, worktree=False)
        plans = task_plans(plan_for(sources[0]), tasks, home())
    else:
        plans = [plan_for(source) for source in sources]
    warn_of(plans, capped=options["batch_cost"] is not None)
    return plans


def warn_of(plans: list[Plan], *, capped: bool) -> None:
    for text in warnings_of(plans, home(), capped=capped)[: progress.LISTED]:
        warn(text)


def _batch_name(options: dict[str, Any]) -> str:
    return new_name() if options["batch"] is None else check_name(options["batch"], "a batch", 60)


def _now(queue: Queue, run_options: ProgramInput, options: dict[str, Any]) -> list[str]:
    plans = _plans(run_options, options)
    naming: AbstractContextManager[list[str]]
    if any(options[name] is not None for name in _BATCHES):
        batch = _batch_name(options)
        naming = new_batch(queue.store, batch, len(plans))
    else:
        name = new_name() if run_options.run_id is None else check_name(run_options.run_id)
        batch, naming = "", nullcontext([name])
    with naming as ids:
        if options["tasks"]:
            from playbill_hosts.fleet.tasks import check_branches

            check_branches(plans[0], ids, home())
        submit(queue, home(), plans, ids, batch, handover_of(run_options))
    if batch:
        say(f"Queued {count(len(ids), 'run')} as the batch {batch}.")
    return ids


def _round(queue: Queue, plan: Plan, run_options: ProgramInput) -> "Round":
    from playbill_hosts.fleet.labels import Round

    return Round(queue, home(), plan, handover_of(run_options), os.environ, warn)


def _labelled(queue: Queue, run_options: ProgramInput, options: dict[str, Any]) -> list[str]:
    """Its runs may join a batch of earlier ones, so that one cap holds for them all."""
    [plan], batch = _plans(run_options, options), _batch_name(options)
    ids = _round(queue, plan, run_options).go(batch)
    said = f"Queued {count(len(ids), 'run')}" if ids else "Nothing is new"
    say(f"{said} for the label {plan.label}.")
    return ids


def _again(queue: Queue, run_options: ProgramInput, options: dict[str, Any]) -> list[str]:
    runs = named_runs(queue.store, options["resume"])
    for info in runs:
        resubmit(queue, home(), info, run_options, options["priority"])
    return [info.id for info in runs]


def _schedule(queue: Queue, run_options: ProgramInput, options: dict[str, Any]) -> int:
    from playbill_actors.triggers.timers import first_tick
    from playbill_hosts.fleet.schedules import schedule

    first = first_tick(datetime.now(UTC), "UTC", options["cron"], None, None)
    name, plans = _batch_name(options), _plans(run_options, options)
    if plans[0].label:
        _round(queue, plans[0], run_options).check()
    what = "a run for each new issue" if plans[0].label else count(len(plans), "run")
    schedule(queue.store, home(), name, options["cron"], plans, handover_of(run_options))
    print(f"Scheduled {name}: {what}, first at {first:%Y-%m-%d %H:%M} UTC.")
    for file in dict.fromkeys(policy.file for policy in plans[0].settings.policies):
        say(
            f"Its runs keep today's limits of the policy {file}, and get new ones from the file of "
            "that name on their worker. If a limit is lifted, submit the schedule again."
        )
    say_next(hint("fleet", name, "--cancel", does="ends the schedule"), needed=True)
    return 0
