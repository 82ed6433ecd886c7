import json
import re
import shutil
from pathlib import Path

import pytest
from attrs import asdict

import playbill_actors
from playbill_actors.config.built_in_tools import BUILT_IN_TOOLS
from playbill_hosts.acp.updates import Updates
from playbill_projections.entries import ToolEntry
from playbill_projections.transcript import Transcript
from tests.support.cli import tool

TOOLS = {described.name: described for described in BUILT_IN_TOOLS}


def test_the_manual_lists_each_tool_with_its_arguments():
    page = (Path(__file__).parents[3] / "docs/reference/tools.md").read_text()
    table = page.partition("\n## ")[0]
    rows = re.findall(r"(?m)^\| \[?`([a-z_]+)`[^|]*\| ([^|:]*)", table)
    assert {name: re.findall(r"`(.*?)`", cell) for name, cell in rows} == {
        name: [
            each + "?" * (each not in schema.get("required", ())) for each in schema["properties"]
        ]
        for name, described in TOOLS.items()
        for schema in [described.spec.parameters]
    }


def question(**more):
    return {"questions": [{"id": "q", "prompt": "?", **more}]}


@pytest.mark.parametrize(
    ("name", "sent", "read"),
    [
        ("read_file", {"path": "a", "offset": "3", "limit": 2.0}, {"offset": 3, "limit": 2}),
        ("read_file", {"path": "a", "offset": None, "cwd": None, "reason": "x"}, {"offset": 0}),
        ("write_file", {"path": "a", "content": ""}, {"content": ""}),
        ("write_file", {"path": "7", "content": "[1]"}, {"path": "7", "content": "[1]"}),
        ("shell", {"command": "ls", "background": "true"}, {"background": True}),
        ("shell", {"command": "ls", "timeout": "null", "background": "null"}, {"timeout": None}),
        ("grep", {"pattern": " ", "path": ""}, {"pattern": " ", "path": "."}),
        ("check_env", {"names": '["A", 1]'}, {"names": ["A", "1"], "path": ".env"}),
        ("set_env", {"values": '{"A": 1, "B": true}'}, {"values": {"A": "1", "B": "true"}}),
        ("schedule", {"action": "", "prompt": "p", "delay": "0"}, {"action": "set", "delay": 0}),
        ("schedule", {"action": "list", "prompt": " "}, {"action": "list"}),
        ("update_tasks", {"tasks": "[]"}, {"tasks": []}),
        (
            "update_tasks",
            {"tasks": ["a", {"content": "b", "status": "completed", "activeForm": "x"}]},
            {"tasks": [{"text": "a", "status": "pending"}, {"text": "b", "status": "completed"}]},
        ),
    ],
)
def test_arguments_are_read_as_models_send_them(name, sent, read):
    assert json.loads(json.dumps(asdict(TOOLS[name].read(sent)))).items() >= read.items()


def test_a_question_with_options_is_a_choice_unless_it_says_otherwise():
    sent = [question(), question(options="[1, 2]"), question(options=["a"], kind="text", header="")]
    read = [TOOLS["ask"].read(each).questions[0] for each in sent]
    assert [(each.kind, each.options) for each in read] == [
        ("text", ()),
        ("single", ("1", "2")),
        ("text", ("a",)),
    ]


@pytest.mark.parametrize(
    ("name", "sent", "said"),
    [
        ("read_file", {"path": " "}, 'read_file: "path" must be a string that is not empty.'),
        ("read_file", {"path": 7}, '"path" must be a string.'),
        ("read_file", {"path": "a", "limit": "NaN"}, '"limit" must be a number that is not'),
        ("shell", {"command": "ls", "timeout": True}, '"timeout" must be a number'),
        ("shell", {"command": "ls", "background": "yes"}, '"background" must be true or false'),
        ("edit_file", {"path": "a", "old": "x", "new": "x"}, "nothing to change"),
        ("ask", {"questions": []}, "from 1 to 20 questions"),
        ("ask", {"questions": [{"id": "q"}]}, 'ask, question 1 needs "prompt"'),
        ("ask", question(options=[{}]), "ask, question 1, option 1 must be a string."),
        ("ask", question(kind="multi"), "needs options"),
        ("ask", question(options=["a"], sensitive=True), "its kind must be text"),
        ("update_tasks", {"tasks": "a, b"}, '"tasks" must be a list.'),
        ("update_tasks", {"tasks": [7]}, 'task 1: "text" must be a string.'),
        ("set_env", {"values": {}}, "not empty"),
        ("set_env", {"values": {"A": None}}, "must be a string"),
        ("set_env", {"values": {"a b": "1"}}, "no name for a variable"),
        ("schedule", {"delay": 1}, 'needs "prompt"'),
        ("schedule", {"action": "cancel"}, 'needs "id"'),
    ],
)
def test_a_wrong_argument_is_named(name, sent, said):
    with pytest.raises(ValueError) as misfit:
        TOOLS[name].read(sent)
    assert said in str(misfit.value)


DESCRIPTION = """
@built_in("count_lines", "count:CountLines", "search", takes_patterns=True, alias="Wc")
@frozen
class CountArguments:
    PURPOSE = "Count a file's lines."
    HINT = "Count before you read."

    path: _Path
    most: Annotated[Count, "Stop here."] = 0
"""
CODE = """
from playbill_actors.tools.paths import locate
from playbill_actors.tools.protocol import BuiltInTool, ToolOutcome
from playbill_events.tools import Found, ToolInspected

class CountLines(BuiltInTool):
    async def inspect(self, call, context):
        place = locate(context, call.name, "read", self.read(call).path)
        return ToolInspected(call.id, accesses=(place.access,))

    async def run(self, call, inspected, context):
        given = self.read(call)
        lines = min((context.directory / given.path).read_text().count("\\n"), given.most)
        return ToolOutcome("Counted.", found=Found(lines))
"""


def test_a_new_tool_takes_one_description_and_one_module(cli):
    source = cli.root / "source/playbill_actors"
    shutil.copytree(Path(playbill_actors.__file__).parent, source)
    table = source / "config/built_in_tools.py"
    table.write_text(table.read_text().replace("\nTOOL_NAMES =", f"{DESCRIPTION}\nTOOL_NAMES ="))
    (source / "tools/count.py").write_text(CODE)

    cli.write("a", "1\n2\n3\n")
    cli.write(".claude/agents/tally.md", "---\ndescription: Counts.\ntools: Wc\n---\n")
    program = cli.write("p.toml", 'step = [{ agent = "Go.", tools = ["count_lines", "spawn*"] }]')
    calls = [tool("count_lines", path=path, most="2") for path in ("a", "hidden/b", None)]
    model = cli.script([*calls, tool("spawn_agent", prompt="Go.", agent="tally"), "Done.", "Done."])
    options = ["--model", model, "--deny", "count_lines(hidden)"]
    cli("run", program, *options, env={"PYTHONPATH": str(source.parent)})

    parent, child = (event["data"] for event in cli.events(type="agent.briefed"))
    assert "- Count before you read.\n" in parent["system"]
    assert [each["parameters"]["properties"]["most"] for each in child["tools"]] == [
        {"type": "integer", "description": "Stop here."}
    ]
    # These views, and the replay that follows, have never heard of the tool.
    transcript, updates, sent = Transcript(), Updates(bytes), []
    with cli.store() as store:
        for record in store.records(store.latest()):
            transcript.evolve(record)
            sent += updates.of(record, history=True)
    entries = [entry for entry in transcript.entries if isinstance(entry, ToolEntry)]
    assert [entry.status for entry in entries[:3]] == ["ok", "denied", "invalid"]
    assert (entries[0].category, entries[0].found.count) == ("search", 2)
    assert next(update["kind"] for update in sent if "kind" in update) == "search"
