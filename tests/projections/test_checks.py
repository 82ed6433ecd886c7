"""Which checks a run made, where, and whether each still speaks for its files."""

from playbill_events.base import Record
from playbill_events.files import FileChange, FilesChanged, FilesNoted, Gap
from playbill_events.program import CommandFinished, CommandStarted, StepIsolated
from playbill_events.tools import ToolStarted
from playbill_projections.checks import Check, check_lines
from playbill_projections.run_state import RunState
from tests.support.decisions import table

EDIT = (FileChange("a", None, None),)
BEGIN, PASS = ("s", CommandStarted("t", "check")), ("s", CommandFinished("exited", 0))


def checks_of(events):
    run = RunState()
    for seq, (actor, event) in enumerate(events, 1):
        run.evolve(Record("r", seq, "", actor, event, ""))
    return run.checks.all()


@table(
    {
        "a plain command is no check": ([("s", CommandStarted("t")), PASS], []),
        "the latest verdict counts": (
            [BEGIN, ("s", CommandFinished("exited", 1)), BEGIN, PASS],
            [(True, True)],
        ),
        "a timeout is no pass": ([BEGIN, ("s", CommandFinished("timeout", 0))], [(False, True)]),
        "its own files do not count": ([BEGIN, ("s", FilesChanged(EDIT)), PASS], [(True, True)]),
        "another's meanwhile do": ([BEGIN, ("o", FilesChanged(EDIT)), PASS], [(True, False)]),
        "a later edit counts": ([BEGIN, PASS, ("s", FilesChanged(EDIT))], [(True, False)]),
        "a person's does not": (
            [BEGIN, PASS, ("h", FilesChanged(EDIT, "outside"))],
            [(True, True)],
        ),
        "one that could not be recorded does": (
            [BEGIN, PASS, ("o", FilesNoted((Gap("changed", (".env",)),)))],
            [(True, False)],
        ),
        "once recording has stopped, any call may have": (
            [("o", FilesNoted((Gap("stopped"),))), BEGIN, PASS, ("o", ToolStarted("c", "shell"))],
            [(True, False)],
        ),
    }
)
def test_verdicts(row):
    events, expected = row
    assert [(check.passed, check.current) for check in checks_of(events)] == expected


def test_each_copy_has_its_own_verdict_and_a_folder_that_outlives_the_copy():
    events = []
    for item, code in (("each[0]", 1), ("each[1]", 0)):
        started = CommandStarted("t", "check", f"/copies/{item}/web", {"CI": "1"})
        events += [(item, StepIsolated(f"/copies/{item}")), (f"{item}/fix", started)]
        events += [(f"{item}/fix", CommandFinished("exited", code))]
    found = [(check.dir, check.env, check.passed) for check in checks_of(events)]
    assert found == [("web", {"CI": "1"}, False), ("web", {"CI": "1"}, True)]


def test_a_long_list_hides_no_failure():
    checks = [*(Check(f"t {n}", passed=True) for n in range(9)), Check("lint\n\x1b[2J", "web")]
    first, _, last = check_lines(checks, 2)
    assert first.startswith("did not pass: lint") and "\x1b" not in first and "(in web)" in first
    assert last == "8 more checks, of which 8 passed"
