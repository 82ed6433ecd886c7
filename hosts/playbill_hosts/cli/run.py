"""`playbill run`."""

from typing import Any

import click

from playbill_hosts.cli.context import identity
from playbill_hosts.cli.launch import host_options, is_steered, launch
from playbill_hosts.cli.options import (
    RunningCommand,
    program_input,
    run_options,
    with_default_model,
)


@click.command("run", cls=RunningCommand)
@click.argument("program", required=False)
@run_options
@host_options
def command(program: str | None, **options: Any) -> int:
    """Have an agent do what -m says, or run PROGRAM.

    PROGRAM is a name from `playbill programs`, or a .toml file. With neither a message nor a
    program, you get a chat.

    \b
    Examples:
      playbill run -m "Add a --verbose flag" --until "pytest -q" --yes
      playbill run fix-tests -C some/repo --set test="pytest -q" --ci
    """
    run_options = program_input(**options)
    program = program or identity().program or "task"
    has_work = run_options.message or run_options.values
    if program == "task" and not has_work and is_steered(options):
        program = "chat"
    return launch(program, with_default_model(run_options), options)
