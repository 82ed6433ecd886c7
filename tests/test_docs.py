"""The manual stays true: its links lead somewhere, and its Python runs."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import PATIENCE, tool

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted(ROOT.glob("docs/*/*.md")),
]
WITH_CODE = "".join(
    (ROOT / "docs/reference" / name).read_text() for name in ("python.md", "frontends.md")
)
EXAMPLES = re.findall(r"```python\n(.*?)```", WITH_CODE, re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_each_python_example_runs(cli, example):
    turns = [tool("shell", command="true"), '{"language": "Python"}']
    environ = cli.env | {"PLAYBILL_MODEL": cli.script(turns)}
    command = [sys.executable, "-c", example]
    subprocess.run(command, env=environ, cwd=cli.workspace, check=True, timeout=PATIENCE)
    assert cli.events()[-1]["data"]["outcome"] == "success"


ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()


def test_the_log_on_the_architecture_page_is_what_a_run_writes(cli):
    (cli.workspace / "note.txt").write_text("hello\n")
    model = cli.script([tool("read_file", path="note.txt"), "It says hello."])
    cli("run", "-m", "What does note.txt say?", "--model", model)
    shown = re.findall(r"^\| (\d+) \| `(.+?)` \| `(.+?)` \|", ARCHITECTURE, re.MULTILINE)
    assert shown == [(str(each["seq"]), each["actor"], each["type"]) for each in cli.events()]


def test_the_types_on_the_architecture_page_are_where_it_says():
    rows = re.findall(r"^\| `(\w+)` \| `(playbill_(\w+)/.+?)` \|", ARCHITECTURE, re.MULTILINE)
    assert len(rows) > 10
    for name, path, layer in rows:
        assert re.search(rf"^class {name}\b", (ROOT / layer / path).read_text(), re.MULTILINE), name
