import json
import shutil

import pytest

from playbill_actors.agent import conversation, decide
from playbill_actors.runs.replay import replay
from tests.support.cli import tool
from tests.support.model_server import ModelServer, call

PROGRAM = """
[[step]]
id = "work"
agent = "Read the file."

[[step]]
id = "mark"
run = "echo once >> ../marks"
"""


def test_replay_needs_nothing_changes_nothing_and_finds_where_a_program_parts(cli):
    cli.write("a", "the first text")
    program = cli.root / "p.toml"
    program.write_text(PROGRAM)
    with ModelServer([call("read_file", path="a"), "Done."]) as server:
        endpoint = ["--model", "openai/m", "--base-url", server.url]
        cli("run", program, "--run-id", "r", *endpoint, env={"OPENAI_API_KEY": "dummy-key"})
    shutil.rmtree(cli.workspace)
    program.write_text(PROGRAM.replace("once", "twice"))
    before = cli.events()

    assert "identical" in cli("replay", "r", cwd=cli.root).stdout
    edited = cli("replay", "r", "--program", program, "--json", cwd=cli.root, code=1)
    found = json.loads(edited.stdout)["divergence"]
    assert (found["seq"], found["actor"]) == (cli.events(type="command.started")[0]["seq"], "mark")
    assert '-  command: "echo once' in found["diff"] and '+  command: "echo twice' in found["diff"]
    assert cli.events() == before and (cli.root / "marks").read_text() == "once\n"

    first, second = (
        cli("show", "r", "--at", event["seq"], cwd=cli.root).stdout
        for event in cli.events(type="model.called")
    )
    assert "the first text" not in first and "the first text" in second
    assert server.requests[1].system.splitlines()[0] in second


@pytest.mark.parametrize("change", ["a rule", "what the model is shown"])
@pytest.mark.quick
def test_replay_catches_a_changed_decision(cli, monkeypatch, change):
    cut = {"text": "A long", "stop": "length"}
    cli("run", "-m", "Go.", "--model", cli.script([tool("glob", pattern="*"), cut, "Done."]))
    with cli.store() as store:
        records = list(store.records(store.latest()))
    assert replay(records).identical

    with monkeypatch.context() as changed:
        if change == "a rule":
            changed.setattr(decide, "MAX_NUDGES", 0)
            [expected], words = cli.events(type="agent.told"), "+turn.finished"
        else:
            add = conversation.Conversation.add

            def without_results(self, message):
                if type(message).__name__ != "ToolResult":
                    add(self, message)

            changed.setattr(conversation.Conversation, "add", without_results)
            expected, words = cli.events(type="model.called")[1], "+  digest:"
        found = replay(records).divergence
    assert (found.seq, found.actor) == (expected["seq"], expected["actor"])
    assert words in found.diff
