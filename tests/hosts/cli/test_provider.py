"""`playbill-provider invoke`, as installed, with CLIs that misbehave."""

import json
import signal
import subprocess

import pytest

from tests.support.cli import is_alive, until
from tests.support.stand_in_cli import PROVIDER, ask_provider, stand_in

pytestmark = pytest.mark.slow

# One child ignores SIGTERM, one leaves the session and is orphaned, and one drops its environment.
SPREAD = """
sleep = [sys.executable, "-c", "import time; time.sleep(600)"]
signal.signal(signal.SIGTERM, signal.SIG_IGN)
pids = [os.getpid(), subprocess.Popen(sleep).pid, subprocess.Popen(sleep, env={}).pid]
signal.signal(signal.SIGTERM, signal.SIG_DFL)
escape = f"import subprocess as s; print(s.Popen({sleep}, start_new_session=True, stdout=2).pid)"
pids.append(int(subprocess.check_output([sys.executable, "-c", escape])))
json.dump(pids, open("pids.new", "w"))
os.rename("pids.new", "pids")
"""


def invoke(tmp_path, body, provider="claude", **fields):
    request = {"command": "invoke", "provider": provider, "context": "Go", "cwd": str(tmp_path)}
    code, reply = ask_provider(stand_in(tmp_path, provider, body), request | fields)
    assert code == 0, reply
    return reply["result"]


def survivors(tmp_path):
    return list(filter(is_alive, json.loads((tmp_path / "pids").read_text())))


def test_a_long_prompt_goes_to_stdin_untouched_and_a_long_line_comes_back(tmp_path):
    prompt = "$(touch x) é\n" * 160_000
    result = invoke(tmp_path, "succeed(sys.stdin.read())", context=prompt)
    assert result["events"][-1]["result"] == prompt
    assert (result["exitCode"], result["classification"]) == (0, None)


def test_a_timeout_ends_the_whole_tree(tmp_path):
    result = invoke(tmp_path, SPREAD + "time.sleep(600)", timeoutMs=4000)
    assert (result["timedOut"], result["exitCode"], result["signal"]) == (True, None, "SIGTERM")
    assert result["classification"]["retryable"] is True
    assert survivors(tmp_path) == []


def test_children_that_hold_the_pipes_do_not_hold_up_the_reply(tmp_path):
    result = invoke(tmp_path, SPREAD + "succeed()")
    assert (result["exitCode"], result["classification"]) == (0, None)
    assert survivors(tmp_path) == []


def test_a_cli_that_lingers_after_its_result_is_ended_and_has_succeeded(tmp_path):
    result = invoke(tmp_path, "succeed(); time.sleep(600)")
    assert (result["signal"], result["timedOut"], result["category"]) == ("SIGTERM", False, None)


@pytest.mark.parametrize("signum", [signal.SIGTERM, signal.SIGKILL])
def test_the_tree_does_not_outlive_the_executable(tmp_path, signum):
    env = stand_in(tmp_path, "claude", SPREAD + "time.sleep(600)")
    request = {"schemaVersion": 1, "command": "invoke", "provider": "claude", "context": "Go"}
    with subprocess.Popen([PROVIDER], stdin=subprocess.PIPE, env=env, cwd=tmp_path) as provider:
        provider.stdin.write(json.dumps(request).encode())
        provider.stdin.close()
        until((tmp_path / "pids").exists)
        provider.send_signal(signum)
    assert provider.returncode == (143 if signum == signal.SIGTERM else -9)
    until(lambda: not survivors(tmp_path))


def test_endless_output_is_capped_and_the_result_after_it_still_counts(tmp_path):
    body = """
    for _ in range(80):
        sys.stdout.write("x" * 2**20)
        sys.stderr.write("noise\\n" * 20_000)
    print()
    for _ in range(200):
        say(type="assistant", message={"content": [{"type": "text", "text": "y " * 50_000}]})
    succeed()
    """
    result = invoke(tmp_path, body)
    assert len(result["evidence"]["stdout"]) <= 8 * 2**20
    assert len(result["evidence"]["stderr"]) <= 2**18
    assert [d["kind"] for d in result["diagnostics"]] == ["truncated"]
    assert result["events"][-1]["success"] is True


@pytest.mark.parametrize(
    ("body", "category", "named"),
    [
        ("print('<html>')", "retryable", "ended without a result"),
        ("succeed(); sys.exit(3)", "retryable", "exited with code 3"),
        ("os.kill(os.getpid(), 9)", "retryable", "killed by signal 9"),
        ("sys.exit('Not logged in')", "auth", "claude auth login"),
        ("sys.exit(\"error: unknown option '--print'\")", "permanent", "too old"),
        (
            "say(type='result', subtype='success', is_error=True, result='API Error: 429')",
            "rate-limit",
            "rate or usage limit",
        ),
    ],
)
def test_a_failure_is_classified_named_and_never_a_success(tmp_path, body, category, named):
    result = invoke(tmp_path, body)
    assert (result["category"], named in result["failure"]) == (category, True)
    assert not any(event.get("success") for event in result["events"])


def test_an_older_cli_is_probed_and_run_without_what_it_lacks(tmp_path):
    body = """
    if "--help" in sys.argv:
        print("--output-format stream-json --verbose")
    elif "--json-schema" in sys.argv:
        sys.exit("error: unknown option '--json-schema'")
    else:
        succeed(json.dumps({"asked": "JSON Schema" in sys.stdin.read()}))
    """
    result = invoke(tmp_path, body, options={"jsonSchema": {"type": "object"}})
    assert (result["schemaMode"], result["events"][-1]["result"]) == ("prompt", '{"asked": true}')


@pytest.mark.parametrize(("answer", "category"), [('{"n": 1}', None), ('{"n": "1"}', "schema")])
def test_the_answer_is_checked_and_the_schema_s_file_removed(tmp_path, answer, category):
    body = f"""
    say(type="item.completed", item={{"type": "agent_message", "text": {answer!r}}})
    say(type="turn.completed")
    """
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}
    result = invoke(tmp_path, body, "codex", options={"jsonSchema": schema})
    assert result["category"] == category
    assert [entry["removed"] for entry in result["cleanup"]] == [True]
    assert not list(tmp_path.glob("playbill-schema-*"))


def test_a_key_reaches_the_cli_and_not_the_reply(tmp_path):
    body = "key = os.environ['ANTHROPIC_API_KEY']; print(key, file=sys.stderr); succeed(key)"
    result = invoke(tmp_path, body, options={"authEnv": {"ANTHROPIC_API_KEY": "dummy-value"}})
    assert result["events"][-1]["result"] == "[REDACTED:ANTHROPIC_API_KEY]"
    assert "dummy-value" not in json.dumps(result)
