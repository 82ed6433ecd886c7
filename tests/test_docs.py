"""The manual stays true: its links lead somewhere, and its commands and its Python run."""

import re
import shlex
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import click
import pytest

from playbill_hosts.cli.entry import COMMANDS, group
from tests.support.cli import PATIENCE, tool
from tests.support.guide_scenes import SCENES
from tests.support.pages import BLOCK, Reader, is_shown_by

ROOT = Path(__file__).parent.parent
PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted(ROOT.glob("docs/*/*.md")),
]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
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


def test_the_index_lists_every_page_and_the_readme_every_guide():
    for index, pages in ((ROOT / "docs/README.md", PAGES[1:]), (PAGES[0], GUIDES)):
        links = re.findall(r"\]\(([^)#]+)", index.read_text())
        assert {*pages} - {index, *(index.parent / link for link in links)} == set()


@pytest.mark.parametrize("page", [PAGES[0], *GUIDES], ids=lambda page: page.name)
def test_a_guide_does_what_it_shows(cli, page):
    reader = Reader(cli)
    with SCENES[str(page.relative_to(ROOT))](reader):
        reader.follow(page)


def test_a_guide_has_no_command_that_is_only_shown():
    languages = {block[0] for page in GUIDES for block in BLOCK.findall(page.read_text())}
    assert languages <= {"console", "toml", "json", "python", "markdown", "text"}


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("Landed as 40d997a48e.\n", "Landed as d64a286f40.\n", True),
        ("a\n…\nd …\n", "a\nb\nc\nd e\n", True),
        ("3 landed\n", "2 landed\n", False),
        ("a\n", "a\nWarning: b\n", False),
        ("…\nb\na\n", "a\nb\n", False),
        ("", "a\n", False),
    ],
)
def test_output_may_differ_from_a_page_only_in_what_varies(shown, printed, is_same):
    assert is_shown_by(shown, printed) == is_same


def command_lines(text):
    """What follows `playbill` in each block and span of code. A span may leave that word out."""
    blocks = "".join(body for _, _, body in BLOCK.findall(text)).replace("\\\n", " ")
    typed = r"(?:^[ \t]*(?:\$ |Next: +|(?:- )?run: )?|[|&;] |\$\()(?:\w+=\S+ )*playbill (\S.*)"
    yield from re.findall(typed, blocks, re.MULTILINE)
    yield from re.findall(r"`playbill ([^`\n]+)`", blocks)
    for span in re.findall(r"`([^`]+)`", re.sub(r"``.*?``", "", BLOCK.sub("", text))):
        line = " ".join(span.replace(r"\|", "|").split())
        if found := re.match(typed, line) or re.match(rf"((?:{'|'.join(COMMANDS)}) .*--.*)", line):
            yield found[1]


def fault_in(line):
    """Why the command line would refuse this. A value may be missing, or a word in capitals."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = [*takewhile(lambda word: word.strip(lexer.punctuation_chars), lexer)]
    context = click.Context(group, **group.context_settings)
    words = [word for word in words if word != "[options]"]
    if not words or words[0].isupper() or words[0] == "…":
        return None
    command = group if words[0].startswith("-") else group.get_command(context, words.pop(0))
    if command is None:
        return "There is no such command."
    context = click.Context(command, context, **command.context_settings)
    try:
        values, extra, _ = command.make_parser(context).parse_args(words)
        for each in command.params:
            value = values.get(each.name)
            if isinstance(each.type, click.Choice) and isinstance(value, str) and value.islower():
                each.type.convert(value, each, context)
    except click.BadOptionUsage as error:
        return None if error.option_name == line.split()[-1] else error.format_message()
    except click.UsageError as error:
        return error.format_message()
    return f"It takes no {extra}." if {*extra} - {"…"} else None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_on_a_page_exists(page):
    # The texts that the format signs start with "playbill" too, as in `playbill seal 1`.
    lines = [x for x in command_lines(page.read_text()) if not re.match(r"\w+ 1 ?\\n", x)]
    assert {line: fault for line in lines if (fault := fault_in(line))} == {}


@pytest.mark.parametrize(
    "text",
    [
        "Run `playbill lnad`.",
        "Run `playbill land\n--bacth night`.",
        "Use `land --fast`.",
        "```sh\nA=1 playbill export last --format doc\n```",
        "```sh\nplaybill run \\\n  --fast  # at once\n```",
        "```console\n$ true && playbill show a b | less\n```",
        "```\nNext:    playbill undo --all\n```",
    ],
)
def test_a_wrong_command_on_a_page_would_be_found(text):
    [line] = command_lines(text)
    assert fault_in(line)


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
