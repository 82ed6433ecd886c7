"""Hooks as they are written in files."""

import tomllib
from pathlib import Path

import pytest

from playbill_actors.config.hook_tables import read_hook_tables
from playbill_events.errors import UsageError
from playbill_events.settings import Hook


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
