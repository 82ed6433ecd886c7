"""Damage a sound sample of each format: it is read, or refused in one line, and never crashes."""

import json
from contextlib import suppress
from pathlib import Path

import pytest
import trio
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_preferences
from playbill_actors.config.rule_check import check_rule
from playbill_actors.models.script_file import load_script
from playbill_actors.permissions.judging import judge
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.load import load_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.tools.definitions import read_definition
from playbill_actors.tools.mcp_config import read_servers
from playbill_actors.vendor_clis.executable import serve
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError
from playbill_events.settings import Rules
from playbill_events.tools import Access

GOLDEN = Path(__file__).parent / "vendors" / "golden"
PIECES = [*"[]{}()\"'\\=:,.*?!#|&$-/ \n\0é", "{{", "}}", "{%", "${", "**", "null", "true", "nan"]
PIECES += ["-1", "1e999", "9" * 5000, "\\ud800", "\\u0000", "[" * 600, "2026-01-01", "---\n"]
junk = st.sampled_from(
    [None, True, -1, 1.5, 10**30, "", "x", "\ud800", [], [[]], [1], {}, {"a": 1}]
)

SETTINGS = 'model = "openai/m"\nallow = ["shell(git log *)"]\nmax_cost = 1.5\nmax_calls = 3\n'
SCRIPT = [
    {"text": "a", "calls": [{"name": "glob", "arguments": {"pattern": "*"}}], "delay": 1},
    {"errors": [{"kind": "rate-limit", "retry_after": 2}], "usage": {"input_tokens": 5}},
]
SERVERS = {
    "mcpServers": {
        "a": {"command": "tool", "args": ["${HOME:-x}"], "env": {"K": "v"}},
        "b": {"type": "http", "url": "http://127.0.0.1:1/mcp", "headers": {"K": "v"}},
    }
}
SKILL = "---\nname: tidy\ndescription: Use it: often\ntools: [grep]\n---\nBody.\n"
PROGRAM = """\
[inputs.n]
default = 2
[[step]]
id = "a"
run = "ls {{ inputs.n | raw }}"
[[step]]
id = "b"
for_each = "steps.a.lines"
parallel = 4
when = "item != 'x'"
agent = "{% if item %}Go {{ item[0] }}{% endif %}"
allow = ["edit_file(src/**)"]
"""


def home_of(path):
    return Home(path.parent / "home", path.parent / "home", "")


READERS = {
    "settings.toml": (SETTINGS, read_preferences),
    "script.json": (SCRIPT, load_script),
    ".mcp.json": (SERVERS, lambda path: read_servers(path.parent, home_of(path), {}, trusted=True)),
    "SKILL.md": (SKILL, lambda path: read_definition(path, "tidy")),
    "p.toml": (
        PROGRAM,
        lambda path: load_program(path, ProgramFinder(path.parent, home_of(path), False), KINDS),
    ),
}


@st.composite
def damaged_text(draw, text):
    for _ in range(draw(st.integers(1, 2))):
        at, cut = draw(st.integers(0, len(text))), draw(st.integers(0, 3))
        text = text[:at] + draw(st.sampled_from(PIECES)) + text[at + cut :]
    return text


def places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from places(holder[key])


@st.composite
def damaged_data(draw, data):
    data = json.loads(json.dumps(data))
    found = list(places(data))
    holder, key = found[draw(st.integers(0, len(found) - 1))]
    holder[key] = draw(junk)
    return data


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused_by_name(name, tmp_path):
    (sample, read), path = READERS[name], tmp_path / name
    text = sample if isinstance(sample, str) else json.dumps(sample)
    path.write_text(text)
    assert read(path)
    texts = damaged_text(text)

    @settings(max_examples=250)
    @given(texts if sample is text else texts | damaged_data(sample).map(json.dumps))
    def check(damaged):
        path.write_text(damaged)
        try:
            read(path)
        except UsageError as error:
            assert path.stem in str(error) and "\n" not in str(error)

    check()


@settings(max_examples=300)
@given(st.sampled_from(["shell(git log *)", "edit_file(src/**/[ab].py)"]).flatmap(damaged_text))
def test_a_damaged_rule_is_refused_or_beats_itself_as_a_denial(rule):
    # A rule of several commands allows each alone, and denies only all together.
    assume("|" not in rule and "&&" not in rule)
    with suppress(UsageError):
        check_rule(rule)
        for tool, access in (("shell", ("run", "git log x")), ("edit_file", ("write", "src/a.py"))):
            verdict = judge(tool, [Access(*access)], Rules(allow=(rule,), deny=(rule,)), BEHAVIOUR)
            assert verdict.outcome in ("deny", "ask")


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_a_vendors_damaged_output_is_still_parsed(name):
    files = sorted(GOLDEN.glob(f"{name}.*.jsonl"))
    messages = [json.loads(line) for path in files for line in path.read_text().splitlines()]

    @settings(max_examples=150)
    @given(damaged_data(messages))
    def check(damaged):
        request = {"schemaVersion": 1, "command": "parse-output", "provider": name}
        request["stdout"] = "\n".join(map(json.dumps, damaged))
        reply, code = trio.run(serve, json.dumps(request).encode(), {})
        assert code == 0, reply
        json.dumps(reply, allow_nan=False)

    check()
