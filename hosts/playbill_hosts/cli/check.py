"""`playbill check`"""

import json
import os
from pathlib import Path

import click

from playbill_actors.models.choose import check_key
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.language.model import every_step
from playbill_actors.programs.language.parse import parse_all
from playbill_actors.programs.language.schema import program_schema
from playbill_actors.programs.load import check_models, read_program
from playbill_actors.programs.prelude import with_preludes
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runner.models import Forecast
from playbill_events.errors import UsageError
from playbill_events.settings import Settings
from playbill_hosts.cli.context import home
from playbill_hosts.cli.programs import run_hint, trust_option, workspace_option
from playbill_hosts.cli.saying import say_next, warn
from playbill_hosts.terminal.hints import Hint
from playbill_projections.text import count, one_line


@click.command("check")
@click.argument("files", metavar="FILE...", nargs=-1)
@workspace_option
@trust_option
@click.option("--schema", is_flag=True, help="Print the JSON Schema of program files, for editors.")
def command(files: tuple[str, ...], folder: Path, trust: bool, schema: bool) -> None:
    """Look for faults in program files, and in the programs that they call, without running them.

    The first fault is exit 2, with its file, step and key. A step's own model that has no key
    on this machine is a warning.

    \b
    Examples:
      playbill check release.toml
      playbill check --schema > program.schema.json
    """
    if schema:
        click.echo(json.dumps(program_schema(KINDS), indent=2))
        say_next(Hint("", "Save it, and start a program with the line #:schema ./FILE.json"))
        return
    if not files:
        raise click.UsageError("Name a program file, such as release.toml.")
    finder = ProgramFinder.of(folder, home(), trust)
    for file in files:
        loaded = read_program(Path(file) if Path(file).is_file() else file, finder, {}, KINDS)
        check_models(loaded, folder, KINDS, home())
        top, *others = parse_all(loaded, KINDS)
        calls = f"; uses {', '.join(each.name for each in others)}" if others else ""
        steps = count(len(every_step(top.steps)), "step")
        click.echo(one_line(f"{file}: ok ({steps}{calls})", 1000))
        ahead = Forecast(with_preludes([top, *others]), Settings(str(folder))).models({})
        for binding, path in ahead.items():
            try:
                check_key(binding, os.environ, home())
            except UsageError as error:
                warn(f"Step {path} cannot run here. {error}")
    say_next(run_hint(files[-1], top, folder, trust))
