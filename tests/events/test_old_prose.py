"""What older logs hold only as words is read as fields, and new logs store the fields."""

import json

import pytest

from playbill_events import chain, codec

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
