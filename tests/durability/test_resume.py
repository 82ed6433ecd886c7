import json
import threading

import psutil
import pytest

from tests.support.cli import tool, until
from tests.support.folders import git, repository, snapshot, write
from tests.support.model_server import Fault, ModelServer, Reply, call

HANG = "echo once >> ../marks; echo $$ > ../pid; echo so far; [ -e ../go ] || sleep 600"
KEYS = {"OPENAI_API_KEY": "dummy-openai-key", "ANTHROPIC_API_KEY": "dummy-anthropic-key"}


def served(cli, server):
    cli.env |= KEYS
    return ["run", "-m", "Go.", "--yes", "--model", "openai/m", "--base-url", server.url]


def kill(process):
    process.kill()
    process.wait()


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def marks(cli):
    return (cli.root / "marks").read_text().split()


def status(cli):
    return json.loads(cli("runs", "--json").stdout)[0]["status"]


def test_a_killed_command_is_outcome_unknown_and_its_orphans_are_ended(cli):
    turns = [
        call("shell", command="echo finished >> ../marks"),
        call("shell", command=f"echo half > made; {HANG}"),
        "Done.",
    ]
    with ModelServer(turns) as server:
        process = cli.start(*served(cli, server))
        until(lambda: "so far" in str([e["data"] for e in cli.events(type="tool.printed")]))
        assert status(cli) == "running"
        kill(process)
        orphan = int((cli.root / "pid").read_text())
        assert status(cli) == "crashed" and not is_gone(orphan)
        cli("resume", "last")
    assert is_gone(orphan) and marks(cli) == ["finished", "once"]
    assert [request.replies for request in server.requests] == [0, 1, 2]
    told = server.requests[2].results[1]
    assert "outcome unknown" in told and "so far" in told
    assert "+half" in cli("diff", "last").stdout


def test_a_killed_model_call_is_made_again_and_everyone_hears_of_changed_files(cli):
    hold = threading.Event()
    turns = [call("write_file", path="mine", content="run\n"), Reply("Done.", hold=hold)]
    with ModelServer(turns) as server:
        process = cli.start(*served(cli, server))
        server.wait_for(2)
        kill(process)
        hold.set()
        cli.write("theirs", "person\n")
        resumed = cli("resume", "last")
    assert [request.replies for request in server.requests] == [0, 1, 1]
    assert "theirs" in server.requests[2].last and "theirs" in resumed.stdout + resumed.stderr
    assert "theirs" not in cli("diff", "last").stdout


@pytest.mark.parametrize(
    ("keys", "waits"),
    [
        (f'run = "{HANG}"', True),
        (f'run = "{HANG}"\nidempotent = true', False),
        (f'run = "true"\nuntil = "{HANG}"', False),
    ],
    ids=["plain", "idempotent", "check"],
)
def test_an_interrupted_step_is_repeated_only_if_that_is_safe_or_a_person_says(cli, keys, waits):
    first = '[[step]]\nid = "first"\nrun = "echo first >> ../marks"\n'
    process = cli.start("run", cli.write("p.toml", f'{first}[[step]]\nid = "push"\n{keys}\n'))
    cli.wait_for("command.printed")
    kill(process)
    (cli.root / "go").touch()
    if waits:
        cli("resume", "last", "--yes", code=3)
        assert [request["kind"] for request in cli.show()["pending"]] == ["interrupted"]
        assert marks(cli) == ["first", "once"]
        cli("answer", "last", "push=retry")
    cli("resume", "last")
    assert marks(cli) == ["first", "once", "once"]


def test_a_finished_run_stays_finished_until_a_follow_up_to_another_vendor(cli):
    with ModelServer([Reply(calls=[call("glob", pattern="*")]), "First.", "Second."]) as server:
        cli(*served(cli, server))
        before = cli.events()
        cli("resume", "last", env=dict.fromkeys(KEYS, ""))
        assert cli.events() == before
        cli("resume", "last", "-m", "More.", "--model", "anthropic/m", "--base-url", server.url)
    last = server.requests[-1]
    assert (last.protocol, last.replies, last.last) == ("messages", 2, "More.")


def test_a_larger_budget_lifts_a_stop_and_the_run_follows_a_moved_folder(cli):
    turns = [tool("shell", command=f"echo {n} >> count") for n in range(3)]
    arguments = ["-m", "Go.", "--yes", "--run-id", "r", "--model", cli.script([*turns, "Done."])]
    cli("run", *arguments, "--max-calls", 2, code=3)
    moved = cli.workspace.rename(cli.root / "moved")
    assert "-C" in cli("resume", "r", cwd=moved, code=2).stderr
    cli("resume", "r", "-C", moved, cwd=cli.root, code=3)
    cli("resume", "r", "--max-calls", 9, cwd=cli.root)
    assert (moved / "count").read_text().split() == ["0", "1", "2"]


def test_a_run_that_an_outage_failed_retries_only_its_failed_step(cli):
    program = '[[step]]\nid = "a"\nrun = "echo a >> ../marks"\n[[step]]\nid = "b"\nagent = "Go."\n'
    outage = Reply("Done.", faults=[Fault(503, retry_after=0)])
    with ModelServer([outage]) as server:
        cli("run", cli.write("p.toml", program), *served(cli, server)[3:], "--patience", 0, code=1)
        assert cli.show()["failure"]["step"] == "b"
        cli("resume", "last")
    assert marks(cli) == ["a"] and server.count == 2


def test_restore_carries_a_run_to_another_clone_and_refuses_a_conflict(cli):
    repository(cli.workspace, {"a": "0\n", ".gitignore": "*.log\n"})
    for name in ("clone", "ahead"):
        git(cli.root, "clone", "-q", cli.workspace, name)
    git(write(cli.root / "ahead", {"a": "other\n"}), "commit", "-qam", "More")
    turns = [tool("shell", command=f"echo {n} | tee -a a b x.log") for n in (1, 2)]
    model = cli.script([*turns, "Done."])
    cli("run", "-m", "Go.", "--yes", "--run-id", "r", "--model", model, "--max-calls", 1, code=3)
    before, files = cli.events(), snapshot(cli.workspace)
    going_on = ["resume", "r", "--restore", "--max-calls", 9, "-C"]
    assert "conflict" in cli(*going_on, cli.root / "ahead", code=2).stderr
    assert cli.events() == before
    resumed = cli(*going_on, cli.root / "clone")
    assert "do not travel" in resumed.stdout + resumed.stderr
    contents = {name: file[1].split() for name, file in snapshot(cli.root / "clone").items()}
    assert (contents["a"], contents["b"]) == ([b"0", b"1", b"2"], [b"1", b"2"])
    assert contents["x.log"] == [b"2"] and snapshot(cli.workspace) == files
