"""Runs that stop again and again, for a budget or a new model, do what an unbroken run does."""

from collections import Counter

from playbill import Binding, ProgramInput, Task, run_program_sync
from tests.support.cli import tool
from tests.support.model_server import ModelServer, call

FAN_OUT = '[[step]]\nid = "each"\nfor_each = ["a", "b", "c"]\nparallel = 3\nagent = "Lead."\n'


def test_a_budget_raised_call_by_call_repeats_nothing_among_parallel_subagents(cli):
    spawn = [
        {"name": "spawn_agent", "arguments": {"prompt": "Help.", "background": background}}
        for background in (False, False, True)
    ]
    helper = [tool("shell", command="echo x >> tally"), "Helped."]
    agents = [{"path": "*/agent/*", "turns": helper}]
    model = cli.script({"agents": agents, "turns": [{"calls": spawn}, "Done.", "Done."]})
    first = ProgramInput(cli.workspace, binding=Binding(model), yes=True, max_calls=1)
    result = run_program_sync(cli.write("p.toml", FAN_OUT), first)
    for limit in range(2, 30):
        if result.outcome == "waiting":
            assert result.snapshot.calls == limit - 1
            result = run_program_sync(None, ProgramInput(resume=result.run_id, max_calls=limit))
    assert result.outcome == "success"
    assert (cli.workspace / "tally").read_text() == "x\n" * 9
    ended = Counter(event["data"]["call_id"] for event in cli.events(type="tool.finished"))
    assert list(ended.values()) == [1] * 18


def test_a_subagent_that_missed_its_parents_cancel_is_cancelled_when_it_starts(cli):
    agents = [{"path": "*/agent/*", "turns": [{"text": "Too late.", "delay": 60}]}]
    model = cli.script({"agents": agents, "turns": [tool("spawn_agent", prompt="Help."), "Done."]})
    with Task("chat", ProgramInput(cli.workspace, binding=Binding(model))) as task:
        task.send("Go.")
        cli.wait_for("model.called", count=2)
        task.cancel()
        parents = cli.wait_for("turn.cancelled")
    fork = run_program_sync(None, ProgramInput(resume=task.run_id, fork_at=parents["seq"]))
    ended = [event["data"]["status"] for event in cli.events(fork.run_id, "turn.finished")]
    assert ended == ["cancelled", "cancelled"]


def test_a_hundred_compactions_survive_stops_and_changes_of_vendor(cli):
    cli.write("big.txt", "some words to read\n" * 400)
    summaries = []

    def answer(request):
        if not request.body.get("tools"):
            summaries.append(request)
            return f"Note {len(summaries)}."
        return call("read_file", path="big.txt") if len(summaries) < 100 else "Done."

    with ModelServer(answer) as server:
        bindings = [
            Binding("openai/m", server.url, 4000),
            Binding("anthropic/m", server.root, 4000),
            Binding("openai-responses/m", server.url, 4000),
        ]
        first = ProgramInput(cli.workspace, {"message": "Read on."}, bindings[0], max_calls=0)
        result, stops = run_program_sync("task", first), 0
        while result.outcome == "waiting" and stops < 40:
            stops += 1
            going_on = {"binding": bindings[stops % 3], "max_calls": stops * 25}
            result = run_program_sync(None, ProgramInput(resume=result.run_id, **going_on))
        last = str(server.requests[-1].body)
    assert result.outcome == "success" and stops > 3
    assert len(cli.events(type="context.compacted")) == 100
    assert "Read on." in last and "Note 100." in last and "Note 99." not in last
    assert (cli.home / "store.db").stat().st_size < 1_000_000
