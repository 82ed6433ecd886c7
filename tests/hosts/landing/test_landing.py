"""`land` puts a run on the branch as one commit, or leaves everything as it was."""

import json
import shutil
import signal
import subprocess

import pytest

from playbill_events.errors import UsageError
from tests.support.cli import is_alive, until
from tests.support.folders import exactly, git, snapshot, write
from tests.support.landing import LINES, killing_git, shell

pytestmark = pytest.mark.slow


def outcomes(results):
    return [result.obstacle or result.outcome for result in results]


def state_of(project):
    return exactly(project.folder), project.git("ls-files", "--stage"), project.git("show-ref")


def test_each_run_is_one_commit_and_a_conflict_stops_only_itself(cli, project):
    project.run("r1", "sed -i 1s/line/first/ a && git commit -qam wip && echo new > c")
    project.run("r2", "sed -i 1s/line/other/ a")
    project.run("r3", "sed -i 20s/line/last/ a && git mv b moved", until="test -e moved")
    project.run("r4", None)
    write(project.folder, {"staged": "mine\n", "notes": "mine\n", ".gitignore": "*.log\n*.tmp\n"})
    project.git("add", "staged")
    status = project.git("status", "--porcelain")

    done = cli("land", "r1", "r2", "r3", "r4", code=1)
    told = done.stdout

    assert "r2 (Do r2): Refused. It conflicts with main in a." in told
    assert "r4 (Do r4): It changed nothing" in told and "playbill land r2 --fix" in done.stderr
    assert project.subjects() == ["Do r3", "Do r1", "Start"]
    assert project.git("log", "-1", "--format=%an %cn%n%b") == (
        "Ada Ada\nReport of r3.\n\nPlaybill-Run: r3"
    )
    assert project.git("ls-tree", "--name-only", "HEAD").split() == [
        ".gitignore",
        "a",
        "c",
        "moved",
    ]
    merged = LINES.replace("line 1\n", "first 1\n").replace("line 20", "last 20")
    assert (project.folder / "a").read_text() == merged
    assert project.git("status", "--porcelain") == status
    assert project.branches() == ["main", "playbill/r2", "playbill/r4"]
    assert not project.worktree("r1").exists() and "r1" not in project.git("worktree", "list")

    head = project.git("rev-parse", "HEAD")
    [again] = json.loads(cli("land", "r3", "--json").stdout)
    assert (again["outcome"], again["commit"]) == ("already", head)
    shown = cli.show("r3")
    assert shown["landing"] == {"state": "landed", "commit": head, "onto": "main"}
    assert shown["branch"] is None and project.git("rev-parse", "HEAD") == head
    page = cli("export", "r3", "--format", "html", "-o", "-").stdout
    assert "test -e moved" in page and f"Landed on main as {head[:10]}" in page
    cli("verify", "r3")


def test_checks_run_on_the_merged_files_and_never_in_the_checkout(project):
    check = "test ! -e litter.log && touch litter.log && test $(ls | grep -c ^x) -le 1"
    for name in ("x1", "x2"):
        project.run(name, f"touch {name}", until=f"{check} || {{ echo Too many; false; }}")
    project.run("y", "touch y", until=f"cd {project.worktree('y')} && test ! -e litter.log")
    write(project.folder, {"x9": "uncommitted, so it does not count"})
    write(project.worktree("y"), {"litter.log": ""})
    before = snapshot(project.worktree("x2"))

    results = project.land("x1", "x2", "y")

    assert outcomes(results) == ["landed", "check", "landed"]
    assert "exited with 1" in results[1].message and "| Too many" in results[1].notes
    assert not (project.folder / "litter.log").exists() and not (project.folder / "x2").exists()
    assert snapshot(project.worktree("x2")) == before
    rows = project.review("x1", "x2")
    assert [(row.verdict, row.checks, row.command) for row in rows] == [
        ("landed", "passed", ""),
        ("check failed", "failed", "land x2 --fix"),
    ]


def test_a_file_of_the_persons_in_the_way_changes_nothing(project):
    project.run("r", "echo run >> a && rm b && mkdir d && touch c d/e f.log && git add -f f.log")
    cases = [{"a": "edited"}, {"a": None}, {"b": "edited"}, {"c": ""}, {"d": ""}, {"c/inner": ""}]
    for files in (*cases, {"f.log": "ignored"}):
        write(project.folder, files)
        before = state_of(project)
        [result] = project.land("r")
        assert (result.obstacle, result.paths) == ("uncommitted", (*files,))
        assert state_of(project) == before
        project.git("reset", "--hard")
        project.git("clean", "-fdx")
    assert outcomes(project.land("r")) == ["landed"]


def test_what_a_person_did_in_the_worktree_lands_or_is_kept(project):
    for name in ("edits", "private"):
        project.run(name, f"touch {name}", until="mkdir -p __pycache__")
    project.commit({"by-hand": "committed\n"}, project.worktree("edits"))
    own = git(project.worktree("edits"), "rev-parse", "HEAD").strip()
    write(project.worktree("edits"), {"b": "edited\n", "__pycache__/x.log": ""})
    write(project.worktree("private"), {"my.log": "ignored\n", ".env": "API_KEY=abcdef1234567\n"})

    edits, private = project.land("edits", "private")

    assert project.subjects() == ["Do private", "Do edits", "Start"]
    assert (project.git("show", "HEAD:by-hand"), project.git("show", "HEAD:b")) == (
        "committed",
        "edited",
    )
    assert "refs/playbill/kept/edits/" in project.git("for-each-ref", "--contains", own)
    assert len(edits.notes) == 2 and not project.worktree("edits").exists()
    assert ".env, my.log" in private.notes[0] and (project.worktree("private") / "my.log").exists()
    assert ".env" not in project.git("ls-files")
    write(project.worktree("private"), {"my.log": None, ".env": None})
    assert outcomes(project.land("private")) == ["already"] and project.branches() == ["main"]


def test_only_the_runs_own_changes_land_on_another_branch(project):
    project.git("switch", "-c", "feature")
    project.commit({"unfinished": ""})
    project.run("r", "touch c")
    project.git("switch", "main")
    project.land("r")
    assert project.git("show", "--format=", "--name-only") == "c"


def test_a_branch_that_a_person_has_rebased_lands(project):
    project.run("r", "echo run > b")
    project.commit({"b": "person\n"})
    git(project.worktree("r"), "rebase", "-Xtheirs", "main")
    assert outcomes(project.land("r")) == ["landed"] and project.git("show", "HEAD:b") == "run"


def test_a_commit_made_while_the_checks_run_is_kept_and_checked(project, tmp_path):
    once = tmp_path / "once"
    commit = f"git -C {project.folder} commit -q --allow-empty -m Meanwhile"
    project.run("r", "touch c", until=f"test ! -e {once} || {{ rm {once}; {commit}; }}")
    once.touch()
    assert outcomes(project.land("r")) == ["landed"]
    assert project.subjects() == ["Do r", "Meanwhile", "Start"]


def test_a_run_from_another_machine_lands_from_its_log(project, tmp_path):
    git(tmp_path, "clone", "--quiet", project.folder, "clone")
    write(tmp_path / "clone", {"left-over": "not the run's"})
    command = "sed -i 1s/line/first/ a; rm b; ln -s a link; printf '\\0' > 'é x'; chmod +x 'é x'"
    project.run("r", command, folder=tmp_path / "clone", worktree=False, until="test -L link")
    wanted = snapshot(tmp_path / "clone")
    shutil.rmtree(tmp_path / "clone")
    project.commit({"a": LINES + "more\n"})
    assert outcomes(project.land("r") + project.land("r")) == ["landed", "already"]
    del wanted["left-over"]
    assert snapshot(project.folder) == wanted | {"a": ("file", wanted["a"][1] + b"more\n")}


def test_a_task_whose_branch_is_gone_lands_the_commits_in_its_log(project):
    project.commit({"web/page": ""})
    project.run("r", "touch new ../beside", folder=project.folder / "web")
    project.git("worktree", "remove", "--force", project.worktree("r"))
    project.git("branch", "-D", "playbill/r")
    project.git("prune", "--expire=now")
    project.land("r")
    assert project.git("show", "--format=", "--name-only").split() == ["beside", "web/new"]


def test_an_imported_run_lands_without_its_commands(cli, project, tmp_path):
    ran = tmp_path / "ran"
    project.run("r", "touch c", until=f"touch {ran}")
    ran.unlink()
    cli("export", "r", "--format", "bundle", "-o", tmp_path / "r.zip")
    other = {"PLAYBILL_HOME": str(tmp_path / "other")}
    cli("import", tmp_path / "r.zip", env=other)
    assert "came in a bundle" in cli("land", "r", env=other).stdout
    assert (project.folder / "c").exists() and not ran.exists() and project.worktree("r").exists()
    assert outcomes(project.land("r")) == ["already"] and len(project.subjects()) == 2


def test_what_cannot_land_says_why(project, tmp_path):
    project.run("here", "touch c", worktree=False)
    project.run("failed", "touch d", "Again.", "Again.", until="false")
    project.run("r", "touch e")
    failed, here = project.land("here", "failed")
    assert "worked in this checkout" in here.message and "It failed" in failed.message
    assert project.review("here")[0].verdict == "success"
    git(tmp_path, "init", "--quiet", "unrelated")
    project.commit({"x": ""}, tmp_path / "unrelated")
    assert "does not have" in project.land("r", folder=tmp_path / "unrelated")[0].message
    project.git("switch", "--detach")
    with pytest.raises(UsageError, match="is on no branch"):
        project.land("r")


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_the_commit_is_signed_if_the_persons_are(project, tmp_path):
    subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", tmp_path / "key"], check=True)
    project.run("r", "touch c")
    for key, value in (("commit.gpgSign", "true"), ("gpg.format", "ssh")):
        project.git("config", key, value)
    assert outcomes(project.land("r")) == ["error"] and project.subjects() == ["Start"]
    project.git("config", "user.signingKey", tmp_path / "key")
    project.land("r")
    assert "BEGIN SSH SIGNATURE" in project.git("cat-file", "commit", "HEAD")


@pytest.mark.parametrize(
    ("words", "when"),
    [("merge", "before"), ("merge", "after"), ("worktree remove", "before"), ("-D", "before")],
)
def test_a_landing_that_is_killed_lands_once(cli, project, tmp_path, words, when):
    project.run("r", "echo run >> a && touch c")
    write(project.worktree("r"), {"by-hand": ""})
    cli("land", "r", env=killing_git(tmp_path, words, when), code=-9)
    if (words, when) == ("merge", "before"):
        # As if git had died too, half way through the files.
        write(project.folder, {"a": LINES + "run\n"})
    assert project.land("r")[0].outcome in ("landed", "already")
    assert project.subjects() == ["Do r", "Start"] and not project.git("status", "--porcelain")
    assert project.branches() == ["main"] and len(project.git("worktree", "list").split("\n")) == 1
    assert len(cli.events("r", "landing.finished")) == 1 and (project.folder / "by-hand").exists()
    assert not project.git("for-each-ref", "refs/playbill")


def test_a_stale_lock_of_gits_is_named_and_leaves_the_checkout_as_it_was(cli, project, tmp_path):
    lock, armed = project.folder / ".git/refs/heads/main.lock", tmp_path / "armed"
    project.run("r", "echo run >> a && touch c && rm b", until=f"! rm {armed} || touch {lock}")
    write(project.folder, {".gitignore": "mine\n"})
    armed.touch()
    assert project.land("r")[0].outcome == "refused"
    assert project.git("status", "--porcelain") == "M .gitignore"
    assert f"delete {lock}, and land again" in cli("land", "r", code=2).stderr
    lock.unlink()
    assert project.land("r")[0].outcome == "landed"


def test_a_run_whose_only_change_is_withheld_is_not_said_to_have_made_none(project, monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "tok-9f8e7d6c5b4a39281706")
    project.run("r", "echo $MY_TOKEN > c")
    [result] = project.land("r")
    assert result.outcome == "refused" and "holds a secret" in result.message
    assert project.review("r")[0].verdict == "blocked" and (project.worktree("r") / "c").exists()


def test_ctrl_c_ends_the_check_and_lands_nothing(cli, project, tmp_path):
    pid = tmp_path / "pid"
    project.run("r", "touch c", until=f"test ! -e {pid} || {{ echo $$ > {pid}; sleep 600; }}")
    pid.touch()
    landing = cli.start("land", "r")
    check = until(pid.read_text)
    landing.send_signal(signal.SIGINT)
    assert landing.wait() == 130 and "Traceback" not in landing.stderr.read()
    assert not is_alive(check) and project.subjects() == ["Start"]


def test_two_landings_at_once_land_each_run_once(cli, project, tmp_path):
    hold = tmp_path / "hold"
    for name in ("r1", "r2"):
        project.run(name, f"touch {name}", until=f"while test -e {hold}; do sleep 0.05; done")
    hold.touch()
    first = cli.start("land", "r1", "r2")
    until(lambda: cli.events("r1", "landing.started"))
    assert "is being landed" in cli("cancel", "r1", code=2).stderr
    second = cli.start("land", "r2", "r1")
    assert "Waiting for another landing" in second.stderr.readline()
    hold.unlink()
    assert (first.wait(), second.wait()) == (0, 0)
    assert project.subjects() == ["Do r2", "Do r1", "Start"]
    assert project.git("rev-parse", "HEAD")[:10] in cli("undo", "r2", code=2).stderr


def test_discarding_keeps_the_log_and_refuses_what_it_lacks(cli, project):
    project.run("r", "echo run >> a && git commit -qam wip && touch c build.log")
    worktree = project.worktree("r")
    for files in ({"a": "edited"}, {"notes": ""}, {"my.log": "ignored"}):
        before = {name: snapshot(worktree).get(name) for name in files}
        write(worktree, files)
        [result] = project.discard("r")
        assert result.outcome == "refused" and f"lacks {next(iter(files))}," in result.message
        write(worktree, before)
    git(worktree, "commit", "--quiet", "--allow-empty", "--message", "Mine")
    assert "1 commit made by hand" in cli("discard", "r", code=1).stdout
    git(worktree, "reset", "--quiet", "HEAD~")

    cli("discard", "r")

    assert project.branches() == ["main"] and not worktree.exists()
    assert "+run" in cli("diff", "r").stdout and outcomes(project.discard("r")) == ["already"]
    assert "It was discarded" in project.land("r")[0].message


def test_pruning_a_run_that_has_not_landed_says_what_stays(cli, project):
    project.run("r", "echo run >> a")
    assert f"worktree {project.worktree('r')} and its branch stay" in cli("prune", "r").stdout
    assert (project.worktree("r") / "a").read_text().endswith("run\n")


def test_a_live_run_is_not_discarded(cli, project):
    model = project.model("live", [shell("sleep 60")])
    live = cli.start("run", "-m", "Wait", "--run-id", "r", "--worktree", "--yes", "--model", model)
    cli.wait_for("tool.started", "r")
    assert outcomes(project.discard("r", force=True)) == ["held"] and project.worktree("r").exists()
    live.kill()
    live.wait()
    # A child that it was just starting shares the lease until that child's exec.
    until(lambda: cli.show("r")["status"] == "crashed", "the lease to end")
    assert outcomes(project.discard("r")) == ["discarded"] and cli.show("r")["status"] == "aborted"
