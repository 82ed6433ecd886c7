"""An imported run inherits no endpoint, grant, MCP server or folder."""

import json

import pytest

from tests.support.cli import Cli, tool
from tests.support.model_server import ModelServer, call

WRITE = [call("write_file", path="made.txt", content="x"), "Done."]


@pytest.fixture
def other(tmp_path):
    command = Cli(tmp_path / "other", tmp_path / "other" / "home")
    yield command
    command.close()


def carry(cli, other):
    cli("export", "r1", "-o", cli.root / "r1.zip")
    other("import", cli.root / "r1.zip")


def test_neither_it_nor_a_fork_of_its_fork_has_the_logged_settings(cli, other):
    cli.write(".mcp.json", json.dumps({"mcpServers": {}}))
    with ModelServer(WRITE) as theirs, ModelServer(WRITE) as ours:
        granted = ("--yes", "--trust", "--allow", "edit_file(**)", "--base-url", theirs.url)
        first = ("-m", "Write.", "--run-id", "r1", "--max-calls", 0, "--model", "openai/m")
        cli("run", *first, *granted, code=3)
        carry(cli, other)
        other.env["OPENAI_BASE_URL"] = ours.url
        head = len(other.events("r1"))
        other("fork", "r1", "--at", head, "-C", "../f1", "--run-id", "f1", code=3)
        other("fork", "f1", "--at", head, "-C", "../f2", "--run-id", "f2", "--max-calls", 9)
        assert "endpoints are not used" in other("resume", "r1", "--max-calls", 9).stdout
        assert (len(theirs.requests), len(ours.requests)) == (0, 4)
    for run in ("r1", "f2"):
        settings = other.events(run, "run.resumed")[-1]["data"]["settings"]
        assert not (settings["trusted"] or settings["rules"]["yes"] or settings["rules"]["allow"])
        assert settings["workspace"].startswith(str(other.root))
    assert not list(cli.root.rglob("made.txt"))


def test_a_steps_own_endpoint_is_not_called_in_flight_or_later(cli, other):
    with ModelServer() as theirs, ModelServer() as ours:
        step = (
            f'[[step]]\nid = "%s"\nagent = "Go."\nmodel = "openai/m"\nbase_url = "{theirs.url}"\n'
        )
        program = cli.write("p.toml", step % "one" + step % "two")
        cli("run", program, "--run-id", "r1", "--max-calls", 0, code=3)
        carry(cli, other)
        other("resume", "r1", "--max-calls", 9, "--model", "openai/m", "--base-url", ours.url)
        assert (len(theirs.requests), len(ours.requests)) == (0, 2)
        cli("resume", "r1", "--max-calls", 9, "--model", "openai/m", "--base-url", ours.url)
        assert (len(theirs.requests), len(ours.requests)) == (2, 2)


def test_an_isolated_item_goes_on_in_a_copy_of_this_home(cli, other):
    program = cli.root / "p.toml"
    program.write_text(
        '[[step]]\nid = "each"\nfor_each = ["a"]\nworktree = true\nagent = "Write."\n'
        'allow = ["edit_file(**)"]\nuntil = "test -f made.txt"\n'
    )
    model = cli.script([tool("write_file", path="made.txt", content="x"), "Done."])
    cli("run", program, "--run-id", "r1", "--model", model, "--max-calls", 0, code=3)
    carry(cli, other)
    other("resume", "r1", "--max-calls", 9)
    assert list(cli.root.rglob("made.txt")) == [other.workspace / "made.txt"]
    assert not list(cli.home.rglob("made.txt"))
