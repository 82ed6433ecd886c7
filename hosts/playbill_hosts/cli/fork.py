"""`playbill fork`."""

from typing import Any

import click
from attrs import evolve

from playbill_hosts.cli.launch import host_options, launch
from playbill_hosts.cli.options import RunningCommand, program_input, run_options


@click.command("fork", cls=RunningCommand)
@click.argument("run")
@click.option(
    "--at", required=True, metavar="SEQ|STEP", help="Start after this event, or before this step."
)
@click.option("--program", metavar="FILE", help="Go on with this program instead.")
@run_options
@host_options
def command(run: str, at: str, program: str | None, **options: Any) -> int:
    """Start a new run with the conversation and the files that RUN had at some point.

    The files go to the folder that -C names, or to a new one in Playbill's home. RUN stays as it
    is.

    \b
    Examples:
      playbill fork last --at 42 -C ../other-way -m "Use a cache instead"
      playbill fork last --at publish --program release.toml
    """
    return launch(program, evolve(program_input(**options), resume=run, fork_at=at), options)
