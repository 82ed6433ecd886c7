"""The CLI back end with a stand-in for Claude Code, so that it is tested without Node too."""

import json
import signal

import pytest
from attrs import evolve

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.models import cli_turn
from tests.support.cli import is_alive
from tests.support.stand_in_cli import stand_in

CLAUDE = """
open("../pid", "w").write(str(os.getpid()))
def hear():
    return json.loads(sys.stdin.readline())
def use(name, ask=True, **given):
    say(type="assistant", message={"content": [{"type": "tool_use", "id": "t", "name": name, "input": given}]})
    if ask:
        request = {"subtype": "can_use_tool", "tool_name": name, "input": given, "tool_use_id": "t"}
        say(type="control_request", request_id="r", request=request)
        return hear()["response"]["response"]["behavior"]
def done():
    say(type="user", message={"content": [{"type": "tool_result", "tool_use_id": "t"}]})
hear()
say(type="control_response", response={})
hear()
say(type="system", subtype="init", session_id="s1")
"""  # noqa: E501

RUN = ("run", "-m", "Go", "--model", "cli/claude")


def claude(cli, body):
    env = stand_in(cli.root, "claude", CLAUDE + body)
    return {"PATH": f"{env['PATH']}:/usr/bin:/bin"}


def answer(cli):
    return cli.events(type="agent.finished")[0]["data"]["text"]


@pytest.mark.parametrize(
    ("call", "options", "verdict"),
    [
        (
            "'Edit', file_path='a/x', old_string='absent'",
            ["--yes", "--deny", "edit_file(a/**)"],
            "deny",
        ),
        ("'Edit', file_path='a/x', old_string='absent'", ["--allow", "edit_file(a/**)"], "allow"),
        ("'Bash', command='git log; rm x'", ["--allow", "shell(git log *)"], "deny"),
        ("'Read', file_path='../pid'", [], "deny"),
        ("'Grep', pattern='x'", [], "allow"),
        ("'Grep', pattern='x'", ["--deny", "read_file(private/**)"], "deny"),
        ("'Glob', pattern='*', path='..'", [], "deny"),
        ("'WebFetch', url='x'", [], "deny"),
        ("'WebFetch', url='x'", ["--allow", "cli__WebFetch"], "allow"),
        ("'mcp__db__drop'", ["--yes", "--deny", "mcp__db"], "deny"),
    ],
)
def test_a_vendor_s_call_is_judged_as_the_same_call_of_ours_would_be(cli, call, options, verdict):
    cli(*RUN, *options, env=claude(cli, f"verdict = use({call}); done(); succeed(verdict)"))
    assert answer(cli) == verdict


def test_in_a_fork_a_vendor_s_call_on_the_parent_s_folder_needs_a_person(cli):
    env = claude(
        cli, f"verdict = use('Bash', command='rm {cli.workspace}/a'); done(); succeed(verdict)"
    )
    cli(*RUN, "--yes", env=env)
    assert answer(cli) == "allow"
    cli("fork", "last", "--at", 1, env=env)
    assert answer(cli) == "deny"


def test_a_person_is_asked_and_their_answer_reaches_the_cli(cli):
    env = claude(cli, "verdict = use('Bash', command='make'); done(); succeed(verdict)")
    run = cli.start("stdio", "task", "-m", "Go", "--model", "cli/claude", env=env)
    request = next(frame for frame in map(json.loads, run.stdout) if frame["kind"] == "request")
    reply = {"kind": "reply", "data": {"id": request["data"]["id"], "answer": True}}
    print(json.dumps(reply), file=run.stdin, flush=True)
    cli.wait_for("agent.finished")
    assert "shell(make)" in json.dumps(request) and answer(cli) == "allow"


def test_a_constrained_tool_that_is_used_unasked_fails_the_run(cli):
    env = claude(cli, "use('Bash', ask=False, command='rm x'); done(); succeed()")
    cli(*RUN, "--deny", "shell(rm *)", env=env, code=1)
    assert "cannot enforce" in cli.show()["failure"]["message"]


def test_an_interrupted_run_ends_the_cli_and_is_recorded_as_aborted(cli):
    run = cli.start(*RUN, "--yes", env=claude(cli, "use('Bash', command='make'); time.sleep(600)"))
    cli.wait_for("tool.started")
    run.send_signal(signal.SIGTERM)
    assert (run.wait(), cli.show()["status"]) == (143, "aborted")
    assert not is_alive(int((cli.root / "pid").read_text()))


def test_a_cli_gets_its_own_vendor_s_key_and_no_other(cli):
    env = claude(cli, "succeed(' '.join(name for name in os.environ if name.endswith('_KEY')))")
    cli(*RUN, env=env | {"ANTHROPIC_API_KEY": "dummy-one", "OPENAI_API_KEY": "dummy-two"})
    assert answer(cli) == "ANTHROPIC_API_KEY"


def test_a_hang_fails_the_run_and_is_not_tried_again(cli):
    cli(*RUN, env=claude(cli, "time.sleep(600)") | {"PLAYBILL_CLI_STALL": "0.5"}, code=1)
    assert "no progress" in cli.show()["failure"]["message"]
    assert len(cli.events(type="model.called")) == 1


def test_a_rate_limit_is_named_and_the_turn_is_tried_again(cli):
    body = (
        "first = not os.path.exists('../tried'); open('../tried', 'w')\n"
        "say(type='result', subtype='success', is_error=first, result='API Error: 429')"
    )
    cli(*RUN, env=claude(cli, body))
    assert [event["data"]["kind"] for event in cli.events(type="model.failed")] == ["rate-limit"]


LIMIT = """
say(type='rate_limit_event', rate_limit_info={'status': 'rejected', 'resetsAt': time.time() + %s})
first = not os.path.exists('../tried'); open('../tried', 'w')
say(type='result', subtype='success', is_error=first, result="You've hit your limit")
"""


def test_a_usage_limit_is_waited_for_until_it_is_lifted(cli):
    cli(*RUN, env=claude(cli, LIMIT % 3))
    [failed] = cli.events(type="model.failed")
    assert failed["data"]["kind"] == "rate-limit" and 0 < failed["data"]["retry_after"] <= 3


def test_a_usage_limit_of_hours_says_until_when(cli):
    said = cli(*RUN, env=claude(cli, LIMIT % 18_000), code=1).stdout
    assert "cannot be called until" in said and "hit your limit" in said


@pytest.mark.parametrize(
    "failing",
    [
        LIMIT % 18_000,
        "say(type='result', is_error=True, result='Credit balance is too low')",
        "say(type='result', is_error=True, result='You have hit your usage limit.')",
    ],
    ids=["a limit", "no credit", "a limit with no end"],
)
def test_a_fallback_goes_on_from_a_cli_that_stopped_half_way(cli, failing):
    half = "say(type='assistant', message={'content': [{'type': 'text', 'text': 'Half.'}]})\n"
    cli(*RUN, "--fallback", cli.script(["The rest."]), env=claude(cli, half + failing))
    assert answer(cli) == "The rest." and not cli.events(type="model.waiting")


def test_a_cli_that_keeps_retrying_is_left_for_a_fallback(cli, monkeypatch):
    monkeypatch.setattr(cli_turn, "FALL_BACK_AFTER", 0.2)
    body = "while True: say(type='system', subtype='api_retry', error_status=529); time.sleep(0.1)"
    fallback, environ = cli.script(["Done."]), claude(cli, body)
    options = ProgramInput(cli.workspace, {}, Binding("cli/claude"), message="Go", home=cli.home)
    done = run_program_sync(
        "task", evolve(options, fallback=[fallback], patience=0, environ=environ)
    )
    assert done.outcome == "success"
    assert "kept retrying" in cli.events(type="model.failed")[0]["data"]["message"]


def test_a_missing_cli_is_named_with_the_way_to_install_it(cli):
    done = cli(*RUN, env={"PATH": str(cli.root)}, code=None)
    assert done.returncode in (1, 2)
    assert "npm install -g @anthropic-ai/claude-code" in done.stdout + done.stderr


def test_a_sandboxed_step_is_refused_before_the_cli_starts(cli):
    done = cli(*RUN, "--sandbox", env=claude(cli, "succeed()"), code=None)
    assert done.returncode != 0 and "sandbox" in done.stdout + done.stderr
    assert not (cli.root / "pid").exists()
