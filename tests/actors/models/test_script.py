import json
import re

import pytest
import trio

from playbill_actors.models.choose import check_binding
from playbill_events.errors import UsageError
from playbill_events.messages import Usage, UserMessage
from playbill_events.settings import Binding
from tests.support.backends import talking


def script(folder, content):
    (path := folder / "turns.json").write_text(json.dumps(content))
    return f"script/{path}"


async def test_the_turn_follows_from_the_number_of_replies_and_running_out_is_clear(tmp_path):
    read = {"name": "read_file", "arguments": {"path": "a"}}
    model = script(tmp_path, [{"calls": [read], "usage": {"input_tokens": 5, "cost": 2}}, "Done."])
    async with talking(model, None, tmp_path) as talk:
        assert (await talk.reply(replies=1)).message.text == "Done."
        first = await talk.reply(replies=0)
        error = await talk.failure(replies=2)
    assert first.message.calls[0].arguments == {"path": "a"}
    assert first.usage == Usage(5, cost=2)
    assert error.kind == "permanent" and '"agent" needs turn 3' in str(error)


@pytest.mark.parametrize(
    ("agent", "prompt", "answer"),
    [
        ("up[3]/agent", "x", "third"),
        ("up[12]/agent", "x", "any item"),
        ("fix/agent", "Mend the parser.", "parser"),
        ("up3/agent", "x", "other"),
    ],
)
async def test_an_agent_gets_the_first_section_that_fits(agent, prompt, answer, tmp_path):
    sections = [
        {"path": "up[3]", "turns": ["third"]},
        {"path": "up[*]/agent", "turns": ["any item"]},
        {"prompt": "the parser", "turns": ["parser"]},
    ]
    model = script(tmp_path, {"agents": sections, "turns": ["other"]})
    async with talking(model, None, tmp_path, agent=agent) as talk:
        talk.messages = [UserMessage(prompt)]
        assert (await talk.reply()).message.text == answer
        talk.messages = [UserMessage((await talk.reply(purpose="compact")).message.text)]
        assert (await talk.reply()).message.text == answer


async def test_errors_fail_so_many_attempts_and_an_error_fails_all(tmp_path):
    errors = [{"kind": "rate-limit", "retry_after": 2}, "transient"]
    model = script(tmp_path, [{"text": "At last.", "errors": errors}, {"error": "auth"}])
    async with talking(model, None, tmp_path) as talk:
        assert (await talk.failure()).retry_after == 2
        assert (await talk.failure()).kind == "transient"
        assert (await talk.reply()).message.text == "At last."
        assert [(await talk.failure(replies=1)).kind for _ in range(3)] == ["auth"] * 3


async def test_a_paced_toml_script_streams_word_by_word(tmp_path, autojump_clock):
    text = 'pace = 1\r\n[[turns]]\r\ntext = "one two three"\r\ndelay = 10\r\n'
    (tmp_path / "turns.toml").write_text(text, "utf-8-sig")
    async with talking(f"script/{tmp_path}/turns.toml", None, tmp_path) as talk:
        await talk.reply()
    assert [text for text, _ in talk.streamed] == ["one", " two", " three"]
    assert trio.current_time() == 13


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([{"txt": "a"}], 'turn 1: unknown key "txt". Did you mean "text"?'),
        (["a", {"calls": [{}]}], 'turn 2, call 1: a call needs a "name"'),
        ({"agents": [{"turns": [{"delay": -1}]}]}, 'agent 1, turn 1: "delay" must be a number'),
        ([{"error": "ratelimit"}], 'Did you mean "rate-limit"?'),
        ({"turns": "a"}, '"turns" must be a list'),
        ({}, "there are no turns"),
        (7, "expected a table"),
    ],
)
def test_a_mistake_in_a_script_is_found_before_the_run(content, message, tmp_path):
    with pytest.raises(UsageError, match=re.escape(message)):
        check_binding(Binding(script(tmp_path, content)))


def test_a_script_is_logged_by_its_absolute_path(tmp_path, monkeypatch):
    model = script(tmp_path, ["a"])
    monkeypatch.chdir(tmp_path)
    assert check_binding(Binding("script/turns.json")).model == model
    with pytest.raises(UsageError, match="Cannot read the script"):
        check_binding(Binding("script/gone.json"))
