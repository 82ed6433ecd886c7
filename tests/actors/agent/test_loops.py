"""An agent that repeats itself is told, and a run whose calls keep failing waits for a person."""

import pytest

from playbill.testing import tool_call
from playbill_actors.agent.loops import Repetition
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.tools import ToolFinished
from playbill_projections.run_state import RunState
from tests.actors.models.test_cli import RUN, claude
from tests.support.programs import bench, data_of  # noqa: F401

EDIT = tool_call("edit_file", path="a.txt", old="absent", new="b")
WORK = 'step = [{ id = "work", agent = "Work." }]'


def remarks(calls):
    """Each letter is a call, and a capital one fails. Gives what is decided after which call."""
    repetition, run, found = Repetition(), RunState(behaviour=BEHAVIOUR), []
    for number, call in enumerate(calls, 1):
        name, output = call if isinstance(call, tuple) else (call, "")
        repetition.add({}, ToolFinished("id", name, "error" if name.isupper() else "ok", output))
        if event := repetition.decide(run):
            repetition.evolve(event)
            found.append((number, getattr(event, "why", None) or event.kind))
            if repetition.request:
                break
    return found


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ("A" * 300, [(3, "loop"), (20, "stuck")]),
        ("a" * 300, [(3, "loop")]),
        ("abc" * 100, [(9, "loop")]),
        ("AB" * 100, [(6, "loop"), (20, "stuck")]),
        ("aB" * 100, [(6, "loop"), (40, "stuck")]),
        ("abcdE" * 100, [(15, "loop"), (100, "stuck")]),
        ("A" * 19 + "b" + "A" * 19, [(3, "loop"), (23, "loop")]),
        ("A" * 19 + "a" * 100, [(3, "loop"), (22, "loop")]),
        ("AAbAAcAAd", []),
        ([("A", f"{n} failed") for n in range(100)], []),
        ([("A", f"1 failed in 0.{n}s") for n in range(100)], [(3, "loop"), (20, "stuck")]),
        ([("a", f"took 0.{n}s") for n in range(100)], []),
    ],
)
def test_what_counts_as_a_loop(calls, expected):
    assert remarks(calls) == expected


@pytest.mark.parametrize(
    ("arguments", "loops"),
    [
        ([{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2}], True),
        ([{"a": 1}, {"a": 1.0}, {"a": True}], False),
    ],
)
def test_arguments_are_the_same_if_their_json_is(arguments, loops):
    repetition = Repetition()
    for given in arguments:
        repetition.add(given, ToolFinished("id", "tool", "ok", ""))
    assert bool(repetition.decide(RunState(behaviour=BEHAVIOUR))) == loops


def stuck(bench, turns):  # noqa: F811
    bench.write({"a.txt": "a"})
    take = bench.play(WORK, turns, yes=True)
    assert take.outcome == "waiting"
    assert [request.kind for request in take.result.snapshot.pending] == ["stuck"]
    return take


def test_a_resume_alone_spends_nothing_and_a_message_goes_on(bench):  # noqa: F811
    stuck(bench, [*[EDIT] * 22, "Done."])
    again = bench.resume()
    assert again.outcome == "waiting" and again.result.snapshot.calls == 20
    assert bench.resume(message="The file says a.").outcome == "success"


def test_a_model_that_repeats_itself_in_one_reply_is_told_before_it_is_stopped(bench):  # noqa: F811
    take = stuck(bench, [{"calls": EDIT["calls"] * 25}, EDIT, "Done."])
    assert take.result.snapshot.calls == 2 and len(data_of(take, "agent.told")) == 1


def test_a_stuck_subagent_parks_the_run_and_its_parent_hears_of_the_stop(bench):  # noqa: F811
    spawn = tool_call("spawn_agent", prompt="Edit.")
    stuck(bench, {"work/agent": [spawn, "It failed."], "work/agent/*": [EDIT] * 30})
    take = bench.resume(answers={"stuck": "stop"})
    assert take.outcome == "success"
    assert "was stuck" in data_of(take, "tool.finished", "work/agent")[-1]["output"]


def test_the_command_line_answers_continue_and_stop(cli):
    cli.write("a.txt", "a")
    model = cli.script([*[EDIT] * 300, "Done."])
    said = cli("run", "-m", "Edit.", "--run-id", "r", "--model", model, "--yes", code=3)
    said = said.stdout + said.stderr
    assert said.count("Told the model") == 1 and "answer r req-1=continue # or stop" in said
    (request,) = cli.show()["pending"]
    assert (request["kind"], request["questions"][0]["options"]) == ("stuck", ["continue", "stop"])
    assert "continue, stop" in cli("answer", "r", "req-1=maybe", code=2).stderr
    cli("answer", "r", "req-1=continue")
    cli("resume", "r", code=3)
    cli("answer", "r", "stuck=stop")
    cli("resume", "r", code=1)
    assert len(cli.events(type="model.called")) == 40
    assert "failed 20 times" in cli.show()["failure"]["message"]


def test_a_vendor_cli_that_repeats_a_failing_call_is_interrupted_told_and_then_stuck(cli):
    body = """
for _ in range(300):
    use('Bash', command='make')
    failed = {"type": "tool_result", "tool_use_id": "t", "is_error": True, "content": "No rule."}
    say(type="user", message={"content": [failed]})
succeed()
"""
    cli(*RUN, "--yes", env=claude(cli, body), code=3)
    assert [request["kind"] for request in cli.show()["pending"]] == ["stuck"]
    assert len(cli.events(type="tool.started")) == 21
    assert "loop" in [event["data"]["why"] for event in cli.events(type="agent.told")]
