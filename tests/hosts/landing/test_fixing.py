"""`land --fix` has a run's agent mend what cannot land; and a run goes on after it has landed."""

import json
import shutil

import pytest

from tests.support.folders import git, write
from tests.support.landing import LINES, killing_git, shell

pytestmark = pytest.mark.slow

KEEP_BOTH = shell("grep -q '^<<<<<<<' b && sed -i '/^[<=>]\\{7\\}/d' b")


def test_an_agent_resolves_its_conflict_on_the_new_head(cli, project):
    for name in ("r1", "r2", "r3"):
        project.run(name, f"echo {name} >> b && touch {name}", KEEP_BOTH, "Kept both.")
    project.commit({"a": LINES + "more\n"})

    results = json.loads(cli("land", "r1", "r2", "r3", "--fix", "--json").stdout)

    assert [(each["run"], each["outcome"]) for each in results] == [
        (name, "landed") for name in ("r1", "r2", "r3")
    ]
    assert (project.folder / "b").read_text() == "b\nr1\nr2\nr3\n"
    assert project.subjects() == ["Do r3", "Do r2", "Do r1", "By hand", "Start"]
    assert project.git("show", "--format=", "--name-only").split() == ["b", "r3"]
    assert project.branches() == ["main"] and not project.git("for-each-ref", "refs/playbill")
    [told] = cli.events("r3", "input.received")
    assert "These files conflict: b." in told["data"]["text"]
    diff = cli("diff", "r3")
    assert " r2\n+r3\n" in diff.stdout and "more" not in diff.stdout and not diff.stderr


@pytest.mark.parametrize(("words", "when"), [("--hard", "before"), ("--mixed", "after")])
def test_a_fix_that_is_killed_loses_no_side_of_a_conflict(cli, project, tmp_path, words, when):
    # Git puts no marker in a binary file.
    mend = shell("grep -q person b && printf '\\0both' > b")
    project.run("r", "printf '\\0run' > b; touch c", mend, "Mended.")
    project.commit({"b": "\0person"})
    cli("land", "r", "--fix", env=killing_git(tmp_path, words, when), code=-9)
    assert project.review("r")[0].command == "land r --fix"
    assert project.land("r")[0].outcome == "refused"
    [offered] = json.loads(cli("land", "r", "--pr", "--json", code=1).stdout)
    assert (offered["outcome"], offered["message"]) == ("refused", "Its agent has yet to mend it.")
    assert project.land("r", fix=True)[0].outcome == "landed"
    assert project.git("show", "HEAD:b") == "\0both" and len(cli.events("r", "input.received")) == 1


def test_markers_that_an_agent_leaves_never_land(project):
    project.run("r", "echo run >> b", shell("mv b renamed"), "All is well.", "Still well.")
    project.commit({"b": "b\nperson\n"})
    for results in (project.land("r", fix=True), project.land("r"), project.land("r", fix=True)):
        assert [result.message for result in results] == ["Conflict markers are left in renamed."]
    write(project.worktree("r"), {"renamed": "b\nperson\nrun\n"})
    assert project.land("r")[0].outcome == "landed"


def test_an_agent_is_shown_the_check_that_failed_on_the_merged_files(cli, project):
    check = "test ! -e new-rule || grep -q obeyed c || { echo Obey the rule; false; }"
    project.run("r", "touch c", shell("test -e new-rule && echo obeyed > c"), "Done.", until=check)
    project.commit({"by-hand": ""}, project.worktree("r"))
    own = git(project.worktree("r"), "rev-parse", "HEAD").strip()
    project.commit({"new-rule": ""})
    assert project.land("r", fix=True)[0].outcome == "landed"
    assert "\nObey the rule\n" in cli.events("r", "input.received")[0]["data"]["text"]
    assert project.git("show", "--format=", "--name-only").split() == ["by-hand", "c"]
    assert project.git("for-each-ref", "--contains", own)


def test_a_run_whose_files_are_gone_is_mended_in_a_new_worktree(project, tmp_path):
    git(tmp_path, "clone", "--quiet", project.folder, "clone")
    project.run("r", "echo run >> b", KEEP_BOTH, "Done.", folder=tmp_path / "clone", worktree=False)
    shutil.rmtree(tmp_path / "clone")
    project.commit({"b": "b\nperson\n"})
    assert project.land("r", fix=True)[0].outcome == "landed"
    assert project.git("show", "HEAD:b") == "b\nperson\nrun" and project.branches() == ["main"]


def test_a_follow_up_after_landing_sees_the_branch_and_lands_only_what_is_new(project):
    project.run("r", "echo first >> b", shell("cat later >> b"), "Done again.")
    write(project.worktree("r"), {"by-hand": ""})
    project.land("r")
    project.commit({"later": "later\n"})
    assert project.resume("r", "More").outcome == "success"
    assert project.review("r")[0].verdict == "ready"
    assert [project.land("r")[0].outcome for _ in range(2)] == ["landed", "already"]
    assert project.git("show", "--format=", "--numstat") == "1\t0\tb"
    assert project.git("show", "HEAD:b") == "b\nfirst\nlater" and project.branches() == ["main"]


def test_a_discarded_run_goes_on_with_the_files_of_its_log(project):
    project.run("r", "echo first >> b", shell("echo second >> b"), "Done again.")
    project.discard("r")
    project.resume("r", "After all")
    project.land("r")
    assert project.git("show", "HEAD:b") == "b\nfirst\nsecond"


def test_checks_follow_the_setup_and_what_it_made_does_not_land(cli, project):
    setup = "mkdir deps && touch deps/tool"
    for name in ("r1", "r2"):
        project.run(name, f"touch {name}", setup=setup, until="test -e deps/tool")
    project.run("r3", "touch r3", setup="test ! -e r1", until="true")
    results = project.land("r1", "r2", "r3")
    assert [result.obstacle or result.outcome for result in results] == ["landed"] * 2 + ["setup"]
    assert "deps" not in project.git("ls-files") and not (project.folder / "deps").exists()
    assert project.branches() == ["main", "playbill/r3"]
    assert project.discard("r3")[0].outcome == "discarded"
    assert f"**Setup:** `{setup}`" in cli("export", "r1", "--format", "md").stdout
