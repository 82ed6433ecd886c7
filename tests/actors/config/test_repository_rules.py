import os
import random

import pytest

from playbill_actors.config.home import Home
from playbill_actors.permissions.rules import path_matches, seen_from
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from tests.support.cli import tool
from tests.support.folders import git, repository, write

SETTINGS = 'deny = ["shell(touch *)", "edit_file(src/gen/**)", "read_file(ops/keys)"]'
FORBIDDEN = [
    tool("shell", command="touch made"),
    tool("write_file", path="gen/made", content=""),
    tool("read_file", path="../ops/keys"),
]
TURNS = [*FORBIDDEN, tool("write_file", path="src/gen/fine", content=""), "Done."]


@pytest.fixture
def src(cli):
    repository(cli.workspace, {"src/a": "", "ops/keys": ""})
    return cli.workspace / "src"


def granted(cli, run="one"):
    return [event["data"]["granted"] for event in cli.events(run, "permission.decided")]


@pytest.mark.parametrize("way", ["cd", "-C", "--worktree", "own worktree", "submodule"])
def test_the_repositorys_deny_rules_hold_from_any_folder(cli, src, way):
    cli.write(".playbill/settings.toml", SETTINGS)
    if way == "own worktree":
        git(src, "worktree", "add", "--quiet", cli.root / "linked")
        src = cli.root / "linked/src"
    if way == "submodule":
        repository(src, {})
    flags = {"-C": ["-C", src], "--worktree": ["--worktree"]}.get(way, [])
    options = ["--model", cli.script(TURNS), "--yes", "--run-id", "one", *flags]
    cli("run", "-m", "Go.", *options, cwd=cli.root if way == "-C" else src)
    assert granted(cli) == [False, False, False, True]


@pytest.mark.parametrize("command", ["resume", "fork"])
def test_a_rule_added_while_a_run_waits_holds_when_it_goes_on(cli, src, command):
    options = [
        "--model",
        cli.script([tool("glob", pattern="*"), *TURNS]),
        "--yes",
        "--run-id",
        "one",
    ]
    cli("run", "-m", "Go.", *options, "--max-calls", 1, cwd=src, code=3)
    cli.write(".playbill/settings.toml", SETTINGS)
    forking = ["--run-id", "two", "--at", cli.events("one", "tool.finished")[0]["seq"]]
    cli(command, "one", "--max-calls", 9, *forking * (command == "fork"), cwd=src)
    assert granted(cli, "two" if command == "fork" else "one") == [False, False, False, True]


def test_only_the_limits_come_from_a_folder_above(cli, src):
    cli.write(".playbill/settings.toml", 'sandbox = true\nallow = ["shell"]')
    write(cli.root, {".playbill/settings.toml": 'deny = ["shell"]'})
    settings = SettingsResolver(ProgramInput(trust=True), Home.locate(os.environ), {}).fresh(src)
    assert (settings.sandbox, settings.rules.allow, settings.rules.deny) == (True, (), ())


def test_the_warning_says_which_keys_count(cli):
    cli.write(".playbill/settings.toml", f'{SETTINGS}\nallow = ["shell"]\nmax_calls = 1')
    said = " ".join(cli("run", "-m", "Go.", "--model", cli.script(["Done."])).stdout.split())
    assert "not used: the settings allow and max_calls." in said
    assert "Of .playbill/settings.toml, only deny and sandbox count." in said


def test_a_moved_pattern_denies_what_it_denied_from_the_top():
    chance, names = random.Random(0), ["a", "b", "C"]
    for _ in range(3000):
        pattern = "/".join(chance.choices([*names, "*", "**", "{a,b}"], k=chance.randint(1, 3)))
        below = tuple(chance.choices(names, k=chance.randint(1, 2)))
        path = "/".join([*chance.choices(names, k=chance.randint(0, 3)), "a"])
        seen = os.path.relpath(path, "/".join(below))
        if set(seen) <= set("./"):
            continue
        denied = any(path_matches(each, seen, denying=True) for each in seen_from(pattern, below))
        if seen.startswith("../"):
            # Outside the workspace, a pattern may only have become stricter.
            whole = path_matches(pattern, f"/top/{path}", denying=True) and "/" not in pattern
            assert denied or whole or not path_matches(pattern, path, denying=True), pattern
        else:
            assert denied == path_matches(pattern, path, denying=True), (pattern, below, path)
