"""Intents are paired with results, and writes are known, from the one table of effects."""

import pytest

from playbill_events import agent, files, program, run, tools, triggers
from playbill_events.base import EVENT_TYPES
from playbill_events.effects import EFFECT_OF
from playbill_events.messages import AssistantMessage
from playbill_projections.effects import Effects
from playbill_projections.open_writes import Writes
from tests.support.made_runs import as_records

CALLED = ("a", agent.ModelCalled("m", "", 1))
DELEGATED = ("a", agent.AgentBriefed("", (), 1, delegated=True))
PARTIAL = ("a", agent.ModelReplied(AssistantMessage("so far"), stop="partial"))
EDIT = ("a", tools.ToolInspected("1", "write", (tools.Access("write", "./x"),)))
STARTED = ("a", tools.ToolStarted("1", "edit_file"))
FINISHED = ("a", tools.ToolFinished("1", "edit_file", "ok", ""))
JOB = ("a", triggers.JobStarted("1", "command", ""))
COMMAND = ("a", program.CommandStarted("make"))


def test_a_result_ends_the_intent_that_it_matches_and_no_other():
    events = [
        STARTED,
        JOB,
        ("a", tools.ToolStarted("2", "grep")),
        COMMAND,
        ("b", program.CommandStarted("make")),
        FINISHED,
        ("b", program.CommandFinished("exited", 0)),
        ("a", tools.ToolRefused("3", "shell", "denied", "")),
    ]
    records, effects = list(as_records(events)), Effects()
    ended = [effects.evolve(record) for record in records][5:]
    assert [each.began and each.began.record for each in ended] == [records[0], records[4], None]
    assert [began.record for began in effects.open.values()] == records[1:4]


def test_every_event_that_is_named_as_a_start_has_a_row():
    starts = {name for name, cls in EVENT_TYPES.items() if cls not in EFFECT_OF}
    assert {name for name in starts if name.endswith(".started")} == {"run.started", "step.started"}


@pytest.mark.parametrize(
    ("events", "writer", "reach"),
    [
        ([CALLED], None, None),
        ([DELEGATED, CALLED], "a", None),
        ([DELEGATED, CALLED, PARTIAL], "a", None),
        ([DELEGATED, CALLED, PARTIAL, ("a", agent.ModelFailed("transient", ""))], None, None),
        ([("a", tools.ToolInspected("1")), STARTED], None, None),
        ([EDIT], None, None),
        ([EDIT, STARTED], "a", {"x"}),
        ([EDIT, STARTED, FINISHED], None, None),
        ([EDIT, STARTED, JOB, FINISHED], "a", None),
        ([("a", triggers.JobStarted("1", "agent", ""))], None, None),
        ([COMMAND], "a", None),
        ([COMMAND, ("host", run.RunFinished(run.RunOutcome.ABORTED))], "a", set()),
        ([("a", program.CallStarted("m:f"))], "a", None),
        ([("a", program.CallStarted("m:f")), ("a", program.CallFinished("unknown"))], None, None),
        ([("program", program.ReportStarted("r", ""))], None, None),
        ([("program", program.ReportStarted("r", "", "./r.md"))], "program", {"r.md"}),
        ([("i[0]", program.StepMerging())], None, None),
        ([("host", files.MergeStarted("i[0]", ("x",)))], "i[0]", {"x"}),
    ],
)
def test_these_events_leave_this_write_in_flight(events, writer, reach):
    writes = Writes()
    for record in as_records(events):
        writes.evolve(record)
    assert (writes.writer, writes.reach()) == (writer, reach)
