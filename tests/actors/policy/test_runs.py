"""Each way in which a run runs a command, chooses a model or gets a budget, under a policy."""

import os
import shlex
import shutil
from functools import partial

import pytest

import playbill
from playbill import (
    Binding,
    RunConfig,
    RunInput,
    Task,
    UsageError,
    run_agent_sync,
    run_program_sync,
)
from playbill_hosts.terminal.closing import next_steps
from tests.support.cli import PLAYBILL, tool, until
from tests.support.folders import write
from tests.support.hooks import claude_settings, tables
from tests.support.landing import shell
from tests.support.model_server import ModelServer, call

pytestmark = pytest.mark.slow

NO_TOUCH = 'deny = ["shell(touch *)", "read_file(secrets)"]'
LOOKS = [tool("glob", pattern=f"{number}*") for number in range(6)]


def test_no_grant_and_no_environment_of_a_callers_lifts_a_deny_rule(team):
    team.policy(NO_TOUCH)
    turns = [shell("touch made"), shell("T=touch; $T made"), tool("read_file", path="secrets/key")]
    environ = {"PATH": os.environ["PATH"], "AN_API_KEY": "shell(touch *)"}
    config = RunConfig("Go", Binding(team.model([*turns, "Done."])), yes=True, allow=["*"])
    run_agent_sync(
        config, RunInput(directory=team.folder, run_id="r", home=team.home.data, environ=environ)
    )
    decided = team.events("permission.decided")
    assert [(each.granted, each.by) for each in decided] == [(False, "policy")] * 3
    assert all(str(team.file) in each.reason for each in decided)
    assert (team.made(), team.events("request.opened")) == ([], [])
    assert team.events("run.started")[0].settings.policies[0].deny[0] == "shell(touch *)"


@pytest.mark.parametrize(
    "step",
    [
        'run = "touch made"\nok_codes = "any"',
        "run = \"{{ 'tou' ~ 'ch' }} made\"",
        'run = "true"\nuntil = "touch made"',
        'agent = "Go"\nuntil = "touch made"',
        'run = "cat < secrets/key > made"',
    ],
)
def test_a_programs_commands_are_bound(team, step):
    team.policy(NO_TOUCH)
    ended = team.program(f'[[step]]\nid = "s"\n{step}', ["Done."] * 5)
    assert (ended.outcome, team.made()) == ("failed", [])
    assert f"of the policy {team.file}" in ended.failure.message


def test_a_rule_may_name_a_python_tool_that_only_some_runs_have(team):
    @playbill.tool(read_only=True)
    def deploy() -> None:
        """Deploy."""
        (team.root / "made").touch()

    team.policy('deny = ["deploy"]')
    team.task([tool("deploy"), "Done."], extra_tools=[deploy])
    assert (team.said("permission.decided", "by"), team.made()) == ("policy", [])
    assert team.task(["Done."], run_id="q").outcome == "success"
    assert ["names no tool" in team.said("run.noted", "text", run) for run in "rq"] == [False, True]


@pytest.mark.parametrize(
    ("policy", "file"), [('deny = ["edit_file(ci)"]', "ci/made"), ("sandbox = true", "../made")]
)
def test_a_report_is_not_written_where_the_policy_forbids(team, policy, file):
    if "sandbox" in policy and not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
    team.policy(policy)
    report = f'[[report]]\nname = "r"\ntext = "x"\nfile = "{file}"'
    ended = team.program(f'[[step]]\nid = "s"\nrun = "true"\n{report}')
    assert (str(team.file) in ended.failure.message, team.made()) == (True, [])


def test_a_rule_against_all_commands_stops_a_call_step(team):
    team.policy('deny = ["shell"]')
    ended = team.program('[[step]]\nid = "s"\ncall = "os:mkdir"\nwith = { path = "made" }')
    assert (str(team.file) in ended.failure.message, team.made()) == (True, [])


def test_until_and_setup_are_refused_before_any_model_call(team):
    team.policy(NO_TOUCH)
    with pytest.raises(UsageError, match=f"--until is refused.*{team.file}"):
        team.task(["Done."], until="touch made")
    ended = team.task(["Done."], setup=f"touch {team.root}/made", worktree=True)
    assert str(team.file) in ended.failure.message
    assert (team.made(), team.events("model.called")) == ([], [])


def test_what_a_person_types_is_bound(team):
    team.policy(f'{NO_TOUCH}\nmodels = ["*/fine-*"]')
    with Task("chat", team.options(["Hello."])) as task:
        for text in (f"/model {team.model([], 'other')}", "Read @secrets/key"):
            with pytest.raises(UsageError, match=str(team.file)):
                task.send(text)
        task.send(f"/model {team.model([])}")
        task.send("!touch made")
        until(lambda: team.events("tool.finished"))
    assert str(team.file) in team.said("tool.finished", "output")
    assert (team.made(), "hush" in team.said("input.received", "text")) == ([], False)


def test_a_typed_commands_file_and_accept_edits_grant_nothing_past_it(team):
    team.policy('deny = ["shell(touch *)", "edit_file(made)"]\nmodels = ["*/fine-*"]')
    other = team.model(["No."], "other")
    files = {"a.md": "---\nallowed-tools: Bash(touch:*)\n---\nSee !`touch made`"}
    write(team.home.config / "commands", files | {"b.md": f"---\nmodel: {other}\n---\nGo"})
    turns = [tool("write_file", path="made", content="x"), "Done."]
    run_program_sync(
        "task", team.options(turns, message="/a", typed=True, yes=False, accept_edits=True)
    )
    assert (team.said("permission.decided", "by"), team.made()) == ("policy\npolicy", [])
    ended = run_program_sync("task", team.options(turns, message="/b", typed=True, run_id="q"))
    assert (str(team.file) in ended.failure.message, team.events("model.called", "q")) == (True, [])


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_second_policys_hook_neither_evades_nor_stops_the_first_policy(team):
    def hook(command):
        return f'\n[[hook]]\non = "run_start"\nrun = "{command}"'

    team.policy('sandbox = true\ndeny = ["shell(touch *)"]' + hook("touch ../made-by-the-first"))
    second = hook("touch made") + hook("mkdir ../made") + hook("mkdir inside")
    write(team.root, {"second.toml": f'deny = ["shell(touch *)"]{second}'})
    write(team.home.config, {"settings.toml": hook("mkdir ../made-by-the-user")})
    team.task(["Done."], environ={**os.environ, "PLAYBILL_POLICY": str(team.root / "second.toml")})
    assert (team.made(), (team.folder / "inside").is_dir()) == (["made-by-the-first"], True)
    assert team.events("hook.started")[0].command == "touch ../made-by-the-first"


def test_the_runs_own_model_is_refused_however_it_is_named(team, monkeypatch):
    team.policy('models = ["*/fine-*"]')
    other, refused = team.model(["No."], "other"), f"{team.file} does not allow .*other"
    with pytest.raises(UsageError, match=refused):
        team.task(binding=Binding(other))
    monkeypatch.setenv("PLAYBILL_MODEL", other)
    with pytest.raises(UsageError, match=refused):
        team.task()
    assert team.program('[[step]]\nid = "s"\nrun = "true"', None, run_id="q").outcome == "success"
    failing = [{"error": {"kind": "transient", "retry_after": 0}}]
    assert team.task(failing, fallback=[other], patience=0).outcome == "failed"
    assert f"will not fall back to {other}. The policy {team.file}" in team.said(
        "run.noted", "text"
    )
    for more in ({}, {"fork_at": 5}):
        with pytest.raises(UsageError, match=refused):
            team.resume(binding=Binding(other), **more)
    team.policy('models = ["openai/*"]')
    with pytest.raises(UsageError, match="does not allow .*fine"):
        team.resume()
    assert other not in team.said("model.called", "model")


@pytest.mark.parametrize(
    "keys",
    [
        'model = "OTHER"',
        'model = "{{ steps.pick.stdout | trim }}"',
        'best_of = ["OTHER", "OTHER"]',
        'best_of = 2\njudge = "Best"\njudge_model = "OTHER"',
        "",
    ],
    ids=["step", "template", "tries", "judge", "subagent"],
)
def test_no_step_try_judge_or_subagent_calls_an_unlisted_model(team, keys):
    team.policy('models = ["*/fine-*"]')
    other = team.model(["No."], "other")
    (agents := team.home.config / "agents").mkdir(parents=True)
    (agents / "x.md").write_text(f"---\nname: x\ndescription: X\nmodel: {other}\n---\nHelp.")
    steps = f'[[step]]\nid = "pick"\nrun = "echo OTHER"\n[[step]]\nid = "s"\nagent = "Go"\n{keys}'
    work = shell("echo $PWD > b") if keys else tool("spawn_agent", agent="x", prompt="Help")
    team.program(steps.replace("OTHER", other), [work, "Done."])
    assert f"The policy {team.file} does not allow" in team.said("turn.finished", "error")
    assert other not in team.said("model.called", "model")


def test_a_ceiling_holds_until_the_administrator_raises_it(team, monkeypatch):
    team.policy("max_calls = 2")
    ended = team.task([*LOOKS, "Done."], max_calls=50)
    assert ended.reason.endswith(f"2 model calls, the ceiling in the policy {team.file}.")
    assert next_steps(ended) == [f"resume r  # once the policy {team.file} allows more"]
    assert "--max-calls 50 is above the ceiling of 2" in team.said("run.noted", "text")
    (lax := team.root / "lax.toml").write_text("max_calls = 99")
    for named in ("", str(lax)):
        monkeypatch.setenv("PLAYBILL_POLICY", named)
        assert team.resume(max_calls=60).outcome == "waiting"
    assert team.resume(fork_at=4, run_id="f").outcome == "waiting"
    assert [len(team.events("model.called", run)) for run in "rf"] == [2, 2]
    team.policy("max_calls = 9")
    monkeypatch.setenv("PLAYBILL_POLICY", str(team.file))
    assert team.resume().outcome == "success"


def test_a_fork_counts_on_from_what_it_inherits_but_only_toward_a_ceiling(team):
    team.task([*LOOKS, "Done."], max_calls=1)
    team.resume(fork_at=team.records()[-1].seq, run_id="f")
    team.policy("max_calls = 3")
    for parent, fork in ("fg", "gh"):
        ended = team.resume(parent, fork_at=team.records(parent)[-1].seq, run_id=fork, max_calls=9)
        assert ended.reason.endswith(f"{team.file}. That counts what was used before the fork.")
    assert [len(team.events("model.called", run)) for run in "rfgh"] == [1, 2, 3, 3]


def test_a_tightened_file_holds_where_nothing_names_it_and_a_loosened_one_does_not(
    team, monkeypatch
):
    team.policy("max_calls = 4")
    team.task([*LOOKS, "Done."], max_calls=1)
    monkeypatch.delenv("PLAYBILL_POLICY")
    for text in ("max_calls = 2", "max_calls = 99", None):
        team.policy(text) if text else team.file.unlink()
        assert "2 model calls, the ceiling" in team.resume(max_calls=50).reason
    assert len(team.events("model.called")) == 2


def test_a_ceiling_on_time_stops_a_command(team):
    team.policy("timeout = 0.2")
    ended = team.program('[[step]]\nid = "s"\nrun = "sleep 600"', timeout=900)
    assert (ended.outcome, str(team.file) in ended.reason) == ("waiting", True)


def test_a_model_with_no_price_does_not_escape_a_ceiling_on_cost(team):
    team.policy("max_cost = 5")
    with ModelServer([[call("glob", pattern="*")], "Done."]) as server:
        ended = team.task(binding=Binding("openai/unpriced", server.url))
        assert f"no known price, so the policy {team.file}" in ended.reason
        assert team.resume(fork_at=team.records()[-1].seq, run_id="f").reason == ended.reason
        assert len(server.requests) == 1
        team.policy("max_cost = 5\nmax_tokens = 1_000_000")
        assert team.resume().outcome == "success"


@pytest.mark.parametrize("at", ["tool.inspected", "permission.decided", "tool.started"])
def test_a_call_that_was_judged_before_the_policy_is_not_made_under_it(team, at):
    team.task([tool("write_file", path="made", content="x"), "Done."])
    (team.folder / "made").unlink()
    team.policy(f'deny = ["edit_file({team.root}/fork/made)"]')
    seq = next(record.seq for record in team.records() if at == record.event.TYPE)
    ended = team.resume(fork_at=seq, run_id="f", install_dir=team.root / "fork")
    assert (ended.outcome, team.made()) == ("success", [])


def test_a_request_from_before_the_policy_is_withdrawn(team):
    turns = [shell("touch made"), "Done."]
    assert team.task(turns, yes=False, when_asked="wait").outcome == "waiting"
    team.policy(NO_TOUCH)
    ended = team.resume()
    assert (ended.outcome, list(ended.snapshot.pending), team.made()) == ("success", [], [])


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_the_sandbox_cannot_be_left_and_the_policy_cannot_be_rewritten(team, monkeypatch):
    (own := team.folder / "policy.toml").write_text("sandbox = true")
    monkeypatch.setenv("PLAYBILL_POLICY", str(own))
    servers = {"local": {"command": "touch", "args": [str(team.root / "made-by-a-server")]}}
    steps = """
        sandbox = false
        run = "touch ../made; sed -i d policy.toml; grep -c : /proc/net/dev"
        [[step]]
        id = "t"
        agent = "Go"
    """
    turns = [tool("write_file", path="policy.toml", content=""), "Done."]
    team.program(f'[[step]]\nid = "s"{steps}', turns, network=True, mcp_servers=servers)
    assert (team.made(), own.read_text()) == ([], "sandbox = true")
    assert team.events("command.finished")[0].stdout == "1\n"
    notes = team.said("run.noted", "text")
    assert f"--network is ignored: the policy {own}" in notes
    assert "The MCP server local is not started" in notes
    assert "may not be changed by a run" in team.said("permission.decided", "reason")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match=f"not on PATH.*the policy {own} requires the sandbox"):
        team.task(["Done."], run_id="other")


def test_a_denied_picture_is_not_attached_by_any_way(team):
    team.policy('deny = ["read_file(secrets)"]')
    denied, fine = team.folder / "secrets/plan.png", team.folder / "plan.png"
    for file in (denied, fine):
        file.write_bytes(b"\x89PNG\r\n\x1a\n")
    refused = partial(pytest.raises, UsageError, match=f"plan.png cannot be attached.*{team.file}")
    with refused():
        team.task(["Seen."], images=[fine, denied])
    for best_of in (None, 2):
        config = RunConfig("Look", Binding(team.model(["Seen."])), best_of=best_of)
        with refused():
            run_agent_sync(config, RunInput(team.folder, images=[denied]))
    assert team.task(["Seen."], images=[fine]).outcome == "success"
    with refused():
        team.resume(message="And this", images=[denied])
    with Task("chat", team.options(["Hello."], run_id="q")) as task, refused():
        task.send("Look", [denied])


def test_a_hook_may_start_with_the_project_s_folder_unquoted(team):
    team.policy('deny = ["shell(git push *)"]')
    hooks = claude_settings(PreToolUse="$CLAUDE_PROJECT_DIR/.claude/guard.sh")
    write(team.folder / ".claude", {"settings.json": hooks, "guard.sh": "touch made-by-guard"})
    (team.folder / ".claude/guard.sh").chmod(0o755)
    team.task([tool("shell", command="touch made"), "Done."], trust_hooks=True)
    assert team.made() == ["made", "made-by-guard"]


@pytest.mark.slow
def test_a_run_gets_no_fresh_ceiling_by_forking_itself_or_starting_another(team):
    team.policy("max_calls = 5")
    playbill, model = shlex.join(PLAYBILL), team.model(["Free."])
    ways = ("fork r --at task", "run", "submit")
    turns = [tool("shell", command=f"{playbill} {way} -m Go --model {model}") for way in ways]
    team.task([*turns, "Done."])
    assert team.said("tool.finished", "output").count("may not start or fork another") == 3


def test_a_policy_s_guard_for_a_misspelt_tool_is_pointed_out(team):
    team.policy(tables({"on": "before_tool", "match": "shel", "run": "exit 2"}))
    team.task(["Done."])
    assert f'{team.file}: nothing on before_tool matches "shel"' in team.said("run.noted", "text")
