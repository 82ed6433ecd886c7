import io
import re
import shutil
import subprocess
import zipfile
from base64 import b64encode

import pytest
import yaml

from playbill_hosts.action.triggers import Trigger, trigger_of
from tests.support.action import ACTION, ROOT, run_job
from tests.support.cli import tool
from tests.support.folders import git, write
from tests.support.gitea import CHECK, set_rate

ISSUE, PULL = {"issue": {"number": 1}}, {"pull_request": {"number": 1}}
ON_PULL = {"issue": {"number": 1, "pull_request": {"url": ""}}}


def said(text, key="comment", action="created"):
    return {"action": action, key: {"body": text}}


def labelled(name):
    return {"action": "labeled", "label": {"name": name}}


@pytest.mark.parametrize(
    ("name", "event", "expected"),
    [
        ("push", {}, Trigger()),
        ("issues", ISSUE | labelled("Playbill"), Trigger(1, False, "ada")),
        ("issues", ISSUE | labelled("bug"), None),
        ("issues", ISSUE | {"action": "opened"}, None),
        ("issue_comment", ISSUE | said("/playbill go"), Trigger(1, False, "ada")),
        ("issue_comment", ISSUE | said("/playbills"), Trigger(1, False, "ada", False)),
        ("issue_comment", ISSUE | said("/playbill", action="edited"), None),
        ("issue_comment", ISSUE | said(f"Hi\n<!-- playbill request {'0' * 24} -->"), None),
        ("issue_comment", ON_PULL | said("/playbill"), Trigger(1, True, "ada")),
        ("pull_request", PULL | {"action": "synchronize"}, Trigger(1, True, "ada")),
        ("pull_request_target", PULL | labelled("bug"), None),
        (
            "pull_request_review",
            PULL | said(None, "review", "submitted"),
            Trigger(1, True, "ada", False),
        ),
    ],
)
def test_an_event_says_what_to_do(name, event, expected):
    assert trigger_of(name, event | {"sender": {"login": "ada"}}, "playbill") == expected


def test_an_issue_goes_through_three_jobs_that_share_only_the_forge(cli, hosted):
    number = hosted.issue("Wrong rate")
    ask = tool("ask", questions=[{"id": "rate", "prompt": "Which rate?"}])
    model = cli.script([set_rate(0), ask, set_rate(2), "Two.", set_rate(3), "Three."])
    args = f'--set "test={CHECK}" --model {model} --yes'
    checkouts = (cli.root / f"job-{n}" for n in range(9))

    def job(name, event, sender="ada", **inputs):
        git(cli.root, "clone", "--quiet", "--depth=1", hosted.url, checkout := next(checkouts))
        inputs = {"token": hosted.tokens["bot"], "args": args} | inputs
        event = event | {"sender": {"login": sender}}
        done = run_job(checkout, hosted.relay.url, name, event, {"GITEA_TOKEN": ""}, **inputs)
        assert done["code"] == 0, done["said"]
        return done

    issue = {"issue": {"number": number}}
    assert "eve has no write access" in job("issues", issue | labelled("playbill"), "eve")["said"]
    first = job("issues", issue | labelled("playbill"))
    assert first["status"] == "waiting"
    # The default branch moves on between the jobs.
    git(write(cli.workspace, {"NEWS": "news\n"}), "add", "NEWS")
    git(cli.workspace, "commit", "--quiet", "--message", "Add news")
    hosted.push(cli.workspace, "main")
    hosted.say(number, "Two")
    second = job("issue_comment", issue | said("Two"))
    [pull] = hosted.pulls()
    assert (second["status"], second["pull-request"]) == ("success", pull["html_url"])
    hosted("POST", f"/pulls/{pull['number']}/reviews", {"event": "COMMENT", "body": "Three"})
    event = {"pull_request": {"number": pull["number"]}}
    job("pull_request_review", event | said("Three", "review", "submitted"))

    reviewer, branch = hosted.clone(cli.root / "reviewer"), f"origin/playbill/{first['run']}"
    assert git(reviewer, "show", f"{branch}:price.py").endswith("RATE = 3\n")
    assert git(reviewer, "rev-list", "--count", f"origin/main..{branch}") == "2\n"
    assert [each["title"] for each in hosted.pulls()] == ["Wrong rate"]
    cli("verify", "--commit", branch, cwd=reviewer)

    model = cli.script(['{"summary": "Fine.", "findings": []}'])
    job("pull_request", event | labelled("playbill"), program="review", args=f"--model {model}")
    assert hosted("GET", f"/pulls/{pull['number']}/reviews")[-1]["body"].startswith("Fine.")


def test_the_log_that_is_kept_in_the_repository_holds_no_token(cli, hosted):
    """Not even that of a program which has no use for the forge, after actions/checkout."""
    token = hosted.tokens["bot"]
    login = b64encode(f"x-access-token:{token}".encode()).decode()
    git(cli.workspace, "config", "http.https://git.example/.extraheader", f"basic {login}")
    (cli.root / "note").write_text(f"noted {token}")
    steps = '{ run = "env; cat .git/config ../note" }, { gate = "Go?", required = true }'
    program = str(write(cli.root, {"p.toml": f"step = [{steps}]"}) / "p.toml")
    given = {"GITEA_TOKEN": ""}
    done = run_job(cli.workspace, hosted.relay.url, "push", {}, given, token=token, program=program)
    assert done["status"] == "waiting", done["said"]
    kept = ["git", "cat-file", "blob", f"{hosted.tip('refs/playbill/runs/ci-77')}:run.zip"]
    bundle = zipfile.ZipFile(io.BytesIO(subprocess.check_output(kept, cwd=cli.workspace)))
    text = str([bundle.read(name) for name in bundle.namelist()])
    assert "noted [REDACTED" in text and "basic [REDACTED" in text and "ACTION_TOKEN=" not in text
    assert token not in text and login[20:] not in text


@pytest.mark.slow
def test_the_action_and_the_manuals_workflows_pass_actionlint(tmp_path):
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not installed; conda-forge has it")
    manual = (ROOT / "docs/reference/github-action.md").read_text()
    workflows = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    assert len(workflows) == 3
    workflows = [re.sub(r"OWNER/playbill@\w+", "./", text) for text in workflows]
    # It reads an action's inputs and outputs, but not its steps, so those also go in as a job's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    job["outputs"] = {name: each["value"] for name, each in ACTION["outputs"].items()}
    workflows.append(yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}}))
    write(tmp_path, {f".github/workflows/{n}.yml": text for n, text in enumerate(workflows)})
    git(tmp_path, "init", "--quiet")
    shutil.copy(ROOT / "action.yml", tmp_path)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
