"""`playbill run`."""

from typing import Any

import click

from playbill_hosts.cli.context import identity
from playbill_hosts.cli.launch import host_options, is_steered, launch
from playbill_hosts.cli.options import program_input, run_options, with_default_model


@click.command("run")
@click.argument("program", required=False)
@run_options
@host_options
def command(program: str | None, **options: Any) -> int:
    """Run PROGRAM, a name or a .toml file. The default is `task`, or with no message, `chat`.

    \b
    Examples:
      playbill run -m "Add a --verbose flag" --allow 'edit_file(src/**)'
      playbill run fix-tests -C some/repo --set test="pytest -q" --ci
    """
    run_options = program_input(**options)
    program = program or identity().program or "task"
    has_work = run_options.message or run_options.values
    if program == "task" and not has_work and is_steered(options):
        program = "chat"
    return launch(program, with_default_model(run_options), options)
