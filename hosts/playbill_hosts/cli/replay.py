"""`playbill replay`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
from attrs import asdict

from playbill_actors.config.preferences import read_project
from playbill_actors.programs.load import reload_program
from playbill_actors.runs.importing import check_readable
from playbill_actors.runs.replay import replay
from playbill_events.base import Record
from playbill_events.bundle.reading import Bundle
from playbill_events.errors import UsageError
from playbill_events.program import ProgramLoaded
from playbill_hosts.cli.context import folder_option, home
from playbill_hosts.cli.evidence import open_history
from playbill_projections.text import count, printable


@click.command("replay")
@click.argument("run", metavar="RUN|BUNDLE")
@click.option("--program", metavar="FILE", help="Find where this program would part from the run.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one object.")
@folder_option
def command(run: str, program: str | None, as_json: bool, folder: Path | None) -> int:
    """Make every decision of a run again from its recorded results, and compare.

    It needs no network, key or workspace, and changes nothing. Exit 1 means a divergence.

    \b
    Examples:
      playbill replay last
      playbill replay run.zip --program edited.toml
    """
    with open_history(run, folder) as history:
        if isinstance(history, Bundle):
            check_readable(history)
        result = replay(history.records(), _edited(program, history.records()) if program else None)
    if as_json:
        print(json.dumps({"identical": result.identical, **asdict(result)}))
    elif found := result.divergence:
        print(printable(f"diverged at event {found.seq}, actor {found.actor}\n{found.diff}"))
    else:
        print(f"identical: {count(result.events, 'event')}, {count(result.decisions, 'decision')}")
    return 0 if result.identical else 1


def _edited(path: str, records: Iterator[Record]) -> ProgramLoaded:
    recorded = next((r.event for r in records if isinstance(r.event, ProgramLoaded)), None)
    if recorded is None:
        raise UsageError("This run is a lone agent, so it has no program to replace.")
    here = Path.cwd()
    trusted = read_project(home(), here).trusted
    return reload_program(path, recorded, workspace=here, home=home(), trusted=trusted, values={})
