import json
from itertools import pairwise

import pytest
from attrs import evolve

from playbill_actors.agent.conversation import Conversation
from playbill_actors.agent.trimming import STUB, Trimming
from playbill_events.agent import ContextTrimmed, ModelCalled
from playbill_events.messages import UserMessage
from playbill_events.tools import ToolFinished
from tests.support.cli import tool
from tests.support.model_server import call

READS = 45
MARK = ',"cache_control":{"type":"ephemeral"}'


def reads(bench):
    bench.write({f"f{n}": f"This is a line of file {n}.\n" * 200 for n in range(READS)})
    return [*(call("read_file", path=f"f{n}") for n in range(READS)), "Done."]


def extends(earlier, later):
    """Byte for byte, but for the brackets that close a request and the mark of its cache."""
    texts = []
    for body in (earlier.body, later.body):
        history = body.get("messages") or body["input"]
        rest = {key: value for key, value in body.items() if value is not history}
        texts.append(json.dumps([rest, history], separators=(",", ":")).replace(MARK, ""))
    return texts[1].startswith(texts[0].rstrip("]}"))


@pytest.mark.parametrize(
    "model", ["openai/gpt-5.1", "openai-responses/gpt-5.1", "anthropic/claude-sonnet-5-5"]
)
def test_each_request_extends_the_last_but_at_a_batch_of_stubs(bench, model):
    bench.model, turns = model, reads(bench)
    bench.run(turns, max_calls=40)
    requests = bench.requests
    assert bench.resume(turns, max_calls=99).outcome == "success"
    steps = bench.events(ModelCalled | ContextTrimmed)
    batches = [
        isinstance(a, ContextTrimmed) for a, b in pairwise(steps) if isinstance(b, ModelCalled)
    ]
    assert [not extends(*pair) for pair in pairwise(requests + bench.requests)] == batches
    assert 1 <= sum(batches) <= 2
    results = bench.requests[-1].results
    assert results[0] == STUB and STUB not in results[-10:]
    assert STUB not in [each.output for each in bench.events(ToolFinished)]


def test_a_changed_conversation_has_the_digest_and_size_of_a_new_one():
    messages = [UserMessage(text) for text in ("one", "two", "three")]
    for place in range(3):
        changed = [*messages[:place], UserMessage("a longer text"), *messages[place + 1 :]]
        assert Conversation.of(messages).changed_to(changed) == Conversation.of(changed)


def test_stubs_put_off_a_summary(cli):
    for n in range(50):
        cli.write(f"f{n}", f"This is a line of file {n}.\n" * 60)
    turns = [*(tool("read_file", path=f"f{n}") for n in range(50)), "Done."]
    done = cli("run", "-m", "Read.", "--model", cli.script(turns), "--context-window", "20000")
    assert cli.events(type="context.trimmed") and not cli.events(type="context.compacted")
    assert "old tool results with stubs" in done.stdout + done.stderr
    for form in ("html", "atif"):
        assert "old tool results with stubs" in cli("export", "last", "--format", form).stdout


@pytest.mark.parametrize(
    ("tokens", "carried", "full", "due"),
    [
        (20_000, 329_999, False, False),
        (20_000, 330_000, False, True),
        (19_999, 9_000_000, False, False),
        (10_000, 0, True, True),
        (9_999, 9_000_000, True, False),
    ],
)
def test_a_batch_is_due_once_it_pays(tokens, carried, full, due):
    trimming = evolve(Trimming(), old=["c"], tokens=tokens, carried=carried)
    expected = ContextTrimmed(("c",), STUB, tokens) if due else None
    assert trimming.decide(50_000, 100_000, full=full) == expected


@pytest.mark.parametrize(
    ("used", "freed", "outgrown"),
    [
        (100_000, 60_000, False),
        (100_000, 60_001, True),
        (70_000, 500_000, False),
        (170_000, 0, False),
    ],
)
def test_stubs_do_not_put_off_the_summary_of_a_bulk_that_they_cannot_shrink(used, freed, outgrown):
    assert Trimming(tokens=10_000, freed=freed).is_outgrown(used, 160_000) == outgrown


def test_a_skill_and_short_results_are_never_stubbed(bench):
    skill = "---\ndescription: Style.\n---\n" + "Write plainly. " * 200
    bench.write({".playbill/skills/style/SKILL.md": skill})
    first = [call("load_skill", name="style"), call("glob", pattern="f1")]
    bench.run([*first, *reads(bench)])
    loaded, listed, read = bench.requests[-1].results[:3]
    assert ("Write plainly." in loaded, listed, read) == (True, "f1", STUB)
