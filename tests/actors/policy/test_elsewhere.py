"""The policy outside a plain run: the machine's file, workers, old runs' commands and `doctor`."""

import json
import os
import shutil
import subprocess

import pytest
import trio

from playbill import UsageError
from playbill_actors.config.preferences import _KEYS
from playbill_events.store.opening import open_store
from playbill_hosts.trying.contenders import Contender, plan_try
from playbill_hosts.trying.originals import read_original
from playbill_hosts.web.budgets import log_limit
from tests.hosts.fleet.conftest import fleet  # noqa: F401
from tests.support.cli import PATIENCE, PLAYBILL, tool
from tests.support.landing import Project, shell
from tests.support.stand_in_cli import ask_provider, stand_in

pytestmark = pytest.mark.slow

TOUCHES = [shell("touch one"), shell("mkdir two"), shell("cp /dev/null three"), "Done."]


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_the_machines_file_and_the_variables_both_hold(cli):
    (etc := cli.root / "etc").mkdir()
    (etc / "policy.toml").write_text('deny = ["shell(touch *)"]\nmax_calls = 3')
    (own := cli.root / "own.toml").write_text('deny = ["shell(mkdir *)"]\nmax_calls = 50')

    def run(**variables):
        """With an /etc of its own, and unable to read past a file's mode."""
        mounts = ["--dev-bind", "/", "/", "--tmpfs", "/etc", "--bind", etc, "/etc/playbill"]
        command = [*PLAYBILL, "run", "-m", "Go", "--yes", "--model", cli.script(TOUCHES)]
        return subprocess.run(
            ["bwrap", "--cap-drop", "ALL", *mounts, *command],
            env=cli.env | variables,
            cwd=cli.workspace,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    done = run(PLAYBILL_POLICY=str(own))
    assert (done.returncode, os.listdir(cli.workspace)) == (3, ["three"]), done.stderr
    assert "the ceiling in the policy /etc/playbill/policy.toml" in done.stdout
    logged = cli.events(type="run.started")[0]["data"]["settings"]["policies"]
    assert [each["file"] for each in logged] == ["/etc/playbill/policy.toml", str(own)]
    etc.chmod(0)
    done = run(PLAYBILL_POLICY="")
    etc.chmod(0o700)
    assert done.returncode == 2
    assert "Cannot read /etc/playbill/policy.toml: Permission denied" in done.stderr


def test_a_queued_run_is_under_its_submitters_policy_and_its_workers(fleet):  # noqa: F811
    cli = fleet.cli
    (cli.root / "mine.toml").write_text('deny = ["shell(touch *)"]')
    (theirs := cli.root / "theirs.toml").write_text('deny = ["shell(mkdir *)"]')
    options = ("-m", "Go", "--yes", "--model", cli.script(TOUCHES))
    [run] = fleet.submit(*options, env={"PLAYBILL_POLICY": "../mine.toml"})
    fleet.worker(env={"PLAYBILL_POLICY": str(theirs)})
    fleet.reaches(run, "success")
    assert os.listdir(cli.workspace) == ["three"]


def test_a_worker_that_a_detached_run_starts_keeps_its_policy_from_other_runs(cli):
    (policy := cli.root / "p.toml").write_text('deny = ["shell(touch *)"]')
    options = ("run", "--detach", "-m", "Go", "--yes", "--model", cli.script(TOUCHES), "--run-id")
    for run, env in (("bound", {"PLAYBILL_POLICY": str(policy)}), ("free", {})):
        cli(*options, run, env=env)
        cli.wait_for("run.finished", run)
        assert (cli.workspace / "one").exists() == (run == "free")


def test_land_bisect_and_eval_run_no_old_command_that_todays_policy_denies(cli, monkeypatch):
    project, tally = Project(cli.root / "repo"), cli.root / "tally"
    project.run("old", "echo new > b", until=f"touch {tally}")
    with project.runs(["old"]) as (store, [info]):
        original = read_original(store, info, None, project.home)
    tally.unlink()
    (policy := cli.root / "p.toml").write_text('models = ["openai/*"]')
    monkeypatch.setenv("PLAYBILL_POLICY", str(policy))
    with pytest.raises(UsageError, match=f"{policy} does not allow"):
        plan_try(original, Contender(), (), project.home)

    policy.write_text('deny = ["shell(touch *)"]')
    refusal = f"is refused: the deny rule shell(touch *) of the policy {policy}."
    [result] = project.land("old", fix=True)
    assert (result.outcome, refusal in result.message) == ("refused", True)
    with project.runs(["old"]) as (store, [info]), pytest.raises(UsageError, match=str(policy)):
        read_original(store, info, None, project.home)
    env = {"PLAYBILL_POLICY": str(policy)}
    assert refusal in cli("bisect", "old", "--", "touch", tally, env=env, code=2).stderr
    assert not tally.exists()
    policy.write_text("")
    assert project.land("old")[0].outcome == "landed"


def test_no_message_or_task_is_read_from_a_denied_file(team, cli):
    team.task(["Done."])
    team.policy('deny = ["read_file(secrets)"]')
    (team.folder / "tasks").mkdir()
    (team.folder / "tasks/1.md").write_text("Fine")
    (team.folder / "tasks/2.md").symlink_to(key := team.folder / "secrets/key")
    with pytest.raises(UsageError, match="key cannot be attached"):
        team.resume(message="hush", message_files=[key])
    options = ("-C", team.folder, "--model", team.model(["Done."]))
    for way in (("run", "--message-file", key), ("submit", "--tasks", team.folder / "tasks")):
        said = cli(*way, *options, env={"PLAYBILL_POLICY": str(team.file)}, code=2).stderr
        assert f"the deny rule read_file(secrets) of the policy {team.file}" in said


def test_the_page_raises_a_budget_only_up_to_the_ceiling(team):
    team.policy("max_calls = 3")
    looks = [tool("glob", pattern=f"{number}*") for number in range(6)]
    [request] = team.task(looks, max_calls=1).snapshot.pending
    with open_store(team.home.store) as store:
        asking = (log_limit, store, store.named("r")[0], team.home, request.id)
        with pytest.raises(UsageError, match=f"{team.file} allows at most 3 model calls"):
            trio.run(*asking, 4, "web")
        trio.run(*asking, 3, "web")
    assert [each.policy for each in team.resume().snapshot.pending] == [str(team.file)]


def test_the_provider_starts_no_cli_under_a_policy(tmp_path):
    env = stand_in(tmp_path, "claude", f"open({str(tmp_path / 'made')!r}, 'w'); succeed()")
    request = {"command": "invoke", "provider": "claude", "context": "Go"}
    code, reply = ask_provider(env | {"PLAYBILL_POLICY": str(tmp_path / "p.toml")}, request)
    assert (code, (tmp_path / "made").exists()) == (4, False)
    assert str(tmp_path / "p.toml") in reply["error"]["message"]


def test_doctor_says_where_each_setting_comes_from_and_shows_no_secret(cli):
    (policy := cli.root / "p.toml").write_text(
        'deny = ["shell(curl *)"]\nmodels = ["ollama/*"]\nmax_cost = 5\nmax_calls = 9\n'
        "[[hook]]\non = 'run_end'\nrun = 'report hunter2-hunter2'"
    )
    cli.home.mkdir(exist_ok=True)
    (user := cli.home / "settings.toml").write_text(
        'model = "ollama/a"\nbase_url = "http://127.0.0.1:9/hunter2"\nmax_cost = 7\nmax_calls = 2\n'
        'effort = "low"\nnotify = "json://127.0.0.1/hunter2"\nfallback = ["openai/x", "ollama/c"]'
    )
    own = cli.write(".playbill/settings.toml", 'deny = ["web_fetch"]\neffort = "high"')
    env = {"PLAYBILL_POLICY": str(policy), "PLAYBILL_MODEL": "ollama/b"}
    printed = cli("doctor", "--json", env=env | {"MY_TOKEN": "hunter2-hunter2"}).stdout
    assert "hunter2" not in printed
    rows = {(each["topic"], each["detail"], each.get("source")) for each in json.loads(printed)}
    by_policy = f"the policy {policy}"
    assert {row for row in rows if row[0] == "setting/max_cost"} == {
        ("setting/max_cost", "at most 5", by_policy)
    }
    assert rows >= {
        ("policy", str(policy), "PLAYBILL_POLICY"),
        ("setting/model", "ollama/b", "PLAYBILL_MODEL"),
        ("setting/models", "ollama/*", by_policy),
        ("setting/base_url", "http://127.0.0.1:9", str(user)),
        ("setting/effort", "low", str(user)),
        ("setting/fallback", "ollama/c", f"{user}, less what the policy refuses"),
        ("setting/deny", "shell(curl *)", by_policy),
        ("setting/deny", "web_fetch", str(own)),
        ("setting/sandbox", "false", "default"),
        ("setting/max_calls", "2", str(user)),
        ("setting/max_calls", "at most 9", by_policy),
        ("setting/hook", "run_end: report [REDACTED:MY_TOKEN]", by_policy),
    }
    assert {f"setting/{key}" for key in _KEYS} <= {row[0] for row in rows}
    policy.write_text("sandbox = 1")
    [row] = [row for row in cli("doctor", env=env, code=1).stdout.split("\n") if "problem" in row]
    assert f'{policy}: "sandbox" must be true or false' in row
