"""`playbill resume`."""

from typing import Any

import click
from attrs import evolve

from playbill_events.errors import UsageError
from playbill_hosts.cli.filters import STATUSES
from playbill_hosts.cli.launch import host_options, launch
from playbill_hosts.cli.options import RunningCommand, batch_cost_option, program_input, run_options


@click.command("resume", cls=RunningCommand)
@click.argument("run", required=False)
@click.option(
    "--restore", is_flag=True, help="First rebuild the run's files in the clone that -C names."
)
@click.option("--program", metavar="FILE", help="Go on with this program instead.")
@click.option(
    "--status",
    "statuses",
    type=click.Choice([status for status in STATUSES if status != "running"]),
    metavar="STATUS",
    multiple=True,
    help="Resume every run in this state, such as crashed or waiting.",
)
@click.option("--batch", metavar="NAME", help="Resume the unfinished runs of this batch.")
@batch_cost_option
@run_options
@host_options
def command(run: str | None, **options: Any) -> int:
    """Go on with RUN after a crash, a stop or a failure. With -m, give it more to do.

    The run keeps the program and the options that it had, except for those that you give now.
    Keys are never logged, so they must be at hand again.

    \b
    Examples:
      playbill resume last
      playbill resume 1225-3f -m "Now add a test for it" --max-cost 5
      playbill resume --batch night --batch-cost 40 --detach
    """
    many = bool(options["statuses"]) or options["batch"] is not None
    if many == (run is not None):
        raise UsageError("Name one run, such as `last`, or choose many with --status or --batch.")
    run_options = evolve(program_input(**options), resume=run, restore=options["restore"])
    if many or options["batch_cost"] is not None:
        from playbill_hosts.cli.resume_many import resume_many

        return resume_many(run_options, options)
    return launch(options["program"], run_options, options)
