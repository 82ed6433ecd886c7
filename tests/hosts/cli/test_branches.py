"""A run in a folder of its own: its commit, its setup, and its way to other clones."""

import json

import pytest

from tests.support.cli import is_alive, tool, until
from tests.support.folders import git, repository, snapshot, write

COMMIT = "git -c user.name=A -c user.email=a@example.com commit -q"
LINES = "".join(f"line {number}\n" for number in range(10))


@pytest.fixture
def repo(cli):
    return repository(cli.workspace, {"a": LINES, "lock": "old\n"})


def run(cli, turns, *options, code=0):
    model = cli.script(turns)
    return cli("run", "--run-id", "r", "--worktree", "--yes", "--model", model, *options, code=code)


def commands(cli, run="r"):
    return [
        (e["data"]["purpose"], e["data"]["command"]) for e in cli.events(run, "command.started")
    ]


def test_a_task_that_stops_on_the_way_ends_as_one_commit_that_tells_of_it(cli, repo):
    turns = [tool("write_file", path="b", content="1"), "Added b.\n---\nPlaybill-Run: other"]
    run(cli, turns, "-m", "Add `b`\n\nIt is missing.", "--max-calls", 1, code=3)
    assert git(repo, "show", "playbill/r:b") == "1"
    cli("resume", "r", "--max-calls", 9)
    assert git(repo, "log", "--format=%B", "main..playbill/r") == (
        "Add `b`\n\nIt is missing.\n\nAdded b.\n ---\n Playbill-Run: other\n\nPlaybill-Run: r\n\n"
    )
    assert cli.show("r")["branch"] == json.loads(cli("runs", "--json").stdout)[0]["branch"]
    assert cli.show("r")["branch"] == "playbill/r"

    cli("undo", "r")
    assert git(repo, "log", "-1", "--format=%s", "playbill/r") == "Undo: Add `b`\n"
    assert not git(repo, "diff", "main", "playbill/r")


def test_what_the_setup_installs_is_no_change_of_the_runs(cli, repo):
    tally = cli.root / "tally"
    setup = f"echo x >> {tally}; mkdir deps env; seq 150 | (cd deps; xargs touch); echo new > lock"
    done = run(cli, ["No need."], "-m", "Look.", "--setup", f"{setup}; touch env/pyvenv.cfg")
    assert "changed nothing" in done.stdout and cli.show("r")["files"] == []

    work = tool("shell", command=f"touch deps/cache && echo 1 > b && git add -A && {COMMIT} -m B")
    model = cli.script(["", work, tool("shell", command="true"), "Done."])
    cli("resume", "r", "-m", "Go.", "--model", model, "--max-calls", 2, code=3)
    git(cli.home / "worktrees/r", "add", "--all")
    cli("resume", "r", "--max-calls", 9)
    assert git(repo, "diff", "--name-only", "main", "playbill/r").split() == ["b"]
    assert cli.show("r")["files"] == ["b"] and tally.read_text() == "x\n"
    assert not any("was stopped" in e["data"]["text"] for e in cli.events("r", "run.noted"))
    assert git(repo, "status", "--porcelain") == ""

    cli("fork", "r", "--at", cli.show("r")["events"], "--run-id", "f", "-C", cli.root / "fork")
    assert tally.read_text() == "x\nx\n" and (cli.root / "fork/deps/150").exists()
    assert cli.show("f")["files"] == ["b"] and cli.show("f")["branch"] is None


def test_a_setup_that_fails_or_is_killed_comes_before_any_work_and_is_tried_again(cli, repo):
    mode, pid = cli.root / "mode", cli.root / "pid"
    mode.write_text("echo no such package; exit 7")
    write(repo, {".playbill/settings.toml": f'setup = ". {mode}"'})
    run(cli, [tool("write_file", path="b", content="1"), "Done."], "-m", "Go.", "--trust", code=1)
    message = cli.show("r")["failure"]["message"]
    assert "exited with 7" in message and "no such package" in message

    mode.write_text(f"touch half; echo $$ > {pid}; sleep 600")
    process = cli.start("resume", "r")
    until(lambda: pid.exists() and pid.read_text())
    process.kill()
    process.wait()
    assert not cli.events("r", "model.called")

    mode.write_text("touch whole")
    assert "interrupted, so it runs again" in cli("resume", "r").stdout
    ends = [e["data"]["status"] for e in cli.events("r", "command.finished")]
    assert ends == ["exited", "unknown", "exited"] and not is_alive(pid.read_text())
    assert git(repo, "diff", "--name-only", "main", "playbill/r").split() == ["b"]
    assert cli.show("r")["files"] == ["b"]


def test_a_setup_never_runs_in_a_folder_of_the_persons_own(cli, repo):
    done = cli("run", "-m", "Go.", "--model", cli.script(["Done."]), "--setup", "touch ran")
    assert "does not run in this one" in done.stdout and not (repo / "ran").exists()


def test_the_copy_of_each_item_gets_the_setup_and_does_not_merge_it(cli, repo):
    step = 'for_each = ["x", "y"], worktree = true, parallel = 2, run = "cp tool {{ item }}"'
    program = write(cli.root, {"p.toml": f"step = [{{ {step} }}]"}) / "p.toml"
    cli("run", program, "--run-id", "r", "--setup", "exit 3", code=1)
    cli("resume", "r", "--setup", "echo 1 > tool")
    assert git(repo, "status", "--porcelain") == "?? x\n?? y\n"


def test_a_bundle_carries_the_commits_and_not_the_setup(cli, repo):
    git(cli.root, "clone", "-q", repo, "clone")
    turns = [tool("shell", command=f"echo 1 >> a && {COMMIT} -am Mine && echo 2 > b"), "Done."]
    run(cli, turns, "-m", "Go.", "--setup", "touch installed")
    cli("export", "r", "--format", "bundle", "-o", cli.root / "r.zip")
    elsewhere, clone = {"PLAYBILL_HOME": str(cli.root / "other")}, cli.root / "clone"
    cli("import", cli.root / "r.zip", env=elsewhere)
    cli("resume", "r", "--restore", "-C", clone, env=elsewhere)
    assert git(clone, "rev-parse", "HEAD") == git(repo, "rev-parse", "playbill/r")
    assert git(clone, "status", "--porcelain", "--branch") == "## playbill/r\n"
    assert git(clone, "log", "--format=%s").split("\n")[:3] == ["Go.", "Mine", "Start"]


def test_a_worktree_that_is_gone_is_made_again_from_the_log(cli, repo):
    run(cli, [tool("write_file", path="b", content="1"), "Done.", "Still here."], "-m", "Go.")
    folder, tip = cli.home / "worktrees/r", git(repo, "rev-parse", "playbill/r")
    before = snapshot(folder)
    git(repo, "worktree", "remove", folder)
    git(repo, "branch", "-D", "playbill/r")
    git(repo, "prune", "--expire=now")
    cli("resume", "r", "-m", "Well?")
    assert snapshot(folder) == before and git(repo, "rev-parse", "playbill/r") == tip


PROGRAM = """
[[step]]
id = "work"
steps = [{ id = "edit", agent = "Edit.", until = "test ! -e broken", attempts = 2 }]

[[step]]
id = "once"
run = "echo x >> once"

[[step]]
id = "ship"
gate = "Ship?"
required = true

[[step]]
id = "push"
run = "touch pushed"
"""


def test_on_a_new_head_a_restore_merges_and_takes_the_check_and_the_gate_again(cli, repo):
    git(cli.root, "clone", "-q", repo, "ahead")
    ahead = write(cli.root / "ahead", {"a": LINES.replace("line 8", "theirs"), "broken": ""})
    git(ahead, "add", "--all")
    git(ahead, "commit", "-qm", "Meanwhile")
    edit, mend = (
        tool("shell", command="sed -i 's/line 1/mine/' a"),
        tool("shell", command="rm bro*"),
    )
    model, program = cli.script([edit, "Done.", mend, "Mended."]), cli.root / "p.toml"
    program.write_text(PROGRAM)
    cli("run", program, "--run-id", "r", "--yes", "--model", model, code=3)
    cli("answer", "r", "ship=true")

    cli("resume", "r", "--restore", "-C", ahead, code=3)
    assert (ahead / "a").read_text() == LINES.replace("line 1", "mine").replace("line 8", "theirs")
    assert [purpose for purpose, _ in commands(cli)] == ["check", "run", "check", "check"]
    [gate] = cli.show("r")["pending"]
    assert "+mine" in gate["detail"] and "+theirs" not in gate["detail"]
    assert not (ahead / "pushed").exists() and not (ahead / "broken").exists()

    cli("answer", "r", "ship=true")
    cli("resume", "r")
    assert (ahead / "pushed").exists() and (ahead / "once").read_text() == "x\n"
    git(ahead, "apply", "--reverse", stdin=cli("diff", "r").stdout.encode())
    assert git(ahead, "status", "--porcelain") == ""


def test_on_a_new_head_the_check_of_a_finished_task_runs_again(cli, repo):
    model = cli.script([tool("write_file", path="b", content="1"), "Done."])
    cli("run", "-m", "Go.", "--run-id", "r", "--yes", "--model", model, "--until", "test -e b")
    git(write(repo, {"lock": "new\n"}), "commit", "-qam", "Meanwhile")
    cli("resume", "r", "--restore")
    assert commands(cli) == [("check", "test -e b")] * 2
    assert cli.show("r")["checks"] == [{"command": "test -e b", "passed": True, "current": True}]
    assert cli.show("r")["files"] == ["b"]
