"""Follows each reference page about programs from top to bottom, as a reader would."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from playbill.testing import tool_call
from playbill_actors.programs.language import keys
from playbill_actors.runner.kinds.ask import QUESTION
from playbill_actors.runner.kinds.table import KINDS
from tests.support.folders import repository

ROOT = Path(__file__).parents[3]
DEMO = ROOT / "hosts/playbill_hosts/cli/demo_sample"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+)")?\n((?s:.*?))^```$', re.MULTILINE)


def put(path, content="Text.\n"):
    return tool_call("write_file", path=path, content=content)


def built_in_turns():
    finding = {
        "severity": "high",
        "file": "invoice/money.py",
        "line": 1,
        "title": "Wrong",
        "detail": "Very.",
    }
    evidence = {"note": "Whole numbers.", "file": "invoice/money.py", "quote": "// 100"}
    hint = {"old": "tax=0):", "new": "tax=0) -> int:"}
    return {
        "task": ["It adds up invoices."],
        "fix": json.loads((DEMO / "script.json").read_text())["turns"],
        "review": [json.dumps({"summary": "One fault.", "findings": [finding]})],
        "round/build": [put("CHANGELOG.md"), "Added."],
        "round/review": [json.dumps({"approved": True, "summary": "Fine.", "problems": []})],
        "check[0]": [json.dumps({"status": "pass", "reason": "Cents.", "evidence": [evidence]})],
        "migrate[0]": [tool_call("edit_file", path="invoice/totals.py", **hint), "Hinted."],
        "install": [tool_call("set_env", values={"ACME_KEY": "[REDACTED:ACME_KEY]"}), "Done."],
    }


PAGES = {
    "reference/programs.md": {"read": ["[ABORT] no changelog"]},
    "reference/built-in-programs.md": built_in_turns(),
}


@pytest.mark.parametrize("page", PAGES)
def test_every_example_does_what_the_page_says(cli, page):
    if page == "reference/built-in-programs.md":
        shutil.copytree(DEMO / "project", cli.workspace, dirs_exist_ok=True)
        repository(cli.workspace, {})
    agents = [{"path": path, "turns": turns} for path, turns in PAGES[page].items()]
    cli.env["PLAYBILL_MODEL"] = cli.script({"agents": agents})
    cli.env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), cli.env["PATH"]])
    cli.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    text = (ROOT / "docs" / page).read_text()
    blocks = BLOCK.findall(text)
    assert 2 * len(blocks) == text.count("```") > 0
    for language, title, body in blocks:
        if title:
            cli.write(title, body)
            continue
        assert language == "console", "an example that no test runs"
        for command, *shown in (part.splitlines() for part in f"\n{body}".split("\n$ ")[1:]):
            done = subprocess.run(
                ["bash", "-c", command], cwd=cli.workspace, env=cli.env, capture_output=True
            )
            said = (done.stdout + done.stderr).decode()
            assert done.returncode == int(command.partition("# exit ")[2] or 0), said
            assert all(line in said for line in shown), said


def test_the_reference_names_every_key():
    text = (ROOT / "docs" / "reference/programs.md").read_text()
    tables = [keys.PROGRAM, keys.STEP, keys.INPUT, QUESTION, keys.BUDGET, keys.REPORT]
    names = {name for table in (*tables, *(kind.keys for kind in KINDS.values())) for name in table}
    missing = [name for name in names if not re.search(rf"`\[*{name}\b", text)]
    assert missing == [], "Describe these keys in docs/reference/programs.md."
