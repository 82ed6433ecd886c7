"""What older logs hold only as words is read as fields, and new logs store the fields."""

import json

import pytest

from playbill_events import chain, codec
from playbill_events.tools import Found
from tests.support.model_server import call
from tests.support.toolbench import bench  # noqa: F401

FILE = '\n\n<file path="a b.txt">\nhello\n</file>'
SPENT = [{"id": "budget", "prompt": "The step has used its budget of $2 (--max-cost)."}]


@pytest.mark.parametrize(
    ("type", "stored", "read"),
    [
        ("request.opened", {"kind": "budget", "questions": SPENT}, {"option": "--max-cost"}),
        ("request.opened", {"kind": "question", "questions": SPENT}, {"option": ""}),
        ("input.received", {"text": f"see{FILE}"}, {"typed": "see", "attached": ["a b.txt"]}),
        ("input.received", {"text": "see"}, {"typed": None, "attached": []}),
        ("input.received", {"text": f"a job printed{FILE}", "to": "agent"}, {"attached": []}),
        ("input.received", {"text": FILE, "typed": FILE}, {"typed": FILE, "attached": []}),
        ("run.noted", {"text": "Put back 1 file: a."}, {"restates": True}),
        ("run.noted", {"text": "There is nothing to undo."}, {"restates": False}),
    ],
)
def test_these_stored_fields_are_read_as_these(type, stored, read):
    payload = json.dumps({"id": "1"} | stored).encode()
    entry = chain.extend(chain.GENESIS, 1, "2026-12-25T10:00:00.000000Z", "host", type, payload)
    data = codec.to_data(codec.decode("r", entry, {}.get).event)
    assert {name: data[name] for name in read} == read


def test_a_spent_budget_names_its_option_and_a_message_its_files(cli):
    (cli.workspace / "a.txt").write_text("hello")
    model = cli.script([{"calls": [{"name": "glob", "arguments": {"pattern": "*"}}]}, "Done."])
    done = cli("run", "-m", "Look.", "--model", model, "--max-calls", "1", code=3)
    assert "--max-calls LARGER" in done.stdout + done.stderr
    assert cli.events(type="request.opened")[0]["data"]["option"] == "--max-calls"

    typed = f"see @a.txt, not this:{FILE}"
    cli("send", "last", typed)
    said = cli.events(type="input.received")[-1]["data"]
    assert (said["typed"], said["attached"]) == (typed, ["a.txt"])


def read_back(type, stored):
    payload = json.dumps(stored).encode()
    entry = chain.extend(chain.GENESIS, 1, "2026-12-25T10:00:00.000000Z", "agent", type, payload)
    return codec.decode("r", entry, {}.get).event


def test_a_result_s_words_give_the_counts_that_a_new_log_stores(bench):  # noqa: F811
    bench.write({"a": "x\ny\n", "many": "z\n" * 201})
    ended = bench.calls(
        call("read_file", path="many", limit=3),
        call("read_file", path="."),
        call("grep", pattern="x"),
        call("grep", pattern="z"),
        call("grep", pattern="absent"),
        call("glob", pattern="*"),
        call("glob", pattern="*.py"),
        call("check_env"),
    )
    lines = [Found(3), Found(0), Found(1), Found(200, more=True), Found(0)]
    expected = [*lines, Found(2, "file"), Found(0, "file"), None]
    assert [event.found for event in ended] == expected
    old = [{"call_id": "1", "name": e.name, "status": "ok", "output": e.output} for e in ended]
    assert [read_back("tool.finished", stored).found for stored in old] == expected


def test_a_call_s_category_comes_from_its_name_only_if_none_was_stored():
    calls = [{"name": "grep"}, {"name": "mcp__a__grep"}, {"name": "grep", "category": "run"}]
    reply = read_back("model.replied", {"message": {"calls": [{"id": "1"} | c for c in calls]}})
    assert [each.category for each in reply.message.calls] == ["search", "other", "run"]
