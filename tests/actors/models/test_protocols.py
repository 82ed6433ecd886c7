"""Each HTTP protocol against the strict server: round trips, histories and opaque fields."""

import json
import threading
from pathlib import Path
from pkgutil import resolve_name

import pytest
import trio
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.models import dialect, http
from playbill_actors.models.protocol import ModelRequest
from playbill_events.codec import from_data, to_data
from playbill_events.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from tests.support.backends import PROTOCOLS, READ, talking
from tests.support.model_rules import understand
from tests.support.model_server import Fault, ModelServer, Raw, Reply, Request, call

DIALECTS = {name: resolve_name(code) for name, code in http.DIALECTS.items()}
MODELS = [*PROTOCOLS, "anthropic/claude-sonnet-5-5", "gemini/gemini-3.8-flash", "ollama/qwen3:8b"]
CAPTURES = Path(__file__).parent / "captures"
PICTURE = Image("image/png", "iVBORw0KGgo=")
READS = [call("read_file", path="a.py"), call("read_file", path="é \U0001f600.py")]
THOUGHTFUL = Reply("I will read both.", READS, thinking="Two files, so two calls.")


@pytest.mark.parametrize("model", MODELS)
async def test_a_tool_round_trip_is_accepted_on_one_connection(model, tmp_path):
    with ModelServer([THOUGHTFUL, Reply("All done.", usage=(900, 20, 600, 100))]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            first, second = await talk.reply(), await talk.reply()
    assert [c.arguments for c in first.message.calls] == [c.arguments for c in READS]
    assert (first.message.text, first.message.thinking) == (THOUGHTFUL.text, THOUGHTFUL.thinking)
    assert "".join(text for text, _ in talk.streamed) == "I will read both.All done."
    assert "".join(thought for _, thought in talk.streamed) == THOUGHTFUL.thinking
    assert to_data(second.usage) | {"cost": None} == {
        "input_tokens": 900,
        "output_tokens": 20,
        "cache_read_tokens": 600,
        "cache_write_tokens": 100,
        "cost": None,
    }
    before, after = server.requests
    assert (after.system, after.tools) == ("Be brief.", ["read_file"])
    assert after.results == ["of call_1_1", "of call_1_2"]
    assert after.messages[1].text == THOUGHTFUL.text
    assert before.client_port == after.client_port


@pytest.mark.parametrize("model", MODELS[1:5])
async def test_signatures_go_back_verbatim_after_a_resume(model, tmp_path):
    with ModelServer([THOUGHTFUL, "Done."]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            await talk.reply()
        stored = [from_data(json.loads(json.dumps(to_data(m))), type(m)) for m in talk.messages]
        async with talking(model, server.url, tmp_path) as resumed:
            resumed.messages = stored
            await resumed.reply()
    (signature,) = server.requests[1].messages[1].signatures
    assert len(signature) == 64


@pytest.mark.parametrize("first", MODELS[:5])
async def test_any_model_can_take_over_in_the_middle_of_a_tool_loop(first, tmp_path):
    with ModelServer([THOUGHTFUL, "Done."]) as server:
        async with talking(first, server.url, tmp_path) as talk:
            await talk.reply()
        for second in [model for model in MODELS if model != first]:
            async with talking(second, server.url, tmp_path) as other:
                other.messages = list(talk.messages)
                assert (await other.reply()).message.text == "Done."
            assert THOUGHTFUL.thinking not in json.dumps(server.requests[-1].body)


@pytest.mark.parametrize("model", PROTOCOLS[1:])
async def test_reasoning_that_the_vendor_no_longer_accepts_is_left_out(model, tmp_path):
    with ModelServer([THOUGHTFUL, "Done."]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            await talk.reply()
            redacted = json.dumps(talk.messages[1].opaque).replace("Two", "[REDACTED:x]")
            talk.messages[1] = evolve(talk.messages[1], opaque=json.loads(redacted))
            error = await talk.failure()
            assert (error.kind, error.retry_after) == ("transient", 0)
            assert (await talk.reply()).message.text == "Done."
        server.rejected.pop()


@pytest.mark.parametrize(
    ("model", "complaint", "field"),
    [
        (PROTOCOLS[0], "Unknown parameter: 'stream_options'.", "stream_options"),
        (PROTOCOLS[1], "You must be verified to generate reasoning summaries.", "reasoning"),
        (PROTOCOLS[2], "thinking.type: enabled is not supported for this model", "thinking"),
    ],
)
async def test_an_optional_feature_is_given_up_once(model, complaint, field, tmp_path):
    with ModelServer([Fault(400, complaint)]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            kinds = [(await talk.failure()).kind for _ in range(2)]
    assert kinds == ["transient", "permanent"]
    assert [field in request.body for request in server.requests] == [True, False]


@pytest.mark.parametrize("model", PROTOCOLS)
async def test_images_reach_the_model_from_messages_and_from_results(model, tmp_path):
    with ModelServer([READS, "Seen.", "Again."]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            talk.messages = [UserMessage("What is this?", (PICTURE,))]
            await talk.reply()
            talk.messages[2] = evolve(talk.messages[2], images=(PICTURE, PICTURE))
            await talk.reply()
            talk.messages.append(UserMessage("More."))
            await talk.reply()
    seen = [sum(len(m.images) for m in request.messages) for request in server.requests]
    assert seen == [1, 3, 3]


async def test_anthropic_caches_the_brief_and_the_history_up_to_its_end(tmp_path):
    with ModelServer([THOUGHTFUL, "Done."]) as server:
        async with talking("anthropic/claude-opus-5-5", server.root, tmp_path) as talk:
            await talk.reply(), await talk.reply()
    body = server.requests[1].body
    assert json.dumps(body).count("cache_control") == 2
    assert "cache_control" in body["system"][-1]
    assert "cache_control" in body["messages"][-1]["content"][-1]
    assert body["thinking"]["type"] == "adaptive"


@pytest.mark.parametrize(
    ("model", "name"), list(zip(PROTOCOLS, ["chat", "responses", "messages"], strict=True))
)
async def test_streams_and_errors_captured_from_llama_cpp_are_understood(model, name, tmp_path):
    stream = Raw((CAPTURES / f"llamacpp_{name}_toolcall.sse").read_bytes())
    error = (CAPTURES / f"llamacpp_{name}_overflow.json").read_bytes()
    with ModelServer([stream, Raw(error, 400, "application/json")]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            reply = await talk.reply()
            assert (await talk.failure()).kind == "overflow"
    assert [(c.name, c.arguments) for c in reply.message.calls] == [
        ("read_file", {"path": "calc.py"})
    ]
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (187, 21)


@pytest.mark.parametrize("model", PROTOCOLS)
async def test_a_long_history_arrives_whole_and_a_compacted_one_replaces_it(model, tmp_path):
    with ModelServer(lambda _: call("read_file", path="x" * 30_000)) as server:
        async with talking(model, server.url, tmp_path) as talk:
            for _ in range(8):
                await talk.reply()
            talk.messages[:-2] = [UserMessage("The summary.")]
            await talk.reply()
    assert [request.replies for request in server.requests] == [*range(8), 1]
    assert server.requests[-1].prompt == "The summary."


@pytest.mark.parametrize("name", DIALECTS)
def test_the_bytes_encoded_for_a_step_do_not_grow_with_the_history(name):
    speaker, messages, sizes = DIALECTS[name]("m", ""), [UserMessage("Go.")], []
    encode = speaker.encode
    speaker.encode = lambda message: sizes.append(message) or encode(message)
    for step in range(200):
        messages.append(AssistantMessage("", (ToolCall(f"c{step}", "read_file"),)))
        messages.append(ToolResult(f"c{step}", "read_file", "x" * 2000))
        parts = speaker.body(ModelRequest("v/m", "", (READ,), messages))
        assert len(parts[-1]) < dialect.SEAL_AT + 100
    assert len(sizes) == len(messages)
    for changed in (300, 350, 390):
        del sizes[:]
        messages[changed] = ToolResult(messages[changed].call_id, "read_file", "A stub.")
        speaker.body(ModelRequest("v/m", "", (READ,), messages))
    assert len(sizes) == len(messages) - 351


TEXT = st.text(st.sampled_from(' \n\0"\\a}é\ud83d\U0001f600'), max_size=4)
IDS = st.sampled_from(["a", "b", "toolu_1", "functions.read:0", "x" * 70])
IMAGES = st.sampled_from([(), (PICTURE,)])


@st.composite
def histories(draw):
    """Valid or not, as a vendor CLI or a crash might leave them. Call ids are never reused."""
    messages, made = [], [""]
    for number in range(draw(st.integers(0, 7))):
        kind = draw(st.sampled_from("uaar"))
        if kind == "u":
            messages.append(UserMessage(draw(TEXT), draw(IMAGES)))
        elif kind == "a":
            ids = [f"{stem}{number}" for stem in draw(st.lists(IDS, max_size=2, unique=True))]
            calls = tuple(ToolCall(i, draw(TEXT), {"k": draw(TEXT)}, opaque={"x": 1}) for i in ids)
            messages.append(AssistantMessage(draw(TEXT), calls, opaque=[{}], origin="other/m"))
            made = ids or made
        else:
            call_id = draw(st.sampled_from(made))
            messages.append(ToolResult(call_id, "t", draw(TEXT), draw(st.booleans()), draw(IMAGES)))
    return messages


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(histories(), st.lists(st.integers(0, 6), max_size=4))
def test_changing_a_history_here_and_there_equals_encoding_it_at_once(history, places):
    for kind in DIALECTS.values():
        changing, messages = kind("claude-haiku-4-5", ""), [*history, UserMessage("Go.")]
        for place in (0, *places):
            place %= len(messages)
            messages[place] = evolve(messages[place], text=f"{messages[place].text}!")
            request = ModelRequest("v/m", "Rules.", (READ,), messages)
            assert changing.body(request) == kind("claude-haiku-4-5", "").body(request)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(histories())
def test_any_history_is_accepted_and_growing_it_equals_encoding_it_at_once(history):
    for protocol, kind in DIALECTS.items():
        growing = kind("claude-haiku-4-5", "")
        for length in range(len(history) + 1):
            request = ModelRequest("v/m", "Rules.", (READ,), history[:length])
            body = b"".join(growing.body(request))
            assert body == b"".join(kind("claude-haiku-4-5", "").body(request))
            understand(
                Request(protocol, "", growing.headers("k", None), json.loads(body), 0, 0, "")
            )


async def test_many_agents_of_a_run_call_at_once(tmp_path):
    hold = threading.Event()
    with ModelServer([Reply("Hi.", hold=hold)]) as server:
        async with talking("openai/m", server.url, tmp_path) as talk, trio.open_nursery() as group:
            for number in range(120):
                group.start_soon(
                    type(talk)("openai/m", server.url, talk.context, f"a{number}").reply
                )
            await server.reached(120)
            hold.set()
    assert len({request.client_port for request in server.requests}) == 120
