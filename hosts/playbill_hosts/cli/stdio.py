"""`playbill stdio`."""

from typing import Any

import click
from attrs import evolve

from playbill_events.errors import UsageError
from playbill_hosts.cli.context import identity
from playbill_hosts.cli.options import (
    RunningCommand,
    program_input,
    run_options,
    with_default_model,
)
from playbill_hosts.pipes.descriptors import private_stdio
from playbill_hosts.pipes.stdio import StdioFrontend
from playbill_hosts.terminal.headless import run_headless


@click.command("stdio", cls=RunningCommand)
@click.argument("program", required=False)
@click.option("--resume", metavar="RUN", help="Go on with this run, in place of starting one.")
@run_options
def command(program: str | None, resume: str | None, **options: Any) -> int:
    """Run PROGRAM, by default `chat`, with frames on stdout and commands on stdin.

    Each is one line of JSON. The end of stdin is a disconnect.

    \b
    Example:
      echo '{"text": "What does this project do?"}' | playbill stdio
    """
    if str(options["message_file"]) == "-":
        raise UsageError("`playbill stdio` needs stdin for commands. Give the message with -m.")
    who, run_options = identity(), evolve(program_input(**options), resume=resume)
    if resume is None:
        program = program or who.program or "chat"
        run_options = with_default_model(run_options)
    with private_stdio() as descriptors:
        return run_headless(
            program,
            run_options,
            narrate=False,
            conclude=False,
            frontends=[StdioFrontend(*descriptors)],
            credentials=who.credentials,
        )
