"""`playbill demo`."""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
from attrs import evolve
from click.core import ParameterSource

from playbill_actors.config.reading import parse_json, read_text
from playbill_actors.runs.names import new_id
from playbill_events.errors import UsageError
from playbill_events.settings import Binding
from playbill_hosts.cli.context import home
from playbill_hosts.cli.launch import host_options, launch, uses_dashboard
from playbill_hosts.cli.options import RunningCommand, program_input, run_options
from playbill_hosts.terminal.hints import Hint, as_typed, hint_lines

SAMPLE = Path(__file__).with_name("demo_sample")
PACE = 0.06
"""Seconds for each word."""
NEXT = {
    "show {run}": "its steps, cost and changed files",
    "diff {run}": "the fix, as a patch",
    "replay {run}": "make every decision again, offline",
    "verify {run}": "check the signed hash chain",
    "export {run} --format html -o demo.html": "a page for a reviewer",
    "watch {run}": "scrub through it in the dashboard",
    "undo {run}": "put the bug back",
    "demo --backlog": "see a backlog handed over and landed",
}


@click.command("demo", cls=RunningCommand)
@click.option("--backlog", is_flag=True, help="Show a night's backlog, in place of one run.")
@run_options
@host_options
def command(backlog: bool, **options: Any) -> int:
    """Run the real `fix-tests` on a copy of a small project with a bug in it.

    The tools, the tests and the log are real. The model's turns come from a script, unless
    you name a model.

    With --backlog, it hands over three tasks, sees them survive a crash and an outage, and
    lands them. That happens in a temporary folder, apart from your own runs and settings.

    \b
    Examples:
      playbill demo --backlog
      playbill demo --model anthropic/claude-sonnet-5-5
    """
    if not backlog:
        return _fix_tests(options)
    source = click.get_current_context().get_parameter_source
    if any(source(name) is ParameterSource.COMMANDLINE for name in options):
        raise UsageError("--backlog follows a script, so it takes no other option. Give it alone.")
    from playbill_hosts.demo.story import tell

    tell(SAMPLE, as_typed("playbill"))
    return 0


def _fix_tests(options: dict[str, Any]) -> int:
    run_options = program_input(**options)
    folder = _copy_sample(options["folder"])
    run_id = run_options.run_id or f"demo-{new_id()[:6]}"
    binding, report = run_options.binding, sys.stderr if options["as_json"] else sys.stdout
    print(f"The demo fixes the tests of a sample project, copied to {folder}.", file=report)
    if not options["model"]:
        binding = Binding(f"script/{_script(paced=uses_dashboard(options))}")
        print("The model's turns come from a script; --model makes them live.\n", file=report)
    test = f"{shlex.quote(sys.executable)} -B -m unittest"
    values = {"test": test, **run_options.values}
    run_options = evolve(
        run_options, install_dir=folder, values=values, binding=binding, run_id=run_id
    )
    if code := launch("fix-tests", run_options, options, hints=False):
        return code
    hints = (Hint(arguments.format(run=run_id), does) for arguments, does in NEXT.items())
    print("", *hint_lines(hints, as_typed("playbill")), sep="\n", file=report)
    return 0


def _copy_sample(target: Path | None) -> Path:
    folder = target or Path(tempfile.mkdtemp(prefix="playbill-demo-")) / "sample"
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. The demo copies its sample there.")
    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(SAMPLE / "project", folder, ignore=skip, dirs_exist_ok=True)
    return folder.resolve()


def _script(*, paced: bool) -> Path:
    """The script, slowed down if someone is watching. It stays in the home, for a resume."""
    source = SAMPLE / "script.json"
    script = parse_json(read_text(source), source) | {"pace": PACE if paced else 0}
    path = home().data / f"demo{'-paced' * paced}.json"
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.write_text(json.dumps(script))
    return path
