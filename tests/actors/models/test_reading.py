"""What compatible servers and gateways add to a reply, in the shapes that they really send."""

import json

import pytest
from attrs import astuple

from playbill import Binding, RunConfig, RunInput, run_agent_sync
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


@pytest.mark.parametrize(
    ("bill", "cost"),
    [
        ({"cost": 0.25}, 0.25),
        ({"cost": 0}, 0.0),
        ({"cost": 0.25, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ({"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, 2.5),
        ({"cost": 0, "is_byok": True}, 0.000225),
        ({"cost": {"total": 3}}, 0.000225),
        ({"cost": -1}, 0.000225),
    ],
)
async def test_a_billed_cost_beats_the_list_price(bill, cost, tmp_path):
    reply, _ = await read(stream(delta("Hi."), end(usage=COUNTS | bill)), tmp_path)
    assert reply.usage.cost == cost


@pytest.mark.parametrize("model", ["openai-responses/gpt-5", "anthropic/claude-sonnet-4-5"])
async def test_the_other_protocols_read_a_billed_cost_too(model, tmp_path):
    said = [{"type": "text", "text": "Hi."}]
    usage = {"input_tokens": 100, "output_tokens": 10, "cost": 0.25}
    body = {"content": said, "output": [{"type": "message", "content": said}], "usage": usage}
    assert (await read(whole(body), tmp_path, model))[0].usage.cost == 0.25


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


@pytest.mark.parametrize(
    ("raw", "kind"),
    [
        ("The model is off for maintenance.", "permanent"),
        (json.dumps({"error": {"message": "prompt is too long: 9 tokens > 8"}}), "overflow"),
    ],
)
async def test_a_gateway_s_error_gives_the_vendor_s_own_words(raw, kind, tmp_path):
    metadata = {"raw": raw, "provider_name": "Acme"}
    error = {"message": "Provider returned error", "code": 400, "metadata": metadata}
    with ModelServer([whole({"error": error}, 400)]) as server:
        async with talking("openai/m", server.url, tmp_path) as talk:
            failure = await talk.failure()
    assert failure.kind == kind and "Acme" in str(failure)
    assert "off for maintenance" in str(failure) or "9 tokens > 8" in str(failure)


async def test_the_grounds_of_a_refusal_are_read_from_a_stream(tmp_path):
    details = {"type": "refusal", "category": "cyber", "explanation": "It builds malware."}
    ended = {"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": details}}
    turn = stream({"type": "message_start", "message": {}}, ended, {"type": "message_stop"})
    reply, _ = await read(turn, tmp_path, "anthropic/claude-sonnet-4-5")
    assert (reply.stop, reply.refusal) == ("refusal", "Category: cyber. It builds malware.")


def test_a_refused_run_fails_with_the_vendor_s_grounds(tmp_path):
    details = {"type": "refusal", "category": None, "explanation": "It builds malware."}
    body = {"content": [], "stop_reason": "refusal", "stop_details": details}
    with ModelServer([whole(body)]) as server:
        config = RunConfig("Go.", Binding("anthropic/claude-sonnet-4-5", server.url))
        result = run_agent_sync(config, RunInput(tmp_path))
    assert result.failure.message == "The model refused. It builds malware."
