"""What compatible servers and gateways add to a reply, in the shapes that they really send."""

import json

import pytest
from attrs import astuple

from playbill_actors.models.think_tags import ThinkTags
from tests.support.backends import talking
from tests.support.model_server import ModelServer, Raw

COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}


def stream(*events):
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n")


def whole(body, status=200):
    return Raw(json.dumps(body), status, "application/json")


def delta(content):
    return {"choices": [{"delta": {"content": content}}]}


def end(choice=None, **fields):
    return {"choices": [{"delta": {}, "finish_reason": "stop", **(choice or {})}], **fields}


async def read(turn, folder, model="openai/gpt-5"):
    with ModelServer([turn]) as server:
        async with talking(model, server.url, folder) as talk:
            return await talk.reply(), talk.streamed


@pytest.mark.parametrize(
    ("last", "cached"),
    [
        (end(x_groq={"id": "req_1", "usage": COUNTS}), 0),
        (end(usage=COUNTS | {"num_cached_tokens": 32}), 32),
        (end(usage=COUNTS | {"cached_tokens": 32}), 32),
        (end({"usage": COUNTS | {"cached_tokens": 32}}), 32),
        (end(usage=COUNTS | {"prompt_cache_hit_tokens": 32}), 32),
    ],
)
async def test_usage_is_read_wherever_a_vendor_puts_it(last, cached, tmp_path):
    reply, _ = await read(stream(delta("Hi."), last), tmp_path)
    assert astuple(reply.usage)[:3] == (100, 10, cached)


async def test_mistral_s_thinking_parts_are_thinking(tmp_path):
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "Two and two."}]}]
    reply, _ = await read(stream(delta(thought), delta("4"), end()), tmp_path)
    assert (reply.message.thinking, reply.message.text) == ("Two and two.", "4")


@pytest.mark.parametrize(
    ("said", "text", "thinking"),
    [
        ("<think>a < b </th</think>\n\n4 <think>", "4 <think>", "a < b </th"),
        ("\n<think></think>4", "4", ""),
        (" <thin> is no tag", " <thin> is no tag", ""),
        ("Use <think>so</think>.", "Use <think>so</think>.", ""),
        ("<thi", "<thi", ""),
        ("<think>cut at </thi", "", "cut at </thi"),
    ],
)
def test_think_tags_are_found_however_the_stream_is_cut(said, text, thinking):
    for size in range(1, len(said) + 1):
        tags = ThinkTags()
        parts = [tags.split(said[at : at + size]) for at in range(0, len(said), size)]
        assert tuple(map("".join, zip(*parts, tags.flush(), strict=True))) == (text, thinking)


async def test_tagged_thinking_is_neither_streamed_nor_kept_as_the_answer(tmp_path):
    pieces = map(delta, ["<th", "ink>\n[ABORT] or not?</", "think>\n\nDone."])
    reply, streamed = await read(stream(*pieces, end()), tmp_path)
    assert (reply.message.text, reply.message.thinking) == ("Done.", "\n[ABORT] or not?")
    assert "".join(text for text, _ in streamed) == "Done."


async def test_a_whole_reply_that_never_closes_the_tag_is_text(tmp_path):
    reply, _ = await read(stream(delta("<think> is a tag."), end()), tmp_path)
    assert (reply.message.text, reply.message.thinking) == ("<think> is a tag.", "")
