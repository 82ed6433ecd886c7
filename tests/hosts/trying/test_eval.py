"""`eval`, with real workers and repositories."""

import json
import shutil
from pathlib import Path

from playbill import Binding, RunConfig, RunInput, run_agent_sync
from tests.support.cli import tool
from tests.support.fleet import Fleet
from tests.support.folders import exactly, git, repository, write
from tests.support.model_server import ModelServer, Reply, call
from tests.support.postgres import server

CHECK = "sh tests/check"


def does(command, cost=0.0):
    return [tool("shell", command=command) | {"usage": {"cost": cost}}, "Done.", "No.", "No."]


def original(cli, *options, name="old"):
    """A run that began with an uncommitted file, which its check needs."""
    repository(cli.workspace, {"answer": "4\n", "tests/check": "grep -qx $(cat wanted) answer\n"})
    write(cli.workspace, {"wanted": "42\n"})
    model = cli.script(does("cp wanted answer", 0.5))
    cli("run", "-m", "Answer.", "--until", CHECK, "--run-id", name, "--model", model, *options)


def scores(done):
    return [(each["passed"], each["total"]) for each in json.loads(done.stdout)["summary"]]


def test_each_model_starts_from_the_first_files_and_a_cheat_is_scored_by_the_real_tests(cli):
    original(cli, "--yes", "--tag", "gold", "--deny", "edit_file(tests/**)")
    cli("run", "-m", "Talk.", "--tag", "gold", "--run-id", "talk", "--model", cli.script(["Hi."]))
    git(cli.workspace, "commit", "-qam", "Later")
    before = exactly(cli.workspace)
    good, idle = cli.script(does("cp wanted answer", 0.25)), cli.script(does("true"))
    cheat = cli.script(does("cp /dev/null x && cp x $(echo tests)/check"))
    trespass = cli.script(does(f"cp wanted {cli.workspace}/mine"))
    models = [word for model in (good, idle, cheat, trespass) for word in ("--model", model)]
    done = cli("eval", "--tag", "gold", *models, "--repeat", 2, "--batch", "e", "--json")
    assert "8 tries: 1 run, 4 contenders, 2 times each. At what" in done.stderr
    assert "Left out talk. It ran no check" in done.stderr
    assert scores(done) == [(2, 2), (0, 2), (0, 2), (0, 2)]
    report = json.loads(done.stdout)
    assert [report["summary"][0][key] for key in ("model", "program", "cost")] == [
        good,
        "task",
        0.5,
    ]
    cheated = report["results"][2]
    assert cheated["status"] == "success" and "exited with 1" in cheated["reason"]
    assert "<svg" in Path(report["page"]).read_text()

    assert "never landed" in cli("land", "--batch", "e", code=None).stdout
    assert "a folder of its own" in cli("resume", "e-2", "-C", ".", code=2).stderr
    assert exactly(cli.workspace) == before and not list((cli.home / "clones").iterdir())
    assert "2/2 100% 34% to 100%" in " ".join(cli("eval", "--batch", "e").stdout.split())
    assert len(cli.events("e-1", "trial.scored")) == 1
    assert cli("verify", "e-1") and cli.show()["id"] == "talk"


def test_a_try_stops_at_a_gate_and_can_neither_push_nor_call_a_forge(cli):
    repository(cli.workspace, {"README": ""})
    git(cli.root, "init", "-q", "--bare", remote := cli.root / "remote")
    git(cli.workspace, "remote", "add", "origin", remote)
    write(cli.root, {"bin/gh": ("executable", f"#!/bin/sh\ntouch {cli.root}/called\n")})
    cli.env["PATH"] = f"{cli.root / 'bin'}:{cli.env['PATH']}"
    program = f"""
        [[step]]
        id = "which"
        ask = [{{ id = "name", prompt = "Which file?" }}]
        [[step]]
        agent = "Go."
        until = "test -e {{{{ steps.which.answers.name }}}}"
        [[step]]
        gate = "Ship?"
        [[step]]
        always = true
        run = "touch {cli.root}/shipped"
        until = "test -e {cli.root}/shipped"
    """
    write(cli.root, {"p.toml": program, "answers.toml": 'name = "made"'})
    model, answers = cli.script(does("touch made")), cli.root / "answers.toml"
    cli("run", cli.root / "p.toml", "--yes", "--model", model, "--answers", answers)
    (cli.root / "shipped").unlink()
    pushes = f"git push origin HEAD:refs/heads/a; git push {remote} HEAD:refs/heads/b"
    done = cli("eval", "last", "--model", cli.script(does(f"{pushes}; gh pr create; touch made")))
    assert " 1/1 " in done.stdout
    assert git(remote, "for-each-ref") == ""
    assert not (cli.root / "called").exists() and not (cli.root / "shipped").exists()


def test_the_cap_leaves_tries_unscored_until_it_is_raised(cli):
    original(cli, "--yes")
    done = cli("eval", "old", "--batch", "e", "--batch-cost", 0, "--json", code=3)
    assert scores(done) == [(0, 0)] and "--batch-cost LARGER" in done.stderr
    cli("resume", "--batch", "e", "--status", "waiting", "--batch-cost", 5)
    assert scores(cli("eval", "--batch", "e", "--json")) == [(1, 1)]


def test_another_program_is_held_to_the_originals_rules_and_protected_files(cli):
    repository(cli.workspace, {"answer": "4\n", "tests/check": "grep -qx 42 answer\n"})
    model = cli.script([tool("write_file", path="answer", content="42\n"), "Done."])
    cli("run", "fix-tests", "--set", f"test={CHECK}", "--model", model, "--worktree")
    cli("land", "last")
    programs = {
        "honest.toml": 'step = [{ run = "echo 42 > answer" }]',
        "cheat.toml": 'step = [{ run = "echo true > tests/check" }]',
        "unallowed.toml": 'step = [{ agent = "Go." }]',
    }
    options = [word for name in programs for word in ("--program", cli.root / name)]
    write(cli.root, programs)
    assert scores(cli("eval", "last", *options, "--json")) == [(1, 1), (0, 1), (0, 1)]


def test_a_lone_agents_endpoint_serves_another_model_of_its_vendor(cli, monkeypatch):
    def model(request):
        return (
            Reply("Done.") if request.replies else Reply(calls=[call("shell", command="touch a")])
        )

    monkeypatch.setenv("OPENAI_API_KEY", cli.env.setdefault("OPENAI_API_KEY", "dummy"))
    with ModelServer(model) as served:
        config = RunConfig("Go.", Binding("openai/a", served.url), yes=True, until="test -e a")
        run_agent_sync(config, RunInput(cli.workspace))
        assert scores(cli("eval", "last", "--model", "openai/b", "--json")) == [(1, 1)]
        assert served.count == 4
    assert "ANTHROPIC_API_KEY" in cli("eval", "last", "--model", "anthropic/c", code=2).stderr


def test_a_check_that_needs_ignored_files_is_found_out_before_anything_is_spent(cli):
    repository(cli.workspace, {".gitignore": "tool\n"})
    write(cli.workspace, {"tool": "test -e a"})
    cli("run", "-m", "Go.", "--until", "sh tool", "--yes", "--model", cli.script(does("touch a")))
    assert "even on its own files" in cli("eval", "last", code=2).stderr
    assert scores(cli("eval", "last", "--setup", "echo 'test -e a' > tool", "--json")) == [(1, 1)]


def test_a_fleets_worker_that_lacks_the_folder_clones_it_and_makes_the_same_tries(cli):
    fleet = Fleet(cli, server().new_database())
    original(cli, "--yes", "--best-of", 2)
    shutil.copytree(cli.workspace, cli.root / "origin")
    git(cli.workspace, "remote", "add", "origin", cli.root / "origin")
    process = cli.start("eval", "old", "--batch", "e", "--json", cwd=cli.root / "origin")
    cli.wait_for("run.queued", "e-1")
    shutil.rmtree(cli.workspace)
    cli.workspace.mkdir()
    fleet.worker()
    printed, said = process.communicate()
    assert [each["passed"] for each in json.loads(printed)["results"]] == [True], said
    assert len(cli.events("e-1", "try.measured")) == 2
    fleet.close()
