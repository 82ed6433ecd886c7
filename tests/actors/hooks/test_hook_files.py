"""Hooks as they are written in files."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest

from playbill_actors.config.hook_tables import read_hook_tables
from playbill_actors.hooks.claude_files import read_claude_hooks
from playbill_actors.hooks.finding import unsupported_lines
from playbill_actors.hooks.scripts import ELSEWHERE, as_accepted, with_scripts
from playbill_events.errors import UsageError
from playbill_events.settings import Hook
from tests.support.folders import write


def tables(text: str) -> tuple[Hook, ...]:
    return read_hook_tables(tomllib.loads(text)["hook"], Path("s.toml"), "policy")


def test_a_table_becomes_a_hook_that_knows_its_file():
    text = (
        '[[hook]]\non="PreToolUse"\nmatch="*"\nrun="a"\n[[hook]]\non="run_end"\nrun="b"\ntimeout=2'
    )
    assert tables(text) == (
        Hook("before_tool", "a", "", 60.0, "s.toml", "policy"),
        Hook("run_end", "b", "", 2.0, "s.toml", "policy"),
    )


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('on="before_tol"\nrun="a"', 'hook 1: "on" cannot be "before_tol". Did you mean'),
        ('on="message"', 'hook 1 needs "run"'),
        ('on="message"\nrun=" "', 'hook 1: "run" must be a command'),
        ('on="message"\nrun="a"\nmach="x"', 'hook 1: unknown key "mach". Did you mean "match"'),
        ('on="message"\nrun="a"\nmatch="x"', 'hook 1: "match" has nothing to match'),
        ('on="after_tool"\nrun="a"\nmatch="("', 'hook 1: "match" must be a regular expression'),
        ('on="message"\nrun="a"\ntimeout=nan', 'hook 1: "timeout" must be a number of seconds'),
    ],
)
def test_a_wrong_table_is_refused_by_file_and_key(table, said):
    with pytest.raises(UsageError) as raised:
        tables(f"[[hook]]\n{table}")
    assert str(raised.value).startswith(f"s.toml, {said}")


def read(folder, user=None, project=None):
    files = {"home/.claude/settings.json": user, "work/.claude/settings.json": project}
    write(folder, {name: json.dumps(data) for name, data in files.items() if data is not None})
    return read_claude_hooks(folder / "work", {"HOME": str(folder / "home")}, own=True)


def stop(*handlers):
    return {"hooks": {"Stop": [{"hooks": [*handlers]}]}}


def test_what_cannot_be_run_is_named(tmp_path):
    settings = stop({"type": "prompt"}, {"command": "a", "async": True}, {"command": "b"})
    settings["hooks"]["Notification"] = [{"hooks": [{"command": "c"}]}]
    found = read(tmp_path, project=settings)
    assert [hook.run for hook in found.hooks] == ["b"]
    assert unsupported_lines(found, tmp_path / "work") == [
        "Not supported, so not run, in .claude/settings.json: "
        'a Stop hook of the type "prompt", a Stop hook with "async", the event Notification.'
    ]


def test_an_enabled_plugin_that_has_hooks_is_named(tmp_path):
    files = {"guard/hooks/hooks.json": stop({}), "off/hooks/hooks.json": stop({})}
    files |= {"inline/.claude-plugin/plugin.json": {"hooks": "./h.json"}, "plain/a": {}}
    places = {
        name.split("/")[0]: [{"installPath": f"{tmp_path}/{name.split('/')[0]}"}] for name in files
    }
    files["home/.claude/plugins/installed_plugins.json"] = {"version": 2, "plugins": places}
    write(tmp_path, {name: json.dumps(data) for name, data in files.items()})
    enabled = {"enabledPlugins": dict.fromkeys([*places, "absent"], True)}
    found = read(tmp_path, enabled, {"enabledPlugins": {"off": False}})
    named = [what.removeprefix("the hooks of the plugin ") for _, what in found.unsupported]
    assert named == ["guard", "inline"]


def test_a_hook_counts_once_and_a_repository_cannot_switch_off_the_user_s(tmp_path):
    same, other, off = stop({"command": "a"}), stop({"command": "b"}), {"disableAllHooks": True}
    assert [hook.owner for hook in read(tmp_path, same, same).hooks] == ["user"]
    assert [hook.run for hook in read(tmp_path, same, other | off).hooks] == ["a"]
    assert read(tmp_path, same | off, other).hooks == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ([], "must hold a JSON object"),
        ({"hooks": ["x"]}, '"hooks" must be an object'),
        ({"hooks": {"Stop": {}}}, '"hooks.Stop" must be a list'),
        ({"hooks": {"Stop": [{"command": "a"}]}}, 'hooks.Stop, entry 1 needs "hooks"'),
        (stop({"command": "a", "timeout": "9"}), 'hook 1: "timeout" must be a number'),
    ],
)
def test_a_wrong_file_of_claude_code_s_is_named_with_its_key(tmp_path, settings, said):
    (error,) = read(tmp_path, project=settings).errors
    assert "work/.claude/settings.json" in error and said in error


@pytest.mark.parametrize(
    "command",
    [
        'sh "$CLAUDE_PROJECT_DIR"/.claude/a.sh',
        'sh "${CLAUDE_PROJECT_DIR}/.claude/a.sh"',
        "true && X=1 sh -e ./.claude/a.sh",
        'sh ".claude/a.sh" other.sh',
    ],
)
def test_a_script_that_a_worktree_lacks_is_run_from_the_person_s_folder(tmp_path, command):
    origin = write(tmp_path / "my work", {".claude/a.sh": "echo ran", "other.sh": ""})
    hook = with_scripts(Hook("before_tool", command), origin, "")
    assert [script.path for script in hook.scripts] == [".claude/a.sh"]
    moved = as_accepted(hook, command, tmp_path, origin)
    env = {ELSEWHERE: str(origin), "CLAUDE_PROJECT_DIR": str(tmp_path), "PATH": os.defpath}
    assert subprocess.check_output(moved, shell=True, cwd=tmp_path, env=env) == b"ran\n"
