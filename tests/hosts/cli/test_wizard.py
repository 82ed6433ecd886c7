"""The example wizard, built as a wheel and run from outside the source tree."""

import json
import subprocess
import sys
import zipfile
from configparser import ConfigParser
from pathlib import Path

import pytest

from tests.support.cli import PATIENCE, tool
from tests.support.dashboards import Terminal
from tests.support.folders import repository

EXAMPLE = Path(__file__).parents[3] / "docs" / "examples" / "wizard"
TURNS = [tool("write_file", path="CHANGELOG.md", content="## 2.0\n"), "Written."]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """What an installer would make of the wheel: its files, and a script for its entry point."""
    site = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", site]
    subprocess.run(build, cwd=EXAMPLE, check=True, capture_output=True)
    with zipfile.ZipFile(next(site.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    points = ConfigParser()
    points.read(next(site.glob("*.dist-info/entry_points.txt")))
    module, function = points["console_scripts"]["changelog-wizard"].split(":")
    (site / "changelog-wizard").write_text(f"import {module}\n{module}.{function}()\n")
    return [sys.executable, str(site / "changelog-wizard")]


@pytest.fixture
def wizard(cli, command):
    repository(cli.workspace, {"cart.py": "price = 1\n"})
    cli.env["CHANGELOG_WIZARD_HOME"] = str(cli.root / "wizard-home")

    def call(*arguments, code=0):
        done = subprocess.run(
            [*command, *arguments],
            cwd=cli.workspace,
            env=cli.env,
            input="",
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    return call


def test_a_wizard_runs_headless_in_a_home_of_its_own(cli, wizard):
    wizard("--ci", "--model", cli.script(TURNS))
    assert (cli.workspace / "CHANGELOG.md").read_text() == "## 2.0\n"
    [run] = json.loads(wizard("runs", "--json"))
    assert (run["program"], run["status"]) == ("changelog", "success")
    assert (cli.root / "wizard-home" / "store.db").is_file() and not cli.home.exists()
    wizard("replay", "last")


def test_help_errors_and_hints_carry_the_wizards_name(cli, wizard):
    page = wizard("--help")
    assert "Usage: changelog-wizard" in page and "Draft the changelog entry" in page
    assert "How many of the latest commits" in page and "--ci" in page
    missing = wizard("show", "nonesuch", code=2)
    assert missing.startswith("changelog-wizard: ") and "`changelog-wizard runs`" in missing
    assert "`changelog-wizard login anthropic`" in wizard("doctor")
    cli.write(".mcp.json", "{}")
    waiting = wizard("--model", cli.script(TURNS), "--max-calls", "1", code=3)
    assert "changelog-wizard resume" in waiting and "`changelog-wizard trust`" in waiting
    assert "playbill " not in page + missing + waiting + wizard("resume", "--help")


def test_the_version_is_that_of_the_wizards_package(cli, wizard):
    assert wizard("--version") == f"changelog-wizard 1.0.0 ({cli('--version').stdout.strip()})\n"


def test_a_wizard_opens_the_dashboard_under_its_own_name(cli, wizard, command):
    with Terminal(cli, "--model", cli.script(TURNS), command=command) as terminal:
        terminal.sees("changelog-wizard", "Which version is this?", "Unreleased", "─ Question ─")
        terminal.send("\x152.0\r")
        terminal.sees("─ Finished ─", "CHANGELOG.md has an entry for 2.0.")
        terminal.send("\r")
        assert terminal.exit_code() == 0
        assert b"changelog-wizard resume" in terminal.output


SIGNS_IN = """
import playbill

class Prompting:
    def resolve(self, program_id):
        return playbill.Credentials(secrets={"TOKEN": input(f"Token for {program_id}: ")})

playbill.main(name="own", program="chat", credentials=Prompting(), binding=playbill.Binding(%r))
"""


def test_a_wizard_signs_in_before_the_dashboard_opens_and_brings_its_own_model(cli):
    script = cli.write("own.py", SIGNS_IN % cli.script(["Hello from the wizard."]))
    with Terminal(cli, "-m", "Hi", command=[sys.executable, str(script)]) as terminal:
        terminal.sees("Token for chat:")
        terminal.send("a-made-up-token\r")
        terminal.sees("Hello from the wizard.", "ready")
        terminal.send("\x04")
        assert terminal.exit_code() == 0
