"""`playbill bisect`."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import click

from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.program import CommandStarted
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import home, identity, stored_run
from playbill_hosts.cli.diff import print_patch
from playbill_hosts.cli.saying import say, say_next, warn
from playbill_hosts.terminal.hints import hint
from playbill_hosts.trying.bisecting import Bisection, Bisector, Probe, settings_for
from playbill_projections.changes import patch_of
from playbill_projections.open_writes import quiet_point
from playbill_projections.patches import Patch
from playbill_projections.run_state import RunState
from playbill_projections.suspects import Cause, Suspect, Suspects
from playbill_projections.text import count, head_and_tail, one_line, printable

LAST_LINES = 10
_NO_EFFECT = {
    "outside": "a change from outside the run, such as a person's edit",
    "undo": "an undo",
    "landing": "`land --fix`, which handed the run back",
    "turn": "a turn in which a vendor's CLI ran its own tools",
}


@click.command("bisect")
@click.argument("run")
@click.argument("words", metavar="-- COMMAND...", nargs=-1)
@click.option("--setup", metavar="COMMAND", help="Run first in each folder, in place of the run's.")
@click.option("--json", "as_json", is_flag=True, help="Print an object.")
def command(run: str, words: tuple[str, ...], setup: str | None, as_json: bool) -> int:
    """Find the effect after which COMMAND began to fail, or to pass.

    COMMAND runs on the recorded files, in scratch folders. No model is called and nothing is
    logged. One word is a shell command, so quote a pipeline. The exit code is 1 if the verdict
    is the same before and after the run.

    \b
    Examples:
      playbill bisect last -- pytest -q tests/test_totals.py
      playbill bisect last -- '! grep -rq TODO src'
    """
    shell = words[0] if len(words) == 1 else shlex.join(words)
    if not shell.strip():
        raise UsageError("Give a command, as in `playbill bisect last -- pytest -q`.")
    with stored_run(run) as (store, info):
        state, suspects = RunState(), Suspects()
        for record in store.records(info, upto=info.head):
            state.evolve(record)
            suspects.evolve(record)
        if not suspects.all:
            say(f"Run {info.id} has no recorded change to a file, so there is nothing to bisect.")
            if as_json:
                print(json.dumps({"run": info.id, "seq": None, "files": [], "runs": 0}))
            say_next(hint("show", info.id, does="says what the run did"))
            return 1
        most = 2 + (len(suspects.all) - 1).bit_length()
        say(f"{count(len(suspects.all), 'change')}, so the command runs at most {most} times.")
        started = CommandStarted(shell, "check", _subfolder(state, shell))
        settings = settings_for(state, info, setup, home())
        bisector = Bisector(store, info, home(), settings, started, _tell)
        found = bisector.search(suspects.all)
        shows = found.culprit.changes if found.culprit and not as_json else ()
        patch = patch_of(shows, store.blob)
        for note in bisector.lacks:
            if note not in patch.notes:
                say(note)
        if as_json:
            print(json.dumps(_data(store, info, found) | {"runs": len(bisector.probes)}))
        elif found.culprit:
            _show(info, found, found.culprit, patch)
        else:
            print(printable("\n".join(_unchanged(info, found))))
        if found.culprit:
            fork = _fork(store, info, found.culprit.cause)
            say_next(hint(*fork, does="goes on from just before it"), needed=not as_json)
        else:
            say_next(hint("diff", info.id, does="shows what the run changed"))
    return 0 if found.culprit else 1


def _tell(probe: Probe) -> None:
    say(f"{f'After event {probe.seq}' if probe.seq else 'At the start'}: {probe.verdict}.")


def _subfolder(run: RunState, shell: str) -> str:
    """From inside the run's folder, the command runs in the same place among the recorded files."""
    folders = [each for each in (run.settings.workspace, run.settings.origin) if each]
    if named := next((each for each in folders if f"{each}/" in f"{shell}/"), None):
        warn(f"The command names {named}, where it finds today's files.")
    inside = (Path.cwd().relative_to(each) for each in folders if Path.cwd().is_relative_to(each))
    return str(next(inside, ""))


def _fork(store: Store, info: RunInfo, cause: Cause) -> list[str]:
    at = quiet_point(store.records(info, upto=cause.before), cause.before)
    return ["fork", info.id, "--at", str(at)]


def _data(store: Store, info: RunInfo, found: Bisection) -> dict[str, Json]:
    data = {"run": info.id, "passed_before": found.before.passed, "passed": found.after.passed}
    if (culprit := found.culprit) is None:
        return data | {"seq": None, "files": []}
    cause = culprit.cause
    return data | {
        "seq": cause.seq,
        "files": [each.path for each in culprit.changes],
        "actor": cause.actor,
        "call": {"name": cause.name, "with": cause.given},
        "model": cause.model or None,
        "reason": cause.reason,
        "diff": patch_of(culprit.changes, store.blob).text,
        "notes": list(culprit.doubts),
        "fork": shlex.join([identity().name, *_fork(store, info, cause)]),
    }


def _show(info: RunInfo, found: Bisection, culprit: Suspect, patch: Patch) -> None:
    cause, did = culprit.cause, "fixed" if found.after.passed else "broke"
    given = cause.given
    aim = given if isinstance(given, str) else given.get("command") or given.get("path") or given
    what = _NO_EFFECT.get(cause.name) or f"{cause.name} {one_line(str(aim), 400)}"
    lines = [f"Event {cause.seq} of {info.id} {did} the command: {what}"]
    if cause.model:
        said = ", who said:" if cause.reason else "."
        lines += [f"By {cause.actor} ({cause.model}){said}"]
        lines += [indent(head_and_tail(cause.reason, 2000), "  ")] * bool(cause.reason)
    print(printable("\n".join([*lines, *culprit.doubts, ""])), flush=True)
    print_patch(patch)
    failure = found.before if found.after.passed else found.after
    lines = ["", *_failure("Before it" if found.after.passed else "After it", failure)]
    print(printable("\n".join(lines)))


def _failure(when: str, probe: Probe) -> Iterator[str]:
    last = probe.finished.output[-4000:].strip().splitlines()[-LAST_LINES:]
    last = [] if probe.finished.status == "error" else last
    yield f"{when}, the command {probe.verdict}{':' if last else '.'}"
    yield from (f"  {line}" for line in last)


def _unchanged(info: RunInfo, found: Bisection) -> Iterator[str]:
    verdict = "passes" if found.after.passed else "fails"
    yield f"The command {verdict} both before and after run {info.id}, so no effect is to blame."
    if not found.after.passed:
        yield from _failure("At the end", found.after)
    if found.after.finished.exit_code == 127:
        yield (
            "A scratch folder has no ignored files, and none that came after the run. Install "
            "what is missing with --setup, or name it by its full path."
        )
