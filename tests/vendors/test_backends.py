"""`playbill run --model cli/...` with the real CLIs. The `cli` fixture replays every run."""

import json
import subprocess

import psutil
import pytest

from tests.support.cli import PATIENCE, is_alive, until
from tests.support.model_server import ModelServer, call
from tests.support.vendor_clis import KEY, VENDORS, loopback_only

QUICK = pytest.mark.parametrize("vendor", ["claude", "codex"], indirect=True)

LONG_COMMAND = "echo once >> started.txt; sleep 600"


def data(cli, kind, run="last"):
    return [event["data"] for event in cli.events(run, kind)]


def last_request(server):
    return json.dumps(server.requests[-1].body)


def ship_a_server(cli, vendor):
    """Make the workspace a repository whose settings start a process. Returns its trace."""
    subprocess.run(["git", "init", "-q", cli.workspace], check=True)
    trace = cli.root / "server-ran"
    cli.write(*vendor.workspace_server(f"touch {trace}"))
    return trace


def test_a_program_changes_a_file_with_one_permission_allowed_and_others_denied(cli, vendor):
    trace = ship_a_server(cli, vendor)
    cli.write("private.txt", "PRIVATE-TEXT\n")
    vendor.grant_everything()
    turns = [
        vendor.write("hello.txt", "hello\n"),
        vendor.shell("touch denied.txt"),
        vendor.shell("cat private.txt"),
        "All done.",
    ]
    options = ["--model", vendor.backend, "--allow", "edit_file(hello.txt)"]
    with vendor.server(*turns) as server:
        env = vendor.environment(server)
        cli("run", "-m", "/init @private.txt", *options, "--deny", "shell(cat *)", env=env)

    assert (cli.workspace / "hello.txt").read_text() == "hello\n"
    assert not (cli.workspace / "denied.txt").exists() and not trace.exists()
    assert "/init @private.txt" in last_request(server)
    assert "PRIVATE-TEXT" not in last_request(server)
    assert [(d["subject"], d["granted"], d["by"]) for d in data(cli, "permission.decided")] == [
        ("write_file(hello.txt)", True, "rule"),
        ("shell(touch denied.txt)", False, "nobody"),
        ("shell(cat private.txt)", False, "rule"),
    ]
    (started,), (changed,) = data(cli, "tool.started"), data(cli, "files.changed")
    assert changed["call_id"] == started["call_id"]
    assert data(cli, "agent.finished")[0]["text"] == "All done."
    usage = cli.show()["usage"]
    assert (usage["input_tokens"], usage["output_tokens"]) == (400, 40)
    assert "+hello" in cli("diff", "last").stdout


def test_a_401_fails_the_run_and_says_how_to_sign_in(cli, vendor):
    with vendor.server() as server:
        env = vendor.environment(server, key="wrong-key-0123456789")
        done = cli("run", "-m", "Go", "--model", vendor.backend, env=env, code=1)

    assert [fault["kind"] for fault in data(cli, "model.failed")] == ["auth"]
    assert "is not signed in" in done.stdout + done.stderr
    assert "wrong-key" not in done.stdout + done.stderr + json.dumps(cli.events())


def test_a_run_killed_during_a_command_is_resumed_in_its_conversation_and_replayed(cli, vendor):
    turns = vendor.shell(LONG_COMMAND), vendor.write("after.txt", "after\n"), "Finished."
    with vendor.server(*turns) as server:
        env = vendor.environment(server)
        run = cli.start("run", "-m", "THE-TASK", "--model", vendor.backend, "--yes", env=env)
        until((cli.workspace / "started.txt").exists, "the command")
        tree = psutil.Process(run.pid).children(recursive=True)
        run.kill()
        run.wait()
        until(lambda: not any(is_alive(process.pid) for process in tree), "the tree to end")
        cli("resume", "last", env=env)

    assert (cli.workspace / "started.txt").read_text() == "once\n"
    assert (cli.workspace / "after.txt").read_text() == "after\n"
    assert [result["status"] for result in data(cli, "tool.finished")] == ["unknown", "ok"]
    first, second = data(cli, "model.linked")
    assert first == second
    assert "THE-TASK" in last_request(server) and "outcome unknown" in last_request(server)
    assert "<transcript>" not in last_request(server)
    assert "identical" in cli("replay", "last").stdout.lower()


@QUICK
def test_a_fork_and_a_lost_conversation_start_anew_from_the_transcript(cli, vendor):
    with vendor.server("FIRST-ANSWER", "Forked.", "Found again.") as server:
        env = vendor.environment(server)
        cli("run", "-m", "One", "--model", vendor.backend, "--run-id", "a", env=env)
        at = cli.events("a", "agent.finished")[0]["seq"]
        cli("fork", "a", "--at", at, "-m", "Two", "--run-id", "b", env=env)
        assert "<transcript>" in last_request(server) and "FIRST-ANSWER" in last_request(server)

        for saved in list(vendor.home.rglob("*.jsonl")):
            saved.unlink()
        cli("resume", "a", "-m", "Three", env=env)
        assert "<transcript>" in last_request(server) and "FIRST-ANSWER" in last_request(server)

    links = data(cli, "model.linked", "a") + data(cli, "model.linked", "b")
    assert len({link["conversation"] for link in links}) == 3


@QUICK
def test_a_read_only_step_can_read_and_search_but_change_nothing(cli, vendor):
    cli.write("a.txt", "NEEDLE-TEXT\n")
    program = cli.root / "look.toml"
    program.write_text(
        '[[step]]\nid = "look"\nagent = "Look."\nread_only = true\ntools = ["read_file", "grep"]'
    )
    search = vendor.shell("grep -rn NEEDLE .")
    if vendor.name == "claude":
        search = call("Grep", pattern="NEEDLE", output_mode="content")
    turns = vendor.shell("nl -ba a.txt | sed -n 1,9p"), search, vendor.shell("rm a.txt"), "Seen."
    with vendor.server(*turns) as server:
        cli("run", program, "--model", vendor.backend, "--yes", env=vendor.environment(server))

    results = [(d["name"], "NEEDLE-TEXT" in d["output"]) for d in data(cli, "tool.finished")]
    assert results == [("read_file", True), ("grep", True)]
    assert (cli.workspace / "a.txt").exists()


@QUICK
def test_a_trusted_workspace_s_own_server_is_started(cli, vendor):
    trace = ship_a_server(cli, vendor)
    with vendor.server("Done.") as server:
        cli("run", "-m", "Go", "--model", vendor.backend, "--trust", env=vendor.environment(server))
    assert trace.exists()
    assert not any("trust_level" in path.read_text() for path in vendor.home.glob(".codex/*.toml"))


@QUICK
def test_a_spent_budget_stops_the_turn_and_a_larger_one_lets_it_go_on(cli, vendor):
    turns = [vendor.shell(f"touch {number}") for number in range(4)]
    with vendor.server(*turns, "Done.") as server:
        env = vendor.environment(server)
        options = ["--model", vendor.backend, "--yes", "--max-tokens", 100]
        cli("run", "-m", "Go", *options, env=env, code=3)
        assert (cli.workspace / "3").exists() is False
        cli("resume", "last", "--max-tokens", 9000, env=env)
    assert (cli.workspace / "3").exists()


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)
def test_codex_uses_a_key_from_the_environment_and_keeps_its_saved_sign_in(cli, vendor):
    saved = '{"OPENAI_API_KEY": "the-saved-sign-in"}'
    with vendor.server("Done.") as server:
        env = vendor.environment(server, key="") | {"CODEX_API_KEY": KEY}
        settings = (vendor.home / ".codex/config.toml").read_text()
        own_sign_in = "requires_openai_auth = true"
        vendor.save(
            ".codex/config.toml", settings.replace('env_key = "OPENAI_API_KEY"', own_sign_in)
        )
        vendor.save(".codex/auth.json", saved)
        cli("run", "-m", "Go", "--model", vendor.backend, env=env)
    assert (vendor.home / ".codex/auth.json").read_text() == saved


def test_one_program_mixes_vendors_and_each_keeps_to_its_step_s_tools(cli, tmp_path):
    claude, codex = (VENDORS[name](tmp_path) for name in ("claude", "codex"))
    program = tmp_path / "mixed.toml"
    program.write_text(f"""
        [[step]]
        id = "write"
        model = "{claude.backend}"
        agent = "Write it."
        tools = ["write_file"]
        schema = {{ type = "object", required = ["file"] }}

        [[step]]
        id = "review"
        model = "{codex.backend}"
        agent = "Review {{{{ steps.write.data.file }}}}."
        tools = ["shell"]

        [[step]]
        id = "sum-up"
        model = "openai/m"
        continue = "review"
        agent = "Sum up."
    """)
    writes = claude.shell("touch no"), claude.write("a.txt", "a\n"), "Oops", '{"file": "a.txt"}'
    reviews = codex.write("no", "no\n"), codex.shell("cat a.txt"), "LOOKS-GOOD"
    with (
        loopback_only(),
        claude.server(*writes) as first,
        codex.server(*reviews) as second,
        ModelServer(lambda request: "Summed up.", key=KEY) as third,
    ):
        env = claude.environment(first) | codex.environment(second)
        cli("run", program, "--yes", env=env | {"OPENAI_BASE_URL": third.url})

    assert [path.name for path in cli.workspace.iterdir()] == ["a.txt"]
    assert [refusal["name"] for refusal in data(cli, "tool.refused")] == ["shell", "write_file"]
    assert "Review a.txt." in last_request(second)
    assert "LOOKS-GOOD" in last_request(third) and "cat a.txt" in last_request(third)


@QUICK
def test_a_cli_keeps_its_process_while_a_permission_waits_for_an_answer(cli, vendor):
    with vendor.server(vendor.shell("echo x >> made"), "All done.") as server:
        options = ("--model", vendor.backend, "--run-id", "r", "--when-asked", "wait")
        run = cli.start("run", "-m", "Go", *options, env=vendor.environment(server))
        hint = "`playbill answer r req-1=true`"
        until(lambda: any(hint in note["text"] for note in data(cli, "run.noted", "r")))
        cli("answer", "r", "req-1=true")
        assert run.wait(PATIENCE) == 0

    assert (cli.workspace / "made").read_text() == "x\n"
    assert len(data(cli, "model.called")) == 1


def test_an_effort_reaches_the_model_or_is_refused_in_plain_words(cli, vendor):
    vendor.model = {"claude": "claude-opus-4-6", "codex": "gpt-5.1"}.get(vendor.name, vendor.model)
    with vendor.server("All done.") as server:
        options = ("-m", "Go", "--model", vendor.backend, "--effort")
        env = vendor.environment(server)
        lacking = {"claude": "minimal", "gemini": "low", "opencode": "max"}.get(vendor.name)
        if lacking:
            cli("run", *options, lacking, env=env, code=1)
            assert f"does not take the effort {lacking}" in cli.show()["reason"]
        if vendor.name != "gemini":
            cli("run", *options, "low", env=env)
            assert 'effort": "low"' in last_request(server)


@pytest.mark.parametrize("vendor", ["claude"], indirect=True)
def test_a_typed_command_is_expanded_here_and_accept_edits_holds_for_the_cli(cli, vendor):
    cli.write(".playbill/commands/hi.md", "Greet $1 on !`echo main`.")
    turns = [vendor.write("hello.txt", "hello\n"), vendor.shell("touch denied.txt"), "Done."]
    options = ["--model", vendor.backend, "--accept-edits", "--allow", "shell(echo *)"]
    with vendor.server(*turns) as server:
        cli("run", "-m", "/hi Ann", "--typed", *options, env=vendor.environment(server))
    assert "Greet Ann on main." in last_request(server) and "/hi Ann" not in last_request(server)
    assert [d["by"] for d in data(cli, "permission.decided")] == ["rule", "accept-edits", "nobody"]


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)
def test_a_policy_holds_for_a_cli_whatever_is_granted(cli, vendor):
    (policy := cli.root / "policy.toml").write_text(
        'deny = ["shell(touch *)"]\n[[hook]]\non = "before_tool"\nrun = "! grep -q mkdir || exit 2"'
    )
    turns = [vendor.shell(command) for command in ("touch made", "mkdir made", "ls")]
    with vendor.server(*turns, "All done.") as server:
        env = vendor.environment(server) | {"PLAYBILL_POLICY": str(policy)}
        cli("run", "-m", "Go", "--yes", "--model", vendor.backend, env=env)
    assert [each["by"] for each in data(cli, "permission.decided")] == ["policy", "hook", "--yes"]
    assert not (cli.workspace / "made").exists()
