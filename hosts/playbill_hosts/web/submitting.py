"""Queues a list of tasks from the page, as `submit --tasks` does."""

from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from playbill_actors.config.task_lists import tasks_in
from playbill_actors.runs.names import check_name, new_name
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.plans import plan, warnings_of
from playbill_hosts.fleet.sources import source_of
from playbill_hosts.fleet.submitting import handover_of, new_batch, submit
from playbill_hosts.fleet.tasks import check_branches, task_plans
from playbill_hosts.web.budgets import amount_in
from playbill_hosts.web.starting import check_order


def read_list(text: str) -> dict[str, Json]:
    """The tasks in a list, and where its writer may have meant something else."""
    doubts: list[str] = []
    try:
        tasks = tasks_in(text, lambda doubt: doubts.append(f"The list {doubt}"))
    except UsageError as error:
        raise UsageError(f"The list: {error}") from None
    return {"tasks": tasks, "warnings": doubts}


def submit_list(
    served: ServeOptions, order: dict[str, str], warn: Callable[[list[str]], None]
) -> str:
    """Returns the batch's name. The runs get the server's options and environment.

    It blocks, and raises UsageError.
    """
    given = {name: text.strip() for name, text in order.items() if text.strip()}
    if not (tasks := read_list(order.get("tasks", ""))["tasks"]):
        raise UsageError(
            "The list has no task to do. Write a Markdown list, or one task a line. "
            "Headings and ticked items are skipped."
        )
    program, _ = check_order(served, {"program": given.get("program", "task")})
    batch = check_name(given["batch"], "a batch", 60) if "batch" in given else new_name()
    cap = amount_in(given["batch_cost"]) if "batch_cost" in given else None
    own, home = served.options, served.home
    options = evolve(
        own,
        values=own.values if program == served.program else {},
        message=tasks[0],
        until=given.get("until", own.until),
        setup=given.get("setup", own.setup),
        worktree=False,
    )
    first = plan(program, options, source_of(str(served.workspace), Path()), 0, home)
    plans = task_plans(evolve(first, queued=evolve(first.queued, batch_cost=cap)), tasks, home)
    with open_queue(home) as queue, new_batch(queue.store, batch, len(plans)) as ids:
        check_branches(plans[0], ids, home)
        submit(queue, home, plans, ids, batch, handover_of(options))
    warn(warnings_of(plans, home, capped=cap is not None))
    return batch
