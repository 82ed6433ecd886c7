"""The same hook scripts under the real Claude CLI, under Playbill, and under both at once."""

import json
import shutil
import subprocess

import pytest

from tests.support.cli import PATIENCE, tool
from tests.support.hooks import claude_settings, decides, inputs_in
from tests.support.model_server import call

SHARED = ("hook_event_name", "cwd", "prompt", "tool_name", "tool_input", "stop_hook_active")
EVENTS = "SessionStart UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure Stop SessionEnd"
COMMANDS = "touch forbidden", "touch draft", "echo $STAGE > stage; exit 3"
GUARD = f"""given=$(cat)
case $given in *forbidden*) echo NOT-THAT >&2; exit 2;; esac
case $given in *draft*) {decides("allow", updatedInput={"command": "touch final"})};; esac
"""


@pytest.mark.parametrize("vendor", ["claude"], indirect=True)
def test_scripts_see_and_do_the_same_as_under_claude_code_and_never_run_twice(cli, vendor):
    seen, path = cli.root / "seen", str(cli.workspace / "a.txt")
    hooks = {event: [f"(cat; echo) | grep . >> {seen}"] for event in EVENTS.split()}
    hooks["PreToolUse"].append(("Bash", 'sh "$CLAUDE_PROJECT_DIR"/.claude/guard.sh'))
    hooks["SessionStart"].append('echo export STAGE=dev >> "$CLAUDE_ENV_FILE"')
    hooks["PostToolUse"].append(("Edit", "echo tidy >> a.txt"))
    hooks["Stop"].append("grep -q 'stop_hook_active\":true' || { echo ONCE-MORE >&2; exit 2; }")
    theirs = [vendor.write("a.txt", "one\n"), call("Read", file_path=path)]
    theirs += [call("Edit", file_path=path, old_string="one", new_string="two")]
    theirs += [*map(vendor.shell, COMMANDS), "Done.", "Done now."]
    ours = [tool("write_file", path="a.txt", content="one\n"), tool("read_file", path="a.txt")]
    ours += [tool("edit_file", path="a.txt", old="one", new="two")]
    ours += [*(tool("shell", command=command) for command in COMMANDS), "Done.", "Done now."]

    def outcome(run):
        shutil.rmtree(cli.workspace)
        seen.unlink(missing_ok=True)
        cli.write(".claude/settings.json", claude_settings(**hooks))
        cli.write(".claude/guard.sh", GUARD)
        with vendor.server(*theirs) as server:
            run(vendor.environment(server))
        told = json.dumps(server.requests[-1].body if server.requests else cli.events())
        assert "NOT-THAT" in told and "ONCE-MORE" in told
        files = {file.name: file.read_text() for file in cli.workspace.glob("[!.]*")}
        given = [{key: each.get(key) for key in SHARED} for each in inputs_in(seen)]
        return files, given

    def claude(env):
        command = ["claude", "-p", "Go", "--allowed-tools", "Bash,Write,Edit"]
        quiet = {"stdin": subprocess.DEVNULL, "capture_output": True, "timeout": PATIENCE}
        subprocess.run(command, env=env, cwd=cli.workspace, check=True, **quiet)

    def playbill(model):
        options = "--yes", "--trust", "--trust-hooks", "--model", model
        return lambda env: cli("run", "-m", "Go", *options, env=env)

    files, given = outcome(claude)
    assert files == {"a.txt": "two\ntidy\n", "final": "", "stage": "dev\n"}
    # Here the other guards also see a call once it is rewritten.
    rewritten = [each["tool_input"] for each in given].index({"command": "touch final"})
    given.insert(rewritten, given[rewritten] | {"hook_event_name": "PreToolUse"})
    assert outcome(playbill(cli.script(ours))) == (files, given)
    assert outcome(playbill(vendor.backend)) == (files, given)
    assert "No other runs, even if it is a guard" in json.dumps(cli.events(type="run.noted"))


@pytest.mark.parametrize("vendor", ["codex"], indirect=True)
def test_another_cli_is_guarded_and_cannot_run_a_call_that_was_rewritten(cli, vendor):
    cli.write(".claude/settings.json", claude_settings(PreToolUse=("Bash", GUARD)))
    with vendor.server(*map(vendor.shell, COMMANDS[:2]), "Done.") as server:
        options = "--yes", "--trust-hooks", "--model", vendor.backend
        done = cli("run", "-m", "Go", *options, env=vendor.environment(server))
    assert not list(cli.workspace.glob("[!.]*")) and "sees only the calls" in done.stdout
    assert [event["data"]["by"] for event in cli.events(type="permission.decided")] == ["hook"] * 2
