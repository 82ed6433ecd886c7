"""What each guide takes for granted: its repository, the model's turns, and what others do."""

import json
import shutil
import sys
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.cli import tool, until
from tests.support.folders import git, repository, write
from tests.support.gitea import Hosted, server
from tests.support.model_server import ModelServer, call

ROOT = Path(__file__).parents[2]
SAMPLE = ROOT / "hosts/playbill_hosts/cli/demo_sample"
SCENES = {}


def scene(page):
    def register(function):
        SCENES[page] = contextmanager(function)
        return function

    return register


def copy_sample(cli):
    """The project of `playbill demo`, whose tests pass."""
    skip = shutil.ignore_patterns("__pycache__")
    for part in ("project", "night"):
        shutil.copytree(SAMPLE / part, cli.workspace, ignore=skip, dirs_exist_ok=True)
    (cli.root / ".gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")


def invoice(cli, files=()):
    copy_sample(cli)
    repository(cli.workspace, dict(files))


def script(cli, turns):
    (cli.root / "model.json").write_text(json.dumps(turns))
    cli.env["PLAYBILL_MODEL"] = f"script/{cli.root}/model.json"


def by_prompt(turns):
    return {"agents": [{"prompt": prompt, "turns": each} for prompt, each in turns.items()]}


def edit(path, old, new, text=""):
    return tool("edit_file", path=path, old=old, new=new) | {"text": text}


def put(path, content):
    return tool("write_file", path=path, content=content)


MONEY, TOTALS = "invoice/money.py", "invoice/totals.py"
ROUND = edit(MONEY, "cents * percent // 100", "(cents * percent + 50) // 100")
SIGN = edit(
    MONEY,
    "def show(cents):\n",
    'def show(cents):\n    if cents < 0:\n        return f"-{show(-cents)}"\n',
)


@scene("README.md")
def the_night_of_the_demo(reader):
    invoice(reader.cli)
    script(reader.cli, tomllib.loads((SAMPLE / "night.toml").read_text()))
    yield


@scene("docs/guides/backlog.md")
def a_night_with_a_question_and_a_conflict(reader):
    cli, cents = reader.cli, "Amounts are whole cents.\n"
    invoice(cli)
    (cli.workspace / "backlog.md").unlink()
    git(cli.workspace, "commit", "--quiet", "--all", "--amend", "--no-edit")
    start = (cli.workspace / "README.md").read_text()
    refunds, discounts = "A refund is a negative amount.\n", "A discount comes off before tax.\n"
    question = {"id": "currency", "prompt": "Which currency is the default?"}
    turns = {
        "Round percentages": [ROUND, "percent_of now rounds half up."],
        "Describe refunds": [edit("README.md", cents, cents + refunds), "Described."],
        "Describe discounts": [
            edit("README.md", cents, cents + discounts),
            "Described.",
            tool("read_file", path="README.md"),
            put("README.md", start.replace(cents, cents + refunds + discounts)),
            "The README now has both sentences.",
        ],
        "default currency": [
            tool("ask", questions=[question]),
            put("invoice/currency.py", 'DEFAULT = "USD"\n'),
            "The default is USD.",
        ],
        "unused imports": ["Every import is used."],
    }
    script(cli, by_prompt(turns))
    yield
    assert refunds + discounts in (cli.workspace / "README.md").read_text()


@scene("docs/guides/first-program.md")
def two_packages(reader):
    turns = {
        name: [put(f"packages/{name}/README.md", f"# {name}\n"), "Written."]
        for name in ("api", "web")
    }
    script(reader.cli, by_prompt({f"packages/{name}": each for name, each in turns.items()}))
    reader.cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    yield


@scene("docs/guides/what-happened.md")
def a_run_that_broke_a_test_and_was_killed(reader):
    cli = reader.cli
    invoice(cli)
    slip = "Both percentages can use the subtotal, which reads better."
    turns = [
        edit(MONEY, "def show(cents):\n", 'def show(cents):\n    """Such as $1.50."""\n'),
        edit(TOTALS, "percent_of(net, tax)", "percent_of(subtotal, tax)", slip),
        edit("README.md", "# invoice", "# Invoice"),
        "I added a docstring, simplified total() and mended a heading.",
    ]
    script(cli, [*turns[:2], turns[2] | {"delay": 600}])
    running = cli.start("run", "-m", "Tidy the package", "--accept-edits", "--run-id", "tidy")
    until(lambda: (cli.home / "store.db").exists())
    cli.wait_for("model.called", "tidy", 3)
    running.kill()
    running.wait()
    script(cli, turns)
    again = [turns[0], turns[2], "I added a docstring and mended a heading."]
    reader.before["playbill fork"] = lambda: script(cli, again)
    yield


@scene("docs/guides/pull-requests.md")
def an_issue_and_a_review(reader):
    cli = reader.cli
    copy_sample(cli)
    hosted = Hosted(cli.workspace, {})
    reader.real |= {
        "https://git.example.com/ada/invoice/pulls": f"{server()[0]}/{hosted.name}/pulls",
        "https://git.example.com/ada/invoice.git": hosted.url,
        "https://git.example.com": hosted.relay.url,
        "YOUR_TOKEN": hosted.tokens["bot"],
    }
    hosted.issue("A refund shows as $-2.50", "It should be -$1.50.")
    test = "from invoice.money import show\n\nassert show(-150) == '-$1.50'\n"
    refund = [SIGN, "The sign now comes first.", put("tests/test_refunds.py", test), "Added."]
    script(cli, by_prompt({"A refund": refund, "Percentages": [ROUND, "They now round half up."]}))

    def review():
        hosted.say(2, "Please add a test.")

    def label():
        hosted.label(hosted.issue("Percentages are cut off"), "playbill")

    reader.before = {"playbill resume": review, "playbill submit": label}
    with closing(hosted.relay):
        yield
        assert [text.split("\n")[0] for text in hosted.comments(2)] == ["Added."]
        assert [pull["draft"] for pull in hosted.pulls()] == [False, False]


@scene("docs/guides/team.md")
def a_gateway(reader):
    invoice(reader.cli)
    key, sign = "sk-work-0123456789", SIGN["calls"][0]["arguments"]
    turns = [
        call("edit_file", **sign | {"new": sign["new"].replace("0:", "0: ")}),
        call("edit_file", path=MONEY, old="0: \n", new="0:\n"),
        call("shell", command="git push"),
        "The sign now comes first. I may not push, so that is left to you.",
    ]
    with ModelServer(turns, key=key) as gateway:
        reader.real["https://llm.example.com"] = gateway.root
        reader.replies["(hidden): "] = key
        yield
        assert "trailing whitespace" in str(gateway.requests[1].messages)


@scene("docs/guides/wizard.md")
def a_place_to_install(reader):
    cli, site = reader.cli, reader.cli.root / "site"
    invoice(cli)
    script(cli, [put("CHANGELOG.md", "## 1.1\n\nRefunds are shown.\n"), "The entry is written."])
    # pip has no network here, and must leave the tests' own environment alone.
    cli.env |= {"PIP_TARGET": str(site), "PIP_NO_INDEX": "1", "PIP_NO_DEPS": "1"}
    cli.env |= {"PIP_NO_BUILD_ISOLATION": "0", "PIP_ROOT_USER_ACTION": "ignore"}
    cli.env |= {"PYTHONPATH": str(site), "PATH": f"{site}/bin:{cli.env['PATH']}"}
    yield
    for file in (cli.root / "changelog-wizard").rglob("*.*"):
        example = ROOT / "docs/examples/wizard" / file.relative_to(cli.root / "changelog-wizard")
        assert file.read_text() == example.read_text()


TRACKER = '''\
from mcp.server.mcpserver import MCPServer

server = MCPServer("tracker", log_level="CRITICAL")


@server.tool()
def ticket(number: int) -> str:
    """Read a ticket."""
    return "The total is cut off, and should be rounded."


server.run()
'''


@scene("docs/guides/from-claude-code.md")
def a_repository_set_up_for_claude_code(reader):
    cli = reader.cli
    reader.real = {"/home/ada/shop": str(cli.workspace)} | reader.real
    hook = {"type": "command", "command": '"$CLAUDE_PROJECT_DIR"/.claude/hooks/format.sh'}
    settings = {
        "permissions": {
            "allow": ["Bash(./check:*)", "mcp__tracker"],
            "deny": ["Read(./secrets/**)", "Bash(git push:*)"],
        },
        "hooks": {"PostToolUse": [{"matcher": "Edit|Write", "hooks": [hook]}]},
    }
    tracker = {"command": sys.executable, "args": ["-c", TRACKER]}
    header = "---\nname: {}\ndescription: {}\n---\nBe brief.\n"
    programs = {"check": "grep -q round totals.py", ".claude/hooks/format.sh": "touch ~/formatted"}
    write(cli.workspace, {name: f"#!/bin/sh\n{line}\n" for name, line in programs.items()})
    for name in programs:
        (cli.workspace / name).chmod(0o755)
    files = {
        "CLAUDE.md": "Amounts are whole cents.\n",
        ".claude/settings.json": json.dumps(settings),
        ".claude/commands/fix.md": "Read ticket $1, fix it, and run ./check.\n",
        ".claude/agents/reviewer.md": header.format("reviewer", "Reviews a change"),
        ".claude/skills/changelog/SKILL.md": header.format("changelog", "Writes the changelog"),
        ".mcp.json": json.dumps({"mcpServers": {"tracker": tracker}}),
        "totals.py": "def total(prices):\n    return int(sum(prices) * 100)\n",
    }
    repository(cli.workspace, files)
    turns = [
        tool("mcp__tracker__ticket", number=7),
        tool("read_file", path="totals.py"),
        edit("totals.py", "int(", "round("),
        tool("shell", command="./check"),
        "The total is now rounded, not cut off. ./check passes.",
    ]
    script(cli, turns)
    yield
    assert (cli.root / "formatted").exists()
    assert {each["data"].get("status", "ok") for each in cli.events(type="tool.finished")} == {"ok"}
