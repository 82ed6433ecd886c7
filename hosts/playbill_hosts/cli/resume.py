"""`playbill resume`."""

from typing import Any

import click
from attrs import evolve

from playbill_hosts.cli.launch import host_options, launch
from playbill_hosts.cli.options import program_input, run_options


@click.command("resume")
@click.argument("run")
@click.option("--restore", is_flag=True, help="First rebuild the run's files in this clone.")
@click.option("--program", metavar="FILE", help="Go on with this program instead.")
@run_options
@host_options
def command(run: str, restore: bool, program: str | None, **options: Any) -> int:
    """Go on with RUN after a crash, a signal, a stop or a failure; with -m, after its end.

    What you do not give comes from the log, the program too, credentials aside.

    \b
    Examples:
      playbill resume last
      playbill resume 1225-3f -m "Now add a test for it" --max-cost 5
    """
    run_options = evolve(program_input(**options), resume=run, restore=restore)
    return launch(program, run_options, options)
