"""A batch of tasks is reviewed and landed, on both stores."""

import json
import shutil

from tests.support.folders import git
from tests.support.landing import Project
from tests.support.model_server import ModelServer, Reply, call

TASKS = "- Add one\n- Add two\n- Look around\n- Ask first\n"


def model(request):
    said = request.prompt
    if "Ask first" in said:
        questions = [{"id": "which", "prompt": "Which one?"}]
        return Reply(calls=[call("ask", questions=questions)])
    word = "one" if "Add one" in said else "two" if "Add two" in said else None
    commands = {0: f"echo {word} >> b", 2: "sed -i '/^[<=>]\\{7\\}/d' b"}
    if word and request.replies in commands:
        return Reply(calls=[call("shell", command=commands[request.replies])])
    return Reply("Done.")


def test_the_morning_after_a_batch(fleet, cli, tmp_path):
    project = Project(cli.workspace)
    git(tmp_path, "clone", "--quiet", "--bare", project.folder, "pushed")
    project.git("remote", "add", "origin", tmp_path / "pushed")
    (tmp_path / "tasks.md").write_text(TASKS)
    with ModelServer(model, record=False) as server:
        options = ("--model", "openai/m", "--base-url", server.url, "--until", "test -e b", "--yes")
        fleet.submit("--tasks", tmp_path / "tasks.md", "--batch", "n", *options)
        worker = fleet.worker()
        done = cli("fleet", "n", "--wait", code=3, env={"COLUMNS": "80"})
        told = done.stdout

        assert "\nn-1  Add one      ready      1 file +1 -0  passed\n" in told
        assert "    Which one?\n    $ playbill answer n-4 which=VALUE\n" in told
        assert done.stderr.endswith("playbill land --batch n  # lands 2 tasks\n")
        landed = cli("land", "--batch", "n", code=1).stdout
        assert "4 runs: 1 skipped, 1 landed, 1 refused, 1 unchanged." in landed
        rows = json.loads(cli("fleet", "n", "--json").stdout)["review"]
        assert [row["verdict"] for row in rows] == ["landed", "conflict", "unchanged", "waiting"]

        if fleet.url:
            # The worker is on another machine, which has only what was pushed.
            worker.terminate()
            worker.wait()
            fixing = cli.start("land", "--batch", "n", "--fix")
            while "No worker is up" not in fixing.stderr.readline():
                assert fixing.poll() is None
            project.folder.rename(away := tmp_path / "away")
            fixing.send_signal(15)
            fixing.wait()
            shutil.rmtree(worker.home)
            project.folder.mkdir()
            assert fleet.worker("--drain", "--machine", "far").wait() == 0
            project.folder.rmdir()
            away.rename(project.folder)
        cli("land", "--batch", "n", "--fix")

    assert project.subjects() == ["Add two", "Add one", "Start"]
    assert project.git("show", "HEAD:b") == "b\none\ntwo"
    cli("discard", "--batch", "n")
    assert project.branches() == ["main"]
    assert "No run of those" in cli("resume", "--batch", "n", "--detach").stderr
    assert cli("fleet", "n").stdout.endswith("Nothing is left to do.\n")
