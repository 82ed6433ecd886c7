"""Our calls as Claude Code's hooks see them, and what their rewrites mean for ours."""

from pathlib import Path

import pytest

from playbill_actors.hooks.claude_terms import arguments_from, input_of, names_of
from playbill_actors.hooks.rounds import Round
from playbill_events.hooks import HookFinished
from playbill_events.messages import ToolCall
from playbill_events.settings import Hook

HERE = Path("/w")
EDIT = {"file_path": "/w/a", "old_string": "x\n", "new_string": "y\n", "replace_all": False}
UPDATE = {"type": "update_file", "path": "a", "diff": "@@\n-x\n+y\n"}
CREATE = {"type": "create_file", "path": "a", "diff": "+x\n"}
BASH = {"command": "ls", "timeout": 2000, "run_in_background": True}


@pytest.mark.parametrize(
    ("name", "arguments", "theirs", "given"),
    [
        ("shell", {"command": "ls", "timeout": 2, "background": True}, "Bash", BASH),
        ("read_file", {"path": "d/../a", "limit": None}, "Read", {"file_path": "/w/a"}),
        ("read_file", {"path": "~/a"}, "Read", {"file_path": "/h/a"}),
        ("edit_file", {"path": "a", "old": "x\n", "new": "y\n"}, "Edit", EDIT),
        ("apply_patch", UPDATE, "Edit", EDIT),
        ("apply_patch", CREATE, "Write", {"file_path": "/w/a", "content": "x\n"}),
        (
            "apply_patch",
            {"type": "delete_file", "path": "a"},
            "Write",
            {"file_path": "/w/a", "content": ""},
        ),
        (
            "set_env",
            {"values": {"A": "1"}},
            "Edit",
            EDIT | {"file_path": "/w/.env", "old_string": "", "new_string": "A=1\n"},
        ),
        ("mcp__db__query", {"sql": "x"}, "mcp__db__query", {"sql": "x"}),
        ("cli__WebSearch", {"query": "x"}, "WebSearch", {"query": "x"}),
    ],
)
def test_a_call_has_claude_code_s_name_and_shape_and_comes_back_the_same(
    name, arguments, theirs, given
):
    call = ToolCall("c", name, arguments)
    assert (names_of(call)[0], input_of(call, HERE, "/h")) == (theirs, given)
    assert arguments_from(given, call, HERE, "/h") == arguments


@pytest.mark.parametrize(
    ("name", "arguments", "updated", "changes"),
    [
        ("shell", {"command": "a"}, {"timeout": 500, "description": "x"}, {"timeout": 0.5}),
        ("edit_file", {"path": "a", "old": "x\n", "new": "z"}, EDIT, {"new": "y\n"}),
        ("apply_patch", CREATE, {"content": "y\nz\n"}, {"diff": "+y\n+z\n"}),
        ("apply_patch", UPDATE, EDIT | {"file_path": "/w/b"}, {"path": "/w/b"}),
        ("spawn_agent", {"prompt": "p"}, {"subagent_type": "explore"}, {"agent": "explore"}),
    ],
)
def test_a_rewrite_changes_our_arguments(name, arguments, updated, changes):
    assert arguments_from(updated, ToolCall("c", name, arguments), HERE) == arguments | changes


def test_a_rewrite_that_a_patch_cannot_take_is_refused():
    with pytest.raises(ValueError, match="new_string"):
        arguments_from({"new_string": "z"}, ToolCall("c", "apply_patch", UPDATE), HERE)


@pytest.mark.parametrize(
    ("match", "claude", "name", "runs"),
    [
        ("Edit|Write", True, "edit_file", True),
        ("Write", True, "update_tasks", False),
        ("Task", True, "spawn_agent", True),
        ("^(?!Read)", True, "read_file", False),
        ("mcp__db__.*", True, "mcp__db__query", True),
        ("shell", False, "shell", True),
        ("Bash", False, "shell", True),
        ("write_file", False, "apply_patch", True),
    ],
)
def test_a_pattern_chooses_tools(match, claude, name, runs):
    hooks = [Hook("before_tool", "x", match, claude=claude)]
    assert bool(Round("before_tool", "c", ToolCall("c", name)).next(hooks)) == runs


def test_a_policy_s_guard_that_has_rewritten_a_call_still_sees_what_its_own_file_makes_of_it():
    hooks = [Hook("before_tool", name, source="p.toml", owner="policy") for name in "xy"]
    guards, saw = Round("before_tool", "c", ToolCall("c", "shell", {"command": "a"})), []
    while started := guards.next(hooks):
        hook, command = hooks[started.number], guards.call.arguments["command"]
        saw.append((hook.run, command))
        longer = {"command": command + hook.run} if guards.may_rewrite(hook, hooks) else None
        guards.close(hook, HookFinished("before_tool", "x", "c", "exited", arguments=longer))
    assert saw == [("x", "a"), ("y", "ax"), ("x", "axy")]
    assert guards.call.arguments == {"command": "axy"}


def test_a_guard_is_shown_the_file_that_the_tool_will_use(tmp_path):
    (tmp_path / "prod/deep").mkdir(parents=True)
    (tmp_path / "link").symlink_to("prod/deep")
    climbing = ToolCall("c", "write_file", {"path": "link/../a", "content": ""})
    assert input_of(climbing, tmp_path) == {"file_path": f"{tmp_path}/prod/a", "content": ""}
    by_default = ToolCall("c", "set_env", {"path": "", "values": {"A": "1"}})
    assert input_of(by_default, tmp_path)["file_path"] == f"{tmp_path}/.env"


def test_a_policy_s_guard_comes_first_and_no_later_rewrite_escapes_it():
    hooks = [Hook("before_tool", "policy", source="p.toml", owner="policy")]
    hooks += [Hook("before_tool", name) for name in ("guard", "rewrite")]
    answers = {"rewrite": {"verdict": "allow", "arguments": {"command": "b"}}}
    answers |= {"policy": {"arguments": {"command": "c"}}, "guard": {"verdict": "allow"}}
    guards, saw = Round("before_tool", "c", ToolCall("c", "shell", {"command": "a"})), []
    while started := guards.next(hooks):
        saw.append((started.command, guards.call.arguments["command"]))
        said = HookFinished("before_tool", "x", "c", "exited", **answers[started.command])
        guards.close(hooks[started.number], said)
    assert saw == [
        ("policy", "a"),
        ("guard", "c"),
        ("rewrite", "c"),
        ("policy", "b"),
        ("guard", "c"),
    ]
    assert guards.call.arguments == {"command": "c"}
