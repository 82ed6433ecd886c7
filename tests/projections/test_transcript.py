import pytest

from playbill_events import agent, program, requests, run, tools
from playbill_events.base import HOST
from playbill_events.messages import AssistantMessage, ToolCall
from playbill_events.settings import Settings
from playbill_projections.entries import as_it_stands, call_outcome, describe_answer, describe_call
from playbill_projections.transcript import PRINTED, Transcript
from tests.support.made_runs import as_records, busy_run

CALL = ToolCall("c1", "shell", {"command": "ls"})
CONFIRM = (requests.Question("allow", "May it?", "confirm"),)


def fold(*events, limit=None):
    transcript = Transcript(limit)
    for record in as_records(e if isinstance(e, tuple) else ("agent", e) for e in events):
        transcript.evolve(record)
    return transcript.entries


def reply(text="", *calls):
    return agent.ModelReplied(AssistantMessage(text, calls))


def test_input_appears_where_the_agent_took_it_and_not_while_it_is_queued():
    received = (HOST, run.InputReceived("i1", "and the docs", source="dashboard"))
    assert fold(received) == []
    first, second = fold(received, reply("Done."), agent.InputTaken("i1"))
    assert (first.text, second.text, second.source) == ("Done.", "and the docs", "dashboard")


def test_a_reply_replaces_its_streamed_pieces_and_needs_none():
    pieces = (agent.ModelStreamed("Hel"), agent.ModelStreamed("lo"))
    assert [(e.text, e.state) for e in fold(*pieces)] == [("Hello", "streaming")]
    for before in (pieces, ()):
        assert [(e.text, e.state) for e in fold(*before, reply("Hello."))] == [("Hello.", "done")]


def test_two_agents_stream_into_entries_of_their_own():
    pieces = [(actor, agent.ModelStreamed(actor)) for actor in "abab"]
    assert [(e.actor, e.text) for e in fold(*pieces)] == [("a", "aa"), ("b", "bb")]


def test_a_failed_attempt_is_marked_and_the_retry_starts_afresh():
    cut, failed, retry, whole = fold(
        agent.ModelStreamed("Hal"),
        agent.ModelFailed("rate-limit", "Slow down."),
        agent.ModelCalled("m", "", 1, attempt=2, delay=4),
        agent.ModelStreamed("Whole"),
    )
    assert (cut.state, whole.text) == ("cut", "Whole")
    assert "Slow down." in failed.text
    assert retry.text == "Trying again in 4 s (attempt 2)."


def test_one_entry_follows_a_call_from_its_permission_to_its_result():
    life = [
        reply("", CALL),
        tools.ToolInspected("c1", preview="ls"),
        requests.RequestOpened("r1", "permission", CONFIRM, call_id="c1"),
        tools.PermissionDecided("c1", True, "dashboard", "ls"),
        tools.ToolStarted("c1", "shell"),
        tools.ToolPrinted("c1", "a"),
        tools.ToolFinished("c1", "shell", "ok", "a b", exit_code=0),
    ]
    stages = [fold(*life[:n]) for n in (1, 3, 6, 7)]
    assert [(e.status, e.output) for [e] in stages] == [
        ("pending", ""),
        ("asking", ""),
        ("running", "a"),
        ("ok", "a b"),
    ]
    assert stages[-1][0].permission.by == "dashboard"


def test_only_the_end_of_what_a_running_command_prints_is_kept():
    printed = [program.CommandPrinted(str(n % 10) * 1000) for n in range(100)]
    [entry] = fold(program.CommandStarted("yes"), *printed)
    assert (len(entry.output), entry.output[-1]) == (PRINTED, "9")


RUNS = program.CommandStarted("make")
ASKS = reply("", ToolCall("c1", "ask", {}, category="query")), tools.ToolStarted("c1", "ask")
STOPPED, PARKED = (run.RunFinished(run.RunOutcome(how)) for how in ("aborted", "waiting"))
RESUMED = run.RunResumed(Settings("/shop"), 1, 2, "0")
SHELL = reply("", CALL), tools.ToolStarted("c1", "shell")
MAY_IT = reply("", CALL), requests.RequestOpened("r1", "permission", CONFIRM, call_id="c1")


@pytest.mark.parametrize(
    ("events", "run_status", "status", "words"),
    [
        ([RUNS], "running", "running", ""),
        ([RUNS, program.CommandFinished("exited", 0)], "running", "ok", ""),
        ([RUNS, program.CommandFinished("exited", 1)], "running", "error", "exit 1"),
        ([*SHELL, tools.ToolFinished("c1", "shell", "ok", "", exit_code=2)], "", "error", "exit 2"),
        ([RUNS], "crashed", "unknown", "outcome unknown"),
        ([RUNS, STOPPED], "aborted", "cancelled", "stopped"),
        ([*SHELL, PARKED], "waiting", "cancelled", "stopped"),
        ([RUNS, STOPPED, RESUMED], "running", "unknown", "outcome unknown"),
        ([RUNS, RESUMED, STOPPED], "aborted", "unknown", "outcome unknown"),
        ([*ASKS, PARKED], "waiting", "pending", ""),
        ([*ASKS, PARKED, RESUMED], "running", "running", ""),
        ([*MAY_IT, PARKED], "waiting", "asking", "needs permission"),
        ([*MAY_IT], "crashed", "asking", "needs permission"),
        ([*MAY_IT, STOPPED], "aborted", "cancelled", "stopped"),
    ],
)
def test_a_call_says_what_became_of_it(events, run_status, status, words):
    call = as_it_stands(fold(*events)[0], run_status)
    assert (call.status, call_outcome(call)) == (status, words)


def test_a_gate_shows_its_answer_and_who_gave_it():
    opened = requests.RequestOpened("r1", "gate", CONFIRM)
    [entry] = fold(opened, requests.RequestAnswered("r1", {"allow": False}, "ci", reason="late"))
    assert describe_answer(entry) == "no: late (ci)"


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("shell", {"command": "ls\n-l \x1b[2J"}, "shell ls -l \\x1b[2J"),
        ("grep", {"pattern": "x", "path": "src"}, "grep x in src"),
        ("ask", {"questions": [1, 2]}, "ask 2 questions"),
        ("mcp__a__b", {"path": 3}, 'mcp__a__b {"path": 3}'),
    ],
)
def test_a_call_is_described_on_one_safe_line(name, arguments, words):
    assert describe_call(name, arguments) == words


@pytest.mark.parametrize("seed", range(3))
def test_a_limit_and_draining_change_no_entry(seed):
    whole, limited, draining, drained = Transcript(), Transcript(7), Transcript(), []
    for record in as_records(busy_run(1500, seed)):
        for transcript in (whole, limited, draining):
            transcript.evolve(record)
        drained += draining.drain()
        assert limited.entries == whole.recent(7)
    assert drained + draining.entries == whole.entries
    assert len(drained) > 300
