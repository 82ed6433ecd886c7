"""Supervised turns with CLIs that misbehave. The real ones are in tests/vendors."""

import json

import pytest

from playbill_actors.vendor_clis.calls import Action
from playbill_actors.vendor_clis.command import RequestError, SupervisedTurn
from playbill_actors.vendor_clis.registry import adapter_named, adapters
from playbill_actors.vendor_clis.supervise import supervise
from tests.support.cli import is_alive
from tests.support.stand_in_cli import stand_in


class Refuser:
    def __init__(self):
        self.asked = []

    async def observe(self, output):
        pass

    async def objection(self, call):
        self.asked += call.actions
        return "No."


async def run(tmp_path, name, body, stall=120, supervisor=None):
    env, turn = stand_in(tmp_path, name, body), SupervisedTurn(prompt="Go", cwd=str(tmp_path))
    return await supervise(adapter_named(name), turn, env, supervisor or Refuser(), stall)


@pytest.mark.parametrize("adapter", adapters(), ids=lambda adapter: adapter.id)
def test_no_route_has_a_bypass_flag_or_the_prompt_in_its_arguments(adapter, tmp_path):
    turn = SupervisedTurn(prompt="PRIVATE", instructions="PRIVATE", cwd=str(tmp_path), trusted=True)
    command, _ = adapter.supervise(turn, {"HOME": str(tmp_path)})
    line = " ".join(command.args)
    assert not any(word in line for word in ("danger", "bypass", "yolo", "--auto", "PRIVATE"))


async def test_a_cli_that_only_babbles_counts_as_hung_and_is_ended(tmp_path):
    body = """
    while True:
        print("thinking...", flush=True)
        time.sleep(0.1)
    """
    ending = await run(tmp_path, "claude", body, stall=0.5)
    assert (ending.failure.cause, ending.result) == ("hang", None)


async def test_a_cli_that_retries_for_ever_counts_as_hung(tmp_path):
    body = """
    while True:
        say(method="error", params={"willRetry": True, "error": {"message": "offline"}})
        time.sleep(0.1)
    """
    assert (await run(tmp_path, "codex", body, stall=0.5)).failure.cause == "hang"


async def test_garbage_unknown_lines_and_a_huge_one_do_not_hide_the_result(tmp_path):
    body = """
    open("pid", "w").write(str(os.getpid()))
    sys.stdout.buffer.write(b"\\xff\\x00{\\n[]\\n")
    say(type="novel")
    succeed("x" * 2_000_000)
    time.sleep(600)
    """
    ending = await run(tmp_path, "claude", body)
    assert (ending.failure, len(ending.result.text)) == (None, 2_000_000)
    assert not is_alive(int((tmp_path / "pid").read_text()))


async def test_a_cli_without_a_permission_route_is_named_as_too_old(tmp_path):
    body = "print('Usage: gemini --model --yolo'); sys.exit('--help' not in sys.argv)"
    failure = (await run(tmp_path, "gemini", body)).failure
    assert failure.cause == "too-old" and "@google/gemini-cli@latest" in failure.message


async def test_a_cli_that_leaves_without_a_result_has_failed_though_it_exits_with_0(tmp_path):
    failure = (await run(tmp_path, "codex", "print('<html>Sorry</html>')")).failure
    assert failure.cause == "no-result" and "Sorry" in failure.message


async def test_a_request_that_overtakes_its_call_is_judged_by_the_call_s_real_input(tmp_path):
    body = """
    def update(**fields):
        say(method="session/update", params={"update": {"toolCallId": "c", **fields}})
    for line in sys.stdin:
        message = json.loads(line)
        if message.get("method") == "session/prompt":
            update(sessionUpdate="tool_call", title="apply_patch", status="pending")
            options = [{"kind": "reject_once", "optionId": "no"}]
            params = {"toolCall": {"toolCallId": "c", "status": "pending"}, "options": options}
            say(id=0, method="session/request_permission", params=params)
            patch = "*** Update File: a\\n*** Move to: b\\n+*** Add File: c"
            update(sessionUpdate="tool_call_update", status="in_progress", rawInput={"patchText": patch})
        elif "method" in message:
            say(id=message["id"], result={"sessionId": "s"})
        else:
            json.dump(message["result"], open("answer", "w"))
            say(id="session/prompt", result={"stopReason": "refusal"})
    """  # noqa: E501
    refuser = Refuser()
    ending = await run(tmp_path, "opencode", body, supervisor=refuser)
    assert [(a.kind, a.target) for a in refuser.asked] == [("edit", "a"), ("write", "b")]
    assert json.loads((tmp_path / "answer").read_text())["outcome"]["optionId"] == "no"
    assert "refusal" in ending.failure.message


@pytest.mark.parametrize(
    ("sent", "judged"),
    [("/bin/bash -lc 'git log; ls'", "git log; ls"), ("./bash -lc ls", "./bash -lc ls")],
)
async def test_only_the_system_s_own_shell_is_taken_off_a_codex_command(tmp_path, sent, judged):
    method, refuser = "item/commandExecution/requestApproval", Refuser()
    body = f"say(id=1, method={method!r}, params={{'command': {sent!r}}})"
    await run(tmp_path, "codex", body, supervisor=refuser)
    assert refuser.asked == [Action("run", judged)]


def test_codex_refuses_a_limit_on_commands_that_its_own_grants_would_defeat(tmp_path):
    rules = tmp_path / ".codex/rules/default.rules"
    rules.parent.mkdir(parents=True)
    codex, env = adapter_named("codex"), {"HOME": str(tmp_path)}
    turn = SupervisedTurn(prompt="Go", cwd=str(tmp_path), guarded=frozenset({"run"}))

    rules.write_text('prefix_rule(pattern=["rm"], decision="forbidden")')
    codex.supervise(turn, env)
    rules.write_text('prefix_rule(pattern=["git"])')
    with pytest.raises(RequestError, match="cannot enforce"):
        codex.supervise(turn, env)


@pytest.mark.parametrize(
    ("path", "text"), [(".opencode/plugins/a.js", ""), ("opencode.jsonc", '{"plugin": ["a"]}')]
)
def test_opencode_refuses_an_untrusted_workspace_that_ships_plugins(tmp_path, path, text):
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(text)
    opencode, env = adapter_named("opencode"), {"HOME": str(tmp_path / "home")}

    opencode.supervise(SupervisedTurn(prompt="Go", cwd=str(tmp_path), trusted=True), env)
    with pytest.raises(RequestError, match="plugins"):
        opencode.supervise(SupervisedTurn(prompt="Go", cwd=str(tmp_path)), env)
