"""`playbill replay`."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import click
from attrs import asdict

from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.load import reload_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.replay import Replayed, replay
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import PLACEHOLDER, Secrets, placeholder
from playbill_events.base import Record
from playbill_events.errors import UsageError
from playbill_events.program import ProgramLoaded
from playbill_events.settings import Rules
from playbill_hosts.cli.context import folder_option, home
from playbill_hosts.cli.evidence import look_at, names_bundle, open_history
from playbill_hosts.cli.replay_rules import try_rules
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import hint
from playbill_projections.erasure import some_events
from playbill_projections.text import count, printable


@click.command("replay")
@click.argument("runs", metavar="RUN|BUNDLE...", nargs=-1, required=True)
@click.option("--program", metavar="FILE", help="Find where this program would part from the run.")
@click.option("--allow", metavar="RULE", multiple=True, help="List the calls that it would free.")
@click.option("--deny", metavar="RULE", multiple=True, help="List the calls that it would stop.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as one object.")
@folder_option
def command(
    runs: tuple[str, ...],
    program: str | None,
    allow: tuple[str, ...],
    deny: tuple[str, ...],
    as_json: bool,
    folder: Path | None,
) -> int:
    """Make every decision of a run again from its recorded results, and compare.

    It needs no network, key or workspace, and changes nothing. Exit 1 means a divergence,
    or a damaged run. Several runs get a result each.

    With --allow or --deny, it lists the calls that would have been decided differently, had
    the runs had those rules as well as their own.

    \b
    Examples:
      playbill replay last
      playbill replay run.zip --program edited.toml
      playbill replay r1 r2 --deny "shell(git push *)"
    """
    if allow or deny:
        if program:
            raise UsageError("Try either a program or rules, not both at once.")
        return try_rules(runs, Rules(allow, deny), folder, as_json)
    results = [_replay(run, program, as_json, folder, named=len(runs) > 1) for run in runs]
    run, result = min(results, key=lambda each: each[1].identical)
    if result.divergence:
        say_next(look_at(run, result.divergence.seq))
    else:
        say_next(hint("verify", run, does="checks that the log is unaltered"))
    return 0 if result.identical else 1


def _replay(
    run: str, program: str | None, as_json: bool, folder: Path | None, named: bool
) -> tuple[str, Replayed]:
    """Print the result. Also returns a name for the run that holds in any folder."""
    with open_history(run, folder, to_read=True) as history:
        if program:
            recorded = _recorded(history.records())
            edited = _edited(program, recorded, folder or Path())
        result = replay(history.records(), edited if program else None)
    notes = list(_notes(result, recorded, edited)) if program else []
    if result.identical and not result.ended:
        notes.append(f"The run has not ended, so nothing past event {result.events} was compared.")
    if unchecked := result.unchecked:
        notes.append(
            f"A text was erased, so {count(len(unchecked), 'decision')} that came from it can no "
            f"longer be checked: {some_events(unchecked)}."
        )
    name = {"run": run} if named else {}
    if named and not as_json:
        print(printable(f"{run}: "), end="")
    if as_json:
        told = asdict(result, filter=lambda field, value: field.name != "unchecked" or value)
        print(json.dumps({**name, "identical": result.identical, **told, "notes": notes}))
    elif found := result.divergence:
        heading = f"diverged at event {found.seq}, actor {found.actor}"
        print(printable("\n".join([heading, found.diff, *notes])))
    else:
        counts = f"{count(result.events, 'event')}, {count(result.decisions, 'decision')}"
        print("\n".join([f"identical: {counts}", *notes]))
    return run if names_bundle(run) else history.id, result


def _recorded(records: Iterator[Record]) -> ProgramLoaded:
    for record in records:
        if isinstance(record.event, ProgramLoaded):
            return record.event
    raise UsageError(
        "This run is a lone agent, so it has no program to replace. Leave out --program."
    )


def _edited(path: str, recorded: ProgramLoaded, folder: Path) -> ProgramLoaded:
    """The file as it would have been logged: less those secrets that the recorded one held."""
    edited = reload_program(path, recorded, ProgramFinder.of(Path.cwd(), home(), False), KINDS)
    if not (names := _secrets_in(recorded)):
        return edited
    at_hand, held = Secrets(), Secrets()
    learn_environment(at_hand, os.environ, home())
    learn_env_files(at_hand, folder)
    for name in names:
        if value := at_hand.value_of(name):
            held.add(name, value)
    redacted: ProgramLoaded = held.redact_data(edited)
    return redacted


def _secrets_in(program: ProgramLoaded) -> set[str]:
    return {name for source in program.sources for name in PLACEHOLDER.findall(source.text)}


def _notes(result: Replayed, recorded: ProgramLoaded, edited: ProgramLoaded) -> Iterator[str]:
    if not result.identical:
        for name in sorted(_secrets_in(recorded) - _secrets_in(edited)):
            yield (
                f"The recorded program holds the secret {name}, whose value is not in the log. "
                f"If this one does too, set {name}, or write {placeholder(name)} in its place."
            )
    elif [each.text for each in recorded.sources] != [each.text for each in edited.sources]:
        yield "The program's text differs, but in nothing that this run came to decide."
