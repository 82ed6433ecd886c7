import json
import shutil

import pytest
import trio

from playbill_actors.config.home import Home
from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol import frames
from playbill_actors.workspace.commits import put_commits
from tests.support.cli import tool, until
from tests.support.fleet import on_postgres
from tests.support.folders import git, repository, snapshot, write
from tests.support.model_server import ModelServer, Reply, call

on_sqlite = pytest.mark.parametrize("fleet", ["sqlite"], indirect=True)
COMMIT = "git -c user.name=A -c user.email=a@example.com commit -q"
CHECK = 'test -e "$(pwd)/deps" && ls * > /dev/null'


@pytest.fixture
def repo(cli):
    return repository(cli.workspace, {"a": "one\n"})


def backlog(cli, *tasks):
    return write(cli.root, {"backlog.md": "".join(f"- {t}\n" for t in tasks)}) / "backlog.md"


def writer(request):
    """Writes the file that its task names, then tries the check and a command of its own."""
    path = request.prompt.split()[-1]
    if path == "nothing" or request.replies == 3:
        return Reply(f"Did {path}.")
    calls = [call("write_file", path=path, content="new\n"), call("shell", command=CHECK)]
    return Reply(calls=[[*calls, call("shell", command="touch other")][request.replies]])


def test_each_task_becomes_a_branch_from_the_commit_of_the_submit(fleet, cli, repo):
    start, outside = git(repo, "rev-parse", "HEAD").strip(), cli.root / "outside"
    write(repo, {"a": "dirty\n", ".playbill/settings.toml": 'deny = ["edit_file(denied)"]'})
    names = ["b", "src/c", "nothing", "denied", outside]
    with ModelServer(writer) as server:
        said = cli(
            *("submit", "--tasks", backlog(cli, *(f"Write {name}" for name in names))),
            *("--batch", "n", "--until", CHECK, "--setup", "touch deps"),
            *("--model", "openai/m", "--base-url", server.url),
        ).stderr
        assert "uncommitted changes to a, .playbill/" in said
        assert git(repo, "branch", "--list", "playbill/*") == ""
        git(repo, "commit", "-qam", "After the submit")
        before = snapshot(repo)
        fleet.worker("--concurrency", 5, "--drain").wait()
    runs = [fleet.reaches(f"n-{number}", "success") for number in range(1, 6)]
    assert [run["branch"] for run in runs] == [f"playbill/n-{number}" for number in range(1, 6)]
    assert [run["files_changed"] for run in runs] == [1, 1, 0, 0, 0]
    assert snapshot(repo) == before and not outside.exists()
    for run, name in zip(runs[:2], names, strict=False):
        tip = put_commits(fleet.store, fleet.store.named(run["id"])[0], repo)
        assert git(run["workspace"], "rev-parse", run["branch"]).strip() == tip
        assert git(repo, "show", "--format=%P%n%B", "--name-only", tip).split("\n") == [
            *(start, f"Write {name}", "", f"Did {name}.", "", f"Playbill-Run: {run['id']}"),
            *("", "", name, ""),
        ]
    assert [need["text"] for need in cli.show("n-1")["unmet"]] == ["shell(touch other)"]
    assert "The run changed nothing" in cli.events("n-3", "run.noted")[-1]["data"]["text"]


@on_sqlite
def test_a_task_resumed_by_hand_gets_a_whole_worktree_whatever_a_kill_left(fleet, cli, repo):
    model = cli.script([tool("shell", command="cp a b"), "Done."])
    tasks = backlog(cli, "One", "Two", "Three")
    fleet.submit("--tasks", tasks, "--batch", "n", "--model", model, "--yes")
    folders = cli.home / "worktrees"
    git(repo, "worktree", "add", "-q", "--no-checkout", "-b", "playbill/n-1", folders / "n-1")
    write(folders, {"n-1+unfinished": "", "n-1/a": "on"})
    for run in ("n-2", "n-3"):
        git(repo, "worktree", "add", "-q", "-b", f"playbill/{run}", folders / run)
    write(folders / "n-3", {"mine": "by hand"})
    for run in ("n-1", "n-2"):
        cli("resume", run)
        assert git(repo, "show", f"playbill/{run}:b") == "one\n"
    assert "holds other work" in cli("resume", "n-3", code=2).stderr
    assert (folders / "n-3/mine").exists() and git(repo, "status", "--porcelain") == ""


@on_sqlite
def test_what_a_person_grants_for_good_in_one_task_holds_for_the_next(fleet, cli, repo):
    model = cli.script([tool("shell", command="touch b"), "Done."])
    tasks = backlog(cli, "One", "Two")
    fleet.submit("--tasks", tasks, "--batch", "n", "--model", model, "--when-asked", "wait")
    cli("resume", "n-1", code=3)
    link = RemoteLink(fleet.store, fleet.store.named("n-1")[0], "me", Home.locate(cli.env))
    trio.run(link.send, frames.Reply("req-1", True, always=True))
    cli("trust")
    cli("resume", "n-2")
    assert cli.show("n-2")["files"] == ["b"] and cli.show("n-2")["settings"]["trusted"]

    git(cli.root, "clone", "-q", repo, "mine")
    cli("resume", "n-2", "--restore", "-C", cli.root / "mine")
    assert cli.show("n-2")["settings"]["rules"]["allow"] == ["shell(touch b)"]


@on_postgres
def test_a_takeover_has_the_commits_and_runs_the_setup_again(fleet, cli, repo):
    origin, tally = cli.root / "origin", cli.root / "tally"
    git(cli.root, "clone", "-q", "--bare", repo, origin)
    turns = [tool("shell", command=f"echo two > a && {COMMIT} -am Mine")]
    turns += [
        tool("shell", command="touch b; sleep 600"),
        tool("shell", command="touch c"),
        "Done.",
    ]
    fleet.submit(
        *("--tasks", backlog(cli, "Work"), "--batch", "n", "--repo", f"file://{origin}"),
        *("--model", cli.script(turns), "--yes", "--setup", f"echo x >> {tally}"),
    )
    first = fleet.worker()
    until(lambda: list(first.home.glob("clones/*/*/b")), "the second command")
    fleet.kill(first)
    mine = git(fleet.summary("n-1")["workspace"], "rev-parse", "HEAD")
    shutil.rmtree(first.home / "clones")
    fleet.worker("--tidy")
    fleet.reaches("n-1", "success")
    tip = put_commits(fleet.store, fleet.store.named("n-1")[0], repo)
    assert git(repo, "rev-parse", f"{tip}^") == mine and tally.read_text() == "x\nx\n"
    assert git(repo, "diff", "--name-only", "main", tip).split() == ["a", "c"]


@on_sqlite
def test_tasks_that_could_not_get_their_branches_are_refused_at_once(fleet, cli):
    def refusal(*options):
        tasks = backlog(cli, "One")
        return cli("submit", "--tasks", tasks, "--model", "openai/m", *options, code=2).stderr

    assert "needs a git repository" in refusal()
    git(cli.workspace, "init", "-q")
    assert "has no commit yet" in refusal()
    git(repository(cli.workspace, {"a": "1"}), "branch", "playbill/n-1")
    assert "playbill/n-1 or its worktree exists" in refusal("--batch", "n")
    assert "allows no branch named" in refusal("--batch", "a..b")
    git(cli.workspace, "branch", "-m", "playbill/n-1", "playbill")
    assert "has a branch named playbill" in refusal()
    assert json.loads(cli("runs", "--json").stdout) == []


def test_of_two_submits_with_one_name_one_is_queued_whole(fleet, cli, repo, tmp_path):
    # The first is held up between finding the name free and queueing its runs.
    hold, real = tmp_path / "hold", shutil.which("git")
    wait = f"touch {hold}; while test -e {hold}; do sleep 0.05; done"
    script = f'#!/bin/sh\ncase "$*" in *refs/heads/playbill*) {wait};; esac\nexec {real} "$@"\n'
    path = f"{write(tmp_path / 'bin', {'git': ('executable', script)})}:{cli.env['PATH']}"
    given = ("--tasks", backlog(cli, "A", "B"), "--batch", "n", "--model", cli.script(["Done."]))
    first = cli.start("submit", *given, env={"PATH": path})
    until(hold.exists, "the first to look at the branches")
    assert 'batch name "n" is taken' in cli("submit", *given, code=2).stderr
    (tmp_path / "bin/git").unlink()
    hold.unlink()
    assert first.wait() == 0 and len(fleet.store.batch("n")) == 2
