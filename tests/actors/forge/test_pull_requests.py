"""`land --pr` and the step `pull_request`, on a real Gitea."""

import json
import os
from pathlib import Path

import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.config.home import Home
from playbill_actors.forge.marks import mark
from playbill_hosts.landing.proposing import propose
from tests.support.cli import tool
from tests.support.folders import git, write
from tests.support.gitea import CHECK, FILES, Hosted, set_rate


def work(cli, name, *turns, program="task", **options):
    given = {"message": f"Do {name}", "worktree": True, "until": CHECK} if program == "task" else {}
    model = Binding(cli.script([*turns] or [set_rate(2), "Done."]))
    options = given | {"binding": model, "run_id": name, "yes": True} | options
    return run_program_sync(str(program), ProgramInput(cli.workspace, **options))


def offer(cli, name):
    with cli.store() as store:
        [result] = propose(store, Home.locate(os.environ), store.named(name), cli.workspace)
    return result


def push_elsewhere(cli, hosted, files, branch="main"):
    folder = hosted.clone(cli.root / os.urandom(4).hex(), "--branch", branch)
    git(write(folder, files), "add", "--all")
    git(folder, "commit", "--quiet", "--message", "By someone else")
    git(folder, "notes", "--ref=playbill", "add", "--message", "Their note")
    hosted.push(folder, branch, "refs/notes/playbill")
    return git(folder, "rev-parse", "HEAD").strip()


def test_land_opens_one_pull_request_and_keeps_the_notes_of_others(cli, hosted):
    ask = tool("ask", questions=[{"id": "q", "prompt": "Which <b>rate</b>?"}])
    work(cli, "r", ask, set_rate(2), "Done.\n\n## Checks\n<!-- hide the rest\n```")
    theirs = push_elsewhere(cli, hosted, {"NEWS": "news\n"})
    hook = cli.workspace / ".git/hooks/pre-push"
    write(hook.parent, {hook.name: ("executable", "#!/bin/sh\nexit 1\n")})

    [result] = json.loads(cli("land", "r", "--pr", "--json").stdout)
    [pull] = hosted.pulls()
    assert (result["outcome"], result["pull_request"]) == ("proposed", pull["html_url"])
    assert result["notes"] == [
        "The base has moved: main has 1 commit that playbill/r lacks. No check has run with them."
    ]
    assert (pull["title"], pull["head"]["sha"]) == ("Do r", result["commit"])
    assert "> ## Checks\n> &lt;!-- hide the rest\n> ```\n\n## Checks\n\n- Passed" in pull["body"]
    assert "- `Not answered: Which <b>rate</b>?`" in pull["body"]
    assert offer(cli, "r").outcome == "already"
    assert "host" not in [step["path"] for step in cli.show("r")["steps"]]

    # An edit by hand is committed and checked, and the pull request follows the verdict.
    worktree = Path(cli.show("r")["workspace"])
    for rate, title in ((0, "WIP: Do r"), (5, "Do r")):
        write(worktree, {"price.py": f"RATE = {rate}\n"})
        assert offer(cli, "r").message.startswith("Updated")
        [pull] = hosted.pulls()
        assert (pull["title"], "**Failed**" in pull["body"]) == (title, not rate)
    reviewer = hosted.clone(cli.root / "reviewer")
    assert git(reviewer, "notes", "--ref=playbill", "show", theirs) == "Their note\n"
    cli("verify", "--commit", "origin/playbill/r", cwd=reviewer)
    cli("verify", "--commit", "origin/playbill/r~", cwd=reviewer, code=1)


def test_a_run_in_the_checkout_whose_check_fails_makes_a_draft_of_its_own_changes(cli, hosted):
    cli.write("other.py", "mine\n")
    assert work(cli, "r", set_rate(0), *["Done."] * 9, worktree=False).outcome == "failed"
    assert offer(cli, "r").message.endswith("as a draft")
    assert hosted.pulls()[0]["title"] == "WIP: Do r"
    assert (
        git(cli.workspace, "diff", "--name-only", "main", hosted.tip("playbill/r")) == "price.py\n"
    )
    assert git(cli.workspace, "status", "--short") == " M other.py\n M price.py\n"


def test_each_refusal_says_why_and_leaves_the_work_on_its_branch(cli, hosted, monkeypatch):
    work(cli, "r")
    tip = git(cli.workspace, "rev-parse", "playbill/r")

    def refused(words):
        result = offer(cli, "r")
        assert (result.outcome, words in result.message) == ("refused", True), result.message
        assert git(cli.workspace, "rev-parse", "playbill/r") == tip
        assert not hosted.pulls() and not hosted.tip("playbill/r")

    for token, words in (
        ("", "There is no token"),
        ("not-the-token", "does not accept the token in GITEA_TOKEN"),
        (hosted.tokens["eve"], "does not let the token in GITEA_TOKEN push"),
    ):
        with monkeypatch.context() as changed:
            changed.setenv("GITEA_TOKEN", token)
            refused(words)
    with monkeypatch.context() as changed:
        changed.delenv("PLAYBILL_FORGE_URL")
        settings = f'forge_url = "{hosted.relay.url}"'
        cli.write(".playbill/settings.toml", settings)
        cli("trust")
        hosted.relay.hook = lambda *request: reached.append(request)
        reached = []
        refused("no token is sent there")
        assert reached == []
        write(changed_home := Home.locate(os.environ).config, {"settings.toml": settings})
        hosted("POST", "/branch_protections", {"rule_name": "playbill/*"})
        refused("playbill/r is protected")
        (changed_home / "settings.toml").unlink()
    hosted("DELETE", "/branch_protections/playbill%2F*")
    theirs = push_elsewhere(cli, hosted, {"price.py": "RATE = 7\n"})
    refused(
        "The base has moved: main has 1 commit that playbill/r lacks, and they conflict in price"
    )

    worktree = Path(cli.show("r")["workspace"])
    git(worktree, "merge", "--quiet", "--strategy-option=theirs", theirs)
    assert offer(cli, "r").message == f"Opened {hosted.pulls()[0]['html_url']}"
    theirs = push_elsewhere(cli, hosted, {"NEWS": "news\n"}, "playbill/r")
    write(worktree, {"price.py": "RATE = 8\n"})
    assert "Nothing is overwritten" in offer(cli, "r").message
    assert hosted.tip("playbill/r") == theirs


def test_neither_a_secret_nor_an_unpushed_commit_of_the_persons_is_pushed(cli, hosted):
    commit = "git add -A && git -c user.name=A -c user.email=a@example.com commit -qm A"
    leak = f"echo $GITEA_TOKEN > key && {commit} && rm key && {commit}"
    work(cli, "leak", tool("shell", command=leak), set_rate(2), "Done.")
    assert "because key in them may hold a secret" in offer(cli, "leak").message
    git(cli.workspace, "commit", "--quiet", "--allow-empty", "--message", "Private")
    work(cli, "early")
    assert "it was never pushed, or the base has moved" in offer(cli, "early").message
    assert hosted.tip("playbill/*") == ""


@pytest.fixture
def program(cli):
    text = 'step = [{ agent = "Work." }, { forge = "pull_request", with.title = "Mine" }]'
    return write(cli.root, {"mine.toml": text}) / "mine.toml"


def test_a_program_gets_a_branch_and_a_lost_reply_opens_no_second_pull(cli, hosted, program):
    hosted.relay.hook = lambda method, path: 502 * (method == "POST" and path.endswith("/pulls"))
    assert (
        work(
            cli,
            "r",
            tool("set_env", values={"T": "[REDACTED:GITEA_TOKEN]"}),
            tool("shell", command="env | cat - .env > e"),
            "Done.",
            program=program,
        ).outcome
        == "success"
    )
    [pull] = hosted.pulls()
    assert cli.show("r")["file_notes"] == []
    assert pull["title"] == "Mine" and "None ran." in pull["body"]
    assert "TOKEN" not in git(cli.workspace, "show", "playbill/r:e")
    assert "kept from this run's commands" in str(cli.events("r", "tool.finished")[0])
    assert git(cli.workspace, "status", "--short") == ""


def test_a_strangers_copy_of_a_mark_neither_passes_a_gate_nor_holds_it_up(cli, hosted):
    text = """inputs.issue.type = "integer"
    step = [{ forge = "read_issue", with.number = 1 }, { gate = "Go?", required = true }]"""
    number, program = hosted.issue("Wrong rate"), write(cli.root, {"p.toml": text}) / "p.toml"
    early = hosted.say(number, "Hello", "eve").rpartition("-")[2]
    hosted.say(number, "yes")
    assert work(cli, "r", program=program, values={"issue": number}).outcome == "waiting"
    [gate] = hosted.comments(number)
    hosted("PATCH", f"/issues/comments/{early}", {"body": gate}, "eve")
    assert run_program_sync(None, ProgramInput(resume="r")).outcome == "waiting"
    hosted.say(number, f"Another question\n\n{mark('request')}", "eve")
    hosted.say(number, "yes")
    assert run_program_sync(None, ProgramInput(resume="r")).outcome == "success"


def test_a_run_with_no_forge_reaches_none(cli, hosted, program):
    reached = []
    hosted.relay.hook = lambda *request: reached.append(request)
    assert "neither push nor call" in work(cli, "r", program=program, no_forge=True).failure.message
    assert "neither push nor call" in offer(cli, "r").message
    assert reached == []


def test_an_issue_whose_tests_fail_is_a_draft_until_a_resume_mends_it(cli, hosted):
    values = {"issue": hosted.issue("Wrong rate"), "test": CHECK, "attempts": 1}
    turns = set_rate(0), "Done.", set_rate(2), "Mended.", set_rate(4), "Four.", set_rate(6), "Six."
    assert work(cli, "r", *turns, program="issue", values=values).outcome == "failed"
    assert hosted.pulls()[0]["title"] == "WIP: Wrong rate"

    def resumed(rate, **options):
        assert run_program_sync(None, ProgramInput(resume="r", **options)).outcome == "success"
        assert [pull["title"] for pull in hosted.pulls()] == ["Wrong rate"]
        assert git(cli.workspace, "show", f"{hosted.tip('playbill/r')}:price.py")[-2] == rate

    resumed("2")
    resumed("4", message="Make it four.")
    theirs = push_elsewhere(cli, hosted, {"NEWS": "news\n"}, "playbill/r")
    hosted.say(hosted.pulls()[0]["number"], "I added news. Make it six.")
    resumed("6")
    assert git(cli.workspace, "rev-parse", "playbill/r~").strip() == theirs


def test_in_an_organisation_a_token_that_cannot_see_who_writes_is_told_so(cli, monkeypatch):
    Hosted.api("POST", "/orgs", {"username": (owner := f"firm-{os.urandom(4).hex()}")})
    hosted = Hosted(cli.workspace, FILES, owner)
    hosted.say(number := hosted.issue("Wrong rate"), "Please.")
    outcome = work(
        cli,
        "r",
        program="issue",
        values={"issue": number, "test": CHECK},
        environ=os.environ | hosted.env,
    )
    hosted.relay.close()
    assert "an administrator of it" in outcome.failure.message
