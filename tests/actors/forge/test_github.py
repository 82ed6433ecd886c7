"""Every request that Playbill makes of GitHub, against a stand-in that knows the published API."""

import json
import os
import time

import pytest
import trio

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.forge.access import open_forge
from playbill_actors.forge.location import ForgeError, Location
from tests.support.action import run_job
from tests.support.folders import git
from tests.support.gitea import CHECK, FILES, set_rate
from tests.support.github import TOKEN, GitHub, faults_of


@pytest.fixture
def github(cli, monkeypatch):
    made = GitHub(cli.workspace, FILES)
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    yield made
    made.close()


def test_the_stand_in_notices_what_github_does_not_describe(github):
    body = {"head": "a", "draft": "yes", "wip": True}
    faults = faults_of("POST", "/repos/a/b/pulls", {"limit": "1"}, body, 201, {"head": {"x": 1}})
    assert len(faults) == 5
    assert faults_of("GET", "/repos/a/b/pulls/1/nothing", {}, None, 200, {})


def test_an_issue_goes_from_a_draft_to_a_reviewed_pull_request(cli, github):
    github.post("/issues", None, "eve", number=7, title="Wrong rate", labels=[{"name": "agent"}])
    for text in "abcde":
        github.post("/issues/7/comments", f"Hint {text}")
    turns = [set_rate(0), "Done.", set_rate(2), "Mended.", set_rate(0), "Broken again."]
    values = {"issue": 7, "test": CHECK, "attempts": 1}
    given = ProgramInput(cli.workspace, values, Binding(cli.script(turns)), run_id="r", yes=True)
    github.limited = [{"retry-after": "0"}]
    assert run_program_sync("issue", given).outcome == "failed"
    [pull] = github.pulls.values()
    assert (pull["draft"], pull["title"]) == (True, "Wrong rate")
    assert "rate limit" in json.dumps(cli.events("r", "run.noted"))
    assert run_program_sync(None, ProgramInput(resume="r")).outcome == "success"
    assert github.pulls[50]["draft"] is False

    sent = github.post("/pulls/50/reviews", "Needs work", state="CHANGES_REQUESTED")
    unsent = github.post("/pulls/50/reviews", "Half a thought", state="PENDING")
    for review, text in ((sent, "This line"), (unsent, "Half a line")):
        place = {"path": "price.py", "line": None, "original_line": 20}
        github.post("/pulls/50/comments", text, pull_request_review_id=review["id"], **place)
    status = {"id": 1, "state": "error", "context": "ci", "description": None, "target_url": None}
    check = {"id": 1, "name": "lint", "conclusion": "failure", "html_url": None}
    output = {"title": "Too round", "summary": None, "text": None}
    github.lists |= {"statuses": [status], "check-runs": [check | {"output": output}]}
    assert run_program_sync(None, ProgramInput(resume="r")).outcome == "failed"
    assert github.pulls[50]["draft"] is True
    work, *_, fix = (each["data"]["text"] for each in cli.events("r", "agent.prompted"))
    assert all(f"Hint {text}" in work for text in "abcde")
    assert all(
        text in fix for text in ("Needs work", 'line="20">\nThis line', "\nci\n", "Too round")
    )
    assert "Half a" not in fix

    finding = {"severity": "low", "file": "price.py", "line": 20, "title": "Zero", "detail": ""}
    model = Binding(cli.script([json.dumps({"summary": "No.", "findings": [finding]})]))
    assert (
        run_program_sync("review", ProgramInput(cli.workspace, {"pr": 50}, model)).outcome
        == "success"
    )
    [line] = github.requests[-1][2]["comments"]
    assert (line["path"], line["line"], line["side"]) == ("price.py", 20, "RIGHT")


def test_labels_comments_and_limits(github):
    for number, labels in ((1, ["Agent"]), (2, [{"name": "other"}]), (3, [{"name": "agent"}])):
        github.post("/issues", "", number=number, labels=labels)
    github.post("/issues", "", number=4, labels=["agent"], pull_request={"url": ""})
    github.lists["/issues/3/events"] = [
        {"id": at, "event": event, "actor": {"login": user}, "label": {"name": name}}
        for at, (event, user, name) in enumerate(
            [("labeled", "ada", "agent"), ("labeled", "eve", "agent"), ("labeled", "ada", "other")]
        )
    ]

    async def go():
        async with open_forge(Location(github.url, "ada/shop"), os.environ) as forge:
            assert await forge.labelled("agent") == [1, 3]
            assert await forge.labeller(3, "agent") == "eve"
            assert (await forge.comment(3, "Hello")).body == "Hello"
            reset = str(int(time.time()) + 3000)
            github.limited = [{"x-ratelimit-remaining": "0", "x-ratelimit-reset": reset}]
            with pytest.raises(ForgeError, match="rate limit .* for (49|50) min"):
                await forge.comments(3)
        with pytest.raises(ForgeError, match="no token .* Set GITHUB_TOKEN"):
            async with open_forge(Location(github.url, "ada/shop"), {"GITEA_TOKEN": TOKEN}):
                pass

    trio.run(go)


def test_the_action_carries_a_gate_to_the_job_that_a_person_has_approved(cli, github):
    steps = '{ run = "echo 2 > version" }, { id = "ship", gate = "Ship?", required = true }'
    (cli.root / "release.toml").write_text(f'step = [{steps}, {{ run = "cp version shipped" }}]')

    def job(checkout, **inputs):
        inputs |= {"program": str(cli.root / "release.toml"), "token": TOKEN}
        return run_job(checkout, github.url, "workflow_dispatch", {}, **inputs)

    def fresh(name):
        git(cli.root, "clone", "--quiet", github.bare, name)
        git(cli.root / name, "remote", "set-url", "origin", f"{github.url}/ada/shop")
        return cli.root / name

    assert job(cli.workspace).items() >= {"code": 0, "run": "ci-77", "status": "waiting"}.items()
    assert "Nobody has approved" in job(fresh("early"), approve="ship")["said"]
    github.lists["/actions/runs/77/approvals"] = [{"state": "approved", "user": {"login": "ada"}}]
    done = job(fresh("second"), approve="ship")
    assert (done["code"], done["status"]) == (0, "success"), done["said"]
    assert (cli.root / "second/shipped").read_text() == "2\n"
    assert git(github.bare, "for-each-ref", "refs/playbill") == ""
