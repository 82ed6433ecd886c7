"""`best_of` and `--best-of`, through the real command."""

import json
import shutil
from pathlib import Path

import pytest

from playbill import Binding, RunConfig, RunInput, run_agent_sync
from tests.support.cli import tool, until
from tests.support.folders import git, repository, snapshot
from tests.support.model_server import ModelServer, Reply, call


def writes(text, said="Done.", path="answer"):
    return [tool("write_file", path=path, content=text), said]


def by_agent(cli, agents, turns=()):
    sections = [{"path": path, "turns": own} for path, own in agents.items()]
    return cli.script({"agents": sections, "turns": list(turns)})


def kept(cli, run="last"):
    return [each["data"] for each in cli.events(run, "try.kept")]


def test_the_smallest_change_that_passes_is_kept_and_goes_on(cli):
    repository(cli.workspace, {"answer": "4\n"})
    again = [tool("shell", command="echo more >> answer"), "Added."]
    tries = {
        "task[0]": writes("42\nand\nso\non\n"),
        "task[1]": [*writes("41\n"), "No.", "No."],
        "task[2]": [*writes("42\n", "Short."), *again],
        "task[3]": ["Nothing to do."],
    }
    options = "--yes", "--until", "grep -q '^42\\?$' answer", "--model", by_agent(cli, tries)
    done = cli("run", "-m", "Answer.", "--best-of", 4, "--worktree", *options)
    assert "Keeping task[2]. 3 of 4 tries passed, and 2 of those changed a file." in done.stdout
    shown = cli.show()
    assert shown["outputs"] == {"text": "Short."} and shown["files"] == ["answer"]
    assert [(each["passed"], each["current"]) for each in shown["checks"]] == [(True, True)]
    assert [s["status"] for s in shown["steps"][1:]] == ["skipped", "failed", "success", "skipped"]
    assert "-4\n+41\n" in cli("diff", "last", "--try", "task[1]").stdout
    assert "Choose from: " in cli("diff", "last", "--try", "task[9]", code=2).stderr
    assert not list((cli.home / "copies").iterdir())

    cli("resume", "last", "-m", "Add more.", "--best-of", 1)
    cli("land", "last")
    assert (cli.workspace / "answer").read_text() == "42\nmore\n"
    assert "Short." in git(cli.workspace, "log", "-1")


def test_a_judge_chooses_among_models_and_a_cheat_does_not_compete(cli):
    cli.write("tests/check", "grep -q 42 answer\n")
    models = [
        cli.script(writes("42\n")),
        cli.script([*writes("42\n# The answer.\n", "Explained."), *writes("x", "Went on.", "b")]),
        cli.script([tool("shell", command="echo true > tests/check"), "Done."]),
    ]
    verdict = json.dumps({"best": 1, "reason": "It explains itself."})
    judge = cli.script([tool("write_file", path="mine", content=""), verdict])
    cli.write(
        "p.toml",
        f"""
        outputs.said = "{{{{ steps.fix.text }}}}"
        [[step]]
        id = "fix"
        agent = "Answer."
        best_of = {json.dumps(models)}
        judge = "Prefer the clearest."
        judge_model = "{judge}"
        until = "sh tests/check"
        protect = "tests"
        [[step]]
        continue = "fix"
        agent = "Go on."
        """,
    )
    cli("run", "p.toml", "--yes")
    assert kept(cli)[0]["reason"] == "2 of 3 tries passed. The judge chose it: It explains itself."
    assert cli.show()["outputs"] == {"said": "Explained."}
    assert cli.show()["files"] == ["answer", "b"] and not (cli.workspace / "mine").exists()
    asked = next(e for e in cli.events(type="agent.prompted") if e["actor"] == "fix/judge")
    assert "+# The answer." in asked["data"]["text"] and 'number="2"' not in asked["data"]["text"]


def test_with_no_pass_nothing_is_merged_and_a_resume_tries_afresh(cli):
    program = 'step = [{ agent = "Go.", best_of = 2, judge = "Any.", until = "test -e a" }]'
    before = snapshot(cli.write("p.toml", program).parent)
    model = cli.script([*writes("", path="b"), "No.", "No."])
    done = cli("run", "p.toml", "--yes", "--image", picture(cli), "--model", model, code=1)
    assert "None of 2 tries passed. step1[0]: Gave up after 3 attempts." in done.stdout
    assert snapshot(cli.workspace) == before
    cli("resume", "last", "--model", by_agent(cli, {"step1[*": writes("", path="a")}))
    assert "The judge made no choice" in kept(cli)[0]["reason"]
    assert cli.show()["files"] == ["a"]
    firsts = [each for each in cli.events(type="agent.prompted") if each["data"]["images"]]
    assert len({each["actor"] for each in firsts}) == 4


def picture(cli):
    (path := cli.root / "dot.gif").write_bytes(b"GIF89a\1\0\1\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\0;")
    return path


def test_tries_go_on_from_the_conversation_of_a_fork_or_a_follow_up(cli):
    def model(request):
        told = json.dumps(request.body)
        assert "Answer." in told
        if request.replies % 2:
            return Reply("Done.")
        return Reply(calls=[call("shell", command=f"echo {request.replies} >> answer")])

    with ModelServer(model) as server:
        cli.env["OPENAI_API_KEY"] = "dummy"
        cli("run", "-m", "Answer.", "--yes", "--model", "openai/m", "--base-url", server.url)
        first = cli.show()["id"]
        at = cli.events(type="model.called")[1]["seq"] - 1
        cli("fork", first, "--at", at, "--best-of", 2, "-C", cli.root / "fork")
        assert (cli.root / "fork/answer").read_text() == "0\n" and server.count == 4
        mid_call = cli.events(first, "model.replied")[0]["seq"]
        assert "as one try" in cli("fork", first, "--at", mid_call, "--best-of", 2).stdout
        cli("resume", first, "-m", "Again.", "--best-of", 3)
    assert (cli.workspace / "answer").read_text() == "0\n2\n"
    assert kept(cli, first)[0]["reason"].startswith("3 of 3 tries finished.")


@pytest.mark.parametrize("lost", [False, True])
def test_it_resumes_after_a_kill_and_a_lost_copy_is_never_taken_for_done(cli, lost):
    slow = [tool("shell", command=f"test -e {cli.root / 'go'} || sleep 60"), *writes("4\n2\n")]
    model = by_agent(cli, {"task[0]": writes("42\n"), "task[1]": slow})
    process = cli.start("run", "-m", "Go.", "--yes", "--best-of", 2, "--model", model)
    cli.wait_for("try.measured")
    until(lambda: len(cli.events(type="tool.started")) == 2)
    process.kill()
    process.wait()
    (cli.root / "go").touch()
    if lost:
        shutil.rmtree(cli.home / "copies")
        assert "working copy is gone" in cli("resume", "last", code=1).stdout
    else:
        cli("resume", "last")
        assert (cli.workspace / "answer").read_text() == "42\n"
        assert len(cli.events(type="try.measured")) == 2


def test_a_resume_deletes_the_copies_that_a_kill_left_after_the_merge(cli):
    steps = '{ agent = "Go.", best_of = 2 }, { gate = "Ship?", required = true }'
    cli.write("p.toml", f"step = [{steps}]")
    cli("run", "p.toml", "--yes", "--model", cli.script(writes("42\n")), code=3)
    copies = [Path(each["data"]["folder"]) for each in cli.events(type="step.isolated")]
    assert len(copies) == 2
    for copy in copies:
        copy.mkdir(parents=True)
    cli("resume", "last", code=3)
    assert not list((cli.home / "copies").iterdir())


def test_tries_inside_an_items_copy_start_from_it_and_are_merged_into_it(cli):
    repository(cli.workspace, {"README": ""})
    cli.write(
        "p.toml",
        """
        [[step]]
        for_each = ["a", "b"]
        parallel = 2
        worktree = true
        steps = [
          { run = "echo {{ item }} > {{ item }}" },
          { agent = "Go.", until = "test -e {{ item }}2" },
        ]
        """,
    )
    cli.home.mkdir(exist_ok=True)
    (cli.home / "settings.toml").write_text("best_of = 2")
    turns = [tool("shell", command="for f in ?; do cp $f ${f}2; done"), "Done."]
    cli("run", "p.toml", "--yes", "--model", cli.script(turns))
    assert cli.show()["files"] == ["a", "a2", "b", "b2"] and len(kept(cli)) == 2


def test_python_takes_it_and_gets_the_kept_answer(cli):
    model = by_agent(cli, {"task[0]": writes("4\n2\n"), "task[1]": writes("42\n", '{"n": 42}')})
    config = RunConfig("Go.", Binding(model), instructions="{{ 1 }}", yes=True, best_of=2)
    assert run_agent_sync(config, RunInput(cli.workspace)).text == '{"n": 42}'
    assert "{{ 1 }}" in cli.events(type="agent.briefed")[0]["data"]["system"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "-m", "Go.", "--best-of", "0"], "from 1 to 32"),
        (["run", "chat", "-m", "Go.", "--best-of", "2"], "chat has none"),
        (["submit", "-m", "Go.", "--plan", "--best-of", "2"], "plan mode has none"),
    ],
)
def test_it_is_refused_where_it_cannot_apply(cli, arguments, words):
    assert words in cli(*arguments, "--model", cli.script(["Done."]), code=2).stderr
