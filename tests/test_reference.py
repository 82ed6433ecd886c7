"""The reference pages name every command, option, settings key and variable that there is."""

import re
from importlib import import_module
from pathlib import Path

import click
import pytest

from playbill_actors.config.preferences import _KEYS
from playbill_hosts.cli.entry import COMMANDS

ROOT = Path(__file__).parent.parent
PAGES = {page.stem: page.read_text() for page in (ROOT / "docs" / "reference").glob("*.md")}
INTERNAL = re.compile(r"PLAYBILL_(ACTION_TOKEN|CALL_|HOOK_DIR|INPUT_|LINEAGE)")
"""Variables that Playbill sets for its own processes."""


def unnamed(spellings, text):
    """Those of which the text has no spelling as a whole word."""
    words = set(re.findall(r"[\w-]+", text))
    return [each for each in spellings if words.isdisjoint(each)]


def options(name):
    module = import_module(f"playbill_hosts.cli.{'import_' if name == 'import' else name}")
    shown = [each for each in module.command.params if isinstance(each, click.Option)]
    return [each.opts + each.secondary_opts for each in shown if not each.hidden]


def test_the_command_line_page_lists_every_command_and_each_option_of_run():
    assert [name for name in COMMANDS if f"`{name}`" not in PAGES["cli"]] == []
    assert unnamed(options("run"), PAGES["cli"]) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_option_is_on_some_page(name):
    assert unnamed(options(name), "\n".join(PAGES.values())) == []


def test_the_settings_page_lists_exactly_the_keys():
    section = PAGES["settings"].split("## Keys")[1].split("\n## ")[0]
    cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert set(re.findall(r"`\[*(\w+)", cells)) == {*_KEYS, "hook"}


def test_the_settings_page_lists_exactly_the_variables():
    layers = ("hosts", "actors", "events")
    source = "\n".join(path.read_text() for name in layers for path in (ROOT / name).rglob("*.py"))
    used = {name for name in re.findall(r"\bPLAYBILL_\w+", source) if not INTERNAL.match(name)}
    assert set(re.findall(r"\bPLAYBILL_\w+", PAGES["settings"])) == used
