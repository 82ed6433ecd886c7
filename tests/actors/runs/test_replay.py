import json
import shutil

import pytest
from attrs import evolve

from playbill_actors.agent import conversation, decide
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.late_secrets import LateSecrets
from playbill_actors.runs.replay import replay
from playbill_events.agent import AgentBriefed, AgentPrompted
from playbill_events.messages import ToolSpec
from playbill_events.run import RunNoted
from playbill_events.settings import AgentSpec
from playbill_events.store.opening import open_store
from tests.support.cli import tool
from tests.support.made_runs import started, store_run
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


SECRET = "s3cr3t-value-123"


@pytest.mark.parametrize(
    ("source", "given"),
    [
        ('[inputs.key]\n[[step]]\nid = "a"\nrun = "echo {{ inputs.key }}"\n', [f"key={SECRET}"]),
        (f'[[step]]\nid = "a"\nrun = "echo {SECRET}"\n', []),
    ],
)
def test_the_placeholder_of_a_secret_is_no_wildcard(cli, source, given):
    program, env = cli.write("p.toml", source), {"DEPLOY_TOKEN": SECRET}
    cli("run", program, *(f"--set={each}" for each in given), env=env)
    assert cli("replay", "last", "--program", program, env=env).stdout.count("\n") == 1
    if not given:
        assert "set DEPLOY_TOKEN" in cli("replay", "last", "--program", program, code=1).stdout
    program.write_text(source.removesuffix('"\n') + " --env 'production'\"\n")
    said = cli("replay", "last", "--program", program, env=env, code=1).stdout
    assert "production" in said and SECRET not in said


def test_a_word_that_became_a_secret_later_replays_and_hides_no_edit(cli):
    source = (
        '[[step]]\nid = "a"\nagent = "Keep it."\n'
        '[[step]]\nid = "b"\nrun = "echo Corr3ct h0rse b4ttery"\n'
    )
    (program := cli.root / "p.toml").write_text(source)
    keep = tool("shell", command="echo 'MY_PASSWORD=\"Corr3ct h0rse b4ttery\"' > .env")
    cli("run", program, "--yes", "--model", cli.script([keep, tool("read_file", path=".env"), "."]))
    assert cli.events(type="command.started")[0]["data"]["command"] == "echo [REDACTED:MY_PASSWORD]"
    cli("replay", "last", "--program", program)
    program.write_text(source.replace("Corr3ct h0rse b4ttery", "another"))
    cli("replay", "last", "--program", program, code=1)


@pytest.mark.parametrize(
    ("decided", "logged", "fits"),
    [
        ("use hunter22 now", "use [REDACTED:A] now", True),
        ("use two words, twice", "use [REDACTED:A], twice", True),
        ("[REDACTED:A] hunter22", "[REDACTED:A] [REDACTED:B]", True),
        ("use hunter22 --env production", "use [REDACTED:A]", False),
        ("use two words more", "use [REDACTED:A]", False),
        ("use [REDACTED:A];x", "use [REDACTED:A]", False),
        ("use [REDACTED:B]", "use [REDACTED:A]", False),
        ("use ", "use [REDACTED:A]", False),
        ("one", "other", False),
    ],
)
def test_a_placeholder_stands_for_a_word_or_for_what_the_log_held(decided, logged, fits):
    secrets = LateSecrets()
    secrets.events.append(RunNoted("It is two words."))
    assert secrets.redacts_to({"text": [decided]}, {"text": [logged]}) == fits


def test_true_does_not_pass_for_one(cli):
    source = '[[step]]\nid = "a"\nrun = "true"\n[outputs]\nn = 1\n'
    cli("run", program := cli.write("p.toml", source))
    program.write_text(source.replace("n = 1", "n = true"))
    assert "+  outputs.n: true" in cli("replay", "last", "--program", program, code=1).stdout


def test_replay_says_what_it_could_not_compare_and_looks_one_decision_past_the_log(cli):
    source = (
        '[[step]]\nid = "a"\ngate = "Go?"\nrequired = true\n[[step]]\nid = "b"\nrun = "echo one"\n'
    )
    (program := cli.root / "p.toml").write_text(source)
    cli("run", program, code=3)
    program.write_text(source.replace("one", "two"))
    said = cli("replay", "last", "--program", program).stdout
    assert "text differs" in said and "has not ended" in said

    cli("answer", "last", "a=true")
    cli("resume", "last")
    [started] = cli.events(type="command.started")
    with cli.store() as store:
        records = list(store.records(store.latest(), upto=started["seq"] - 1))
    loaded = next(r.event for r in records if r.event.TYPE == "program.loaded")
    edited = evolve(loaded, sources=(evolve(loaded.sources[0], text=program.read_text()),))
    assert replay(records, loaded).identical
    assert replay(records, edited).divergence.seq == started["seq"]


def test_agents_share_a_stored_brief_only_if_it_is_spelled_alike(tmp_path):
    events = [started()]
    for number, least in enumerate([1, 1, 1.0, 1]):
        brief = AgentBriefed("Work.", (ToolSpec("grep", "", {"minimum": least}),), 9000)
        events += [(f"a{number}", AgentPrompted("Go.", AgentSpec())), (f"a{number}", brief)]
    with open_store(str(tmp_path / "store.db")) as store:
        folds = RunFolds().fold(store.records(store_run(store, events)))
    first, second, other, last = folds.agent_states.agents.values()
    assert first.brief is second.brief
    assert first.brief_digest == second.brief_digest == last.brief_digest != other.brief_digest
