"""Rules and settings that will not do what their author expects."""

import json

import pytest

from playbill import Binding, ProgramInput, UsageError, tool
from playbill_actors.config.home import Home
from playbill_actors.config.python_tools import naming
from playbill_actors.runs.settings import SettingsResolver
from tests.support.folders import write


@tool
def ticket() -> None:
    """Read a ticket."""


@pytest.fixture
def warnings(tmp_path):
    def resolve(files, **options):
        home = Home(tmp_path / "home", tmp_path / "home", "")
        resolver = SettingsResolver(ProgramInput(trust=True, **options), home, {})
        with naming(options.get("extra_tools", ())):
            resolver.fresh(write(tmp_path, files))
        return [note.text.replace(f"{tmp_path}/", "") for note in resolver.notes]

    return resolve


@pytest.mark.parametrize("file", ["home/settings.toml", ".playbill/settings.toml"])
@pytest.mark.parametrize("key", ["allow", "deny"])
def test_a_settings_file_may_name_a_tool_that_only_some_runs_have(file, key, warnings):
    files = {file: f'{key} = ["ticket"]'}
    assert warnings(files) == [f'The rule "ticket" in {file} names no tool of this run.']
    assert warnings(files, extra_tools=[ticket]) == []


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('deny = ["shel"]', 'Did you mean "shell"'),
        ('deny = ["bash"]', 'Did you mean "shell"'),
        ('deny = ["Bash(git push:*)"]', 'Did you mean "shell(git push *)"'),
        ('allow = ["Read(/src/**)"]', 'Did you mean "read_file(./src/**)"'),
        ("accept_edits = true", "give --accept-edits"),
        ("plan = true", "give --plan"),
    ],
)
def test_a_slip_in_a_settings_file_is_refused_with_what_to_write(line, said, warnings):
    with pytest.raises(UsageError, match=r"settings\.toml") as refusal:
        warnings({"home/settings.toml": line})
    assert said in str(refusal.value)


def test_a_deny_rule_in_claude_codes_form_is_pointed_out(warnings):
    (said,) = warnings({}, deny=["shell(git push:*)"])
    assert said.endswith('add "shell(git push *)".')
    assert warnings({}, deny=["shell(git push:*)", "shell(git push *)"]) == []


def test_claude_codes_deny_rules_are_named_until_they_are_copied(warnings):
    deny = ["Read(./secrets/**)", "Bash(git push:*)", "WebSearch", 7]
    files = {".claude/settings.json": json.dumps({"permissions": {"deny": deny}})}
    assert warnings(files) == [
        "The deny rules of .claude/settings.json are not applied. Add to deny in "
        '.playbill/settings.toml: "read_file(./secrets/**)", "shell(git push *)".'
    ]
    assert warnings(files, deny=["read_file(secrets)", "shell"]) == []
    assert warnings(files, binding=Binding("cli/claude")) == []
