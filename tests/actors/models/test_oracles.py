"""The vendors' own SDKs vouch for the test server, and their types for our requests."""

import pytest
from pydantic import TypeAdapter

from playbill_events.messages import Image, UserMessage
from tests.support.backends import PROTOCOLS, talking
from tests.support.model_rules import Rejected, sign, understand
from tests.support.model_server import Fault, ModelServer, Reply, Request, call

pytestmark = pytest.mark.slow

TURNS = [Reply("Reading it.", [call("read_file", path="a.py")], "A thought."), "Done."]
ASK = {"role": "user", "content": "Go."}
STRICT = {"api_key": "k", "max_retries": 0, "_strict_response_validation": True}


def test_the_openai_sdk_makes_a_round_trip_in_both_of_its_protocols():
    import openai

    with ModelServer(TURNS, key="k") as server:
        client = openai.OpenAI(base_url=server.url, **STRICT)
        with client.chat.completions.stream(model="m", messages=[ASK]) as stream:
            message = stream.get_final_completion().choices[0].message
        assert message.tool_calls[0].function.arguments == '{"path": "a.py"}'
        output = list(client.responses.create(model="m", input=[ASK], stream=True))[-1].response
        result = {"type": "function_call_output", "call_id": output.output[-1].call_id}
        history = [ASK, *output.output, result | {"output": "x"}]
        with client.responses.stream(model="m", input=history) as stream:
            assert stream.get_final_response().output_text == "Done."
        server.turns = [Fault(429)]
        with pytest.raises(openai.RateLimitError):
            client.responses.create(model="m", input=[ASK], stream=True)


def test_the_anthropic_sdk_makes_a_round_trip_with_thinking():
    import anthropic

    with ModelServer(TURNS, key="k") as server:
        client = anthropic.Anthropic(base_url=server.root, **STRICT)
        with client.messages.stream(model="m", max_tokens=9, messages=[ASK]) as stream:
            thought, _, use = stream.get_final_message().content
        assert (thought.thinking, use.input) == ("A thought.", {"path": "a.py"})
        blocks = [thought, {"type": "tool_use", "id": use.id, "name": use.name, "input": use.input}]
        result = {"type": "tool_result", "tool_use_id": use.id, "content": "x"}
        history = [ASK, {"role": "assistant", "content": blocks}, ASK | {"content": [result]}]
        with client.messages.stream(model="m", max_tokens=9, messages=history) as stream:
            assert stream.get_final_text() == "Done."


def _unfold(value):
    """pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: _unfold(item) for key, item in value.items()}
    return (
        value
        if isinstance(value, str) or not hasattr(value, "__iter__")
        else [*map(_unfold, value)]
    )


@pytest.mark.parametrize("model", [*PROTOCOLS, "anthropic/claude-opus-5-5"])
async def test_our_requests_have_the_types_that_the_sdks_declare(model, tmp_path):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    thinks = model != PROTOCOLS[0]
    with ModelServer([TURNS[0] if thinks else TURNS[0].calls, "Done."]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            talk.messages = [UserMessage("Go.", (Image("image/png", "iVBORw0KGgo="),))]
            await talk.reply(), await talk.reply()
    request = server.requests[1]
    declared = {
        "chat": CompletionCreateParamsStreaming,
        "responses": ResponseCreateParamsStreaming,
        "messages": MessageCreateParamsStreaming,
    }[request.protocol]
    # Validation drops the keys that a type does not have, so equality shows there are none.
    adapter = TypeAdapter(declared)
    assert _unfold(adapter.validate_python(request.body)) == request.body


def _assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


USE = {"type": "tool_use", "id": "a", "name": "t", "input": {}}
THOUGHT = {"type": "thinking", "thinking": "changed", "signature": sign("m", "first")}


@pytest.mark.parametrize(
    ("protocol", "body", "reason"),
    [
        (
            "chat",
            {"messages": [ASK, {"role": "tool", "tool_call_id": "a", "content": ""}]},
            "No tool",
        ),
        ("chat", {"messages": [{"role": "robot", "content": "x"}]}, "Invalid role"),
        ("chat", {"messages": [ASK], "tools": []}, "empty array"),
        ("chat", {"messages": [{"role": "user", "content": "\ud83d"}]}, "Malformed"),
        ("responses", {"input": [ASK], "messages": []}, "Unknown parameter"),
        ("messages", {"messages": [ASK]}, "max_tokens"),
        ("messages", {"max_tokens": 1, "messages": [ASK | {"content": " "}]}, "whitespace"),
        ("messages", {"max_tokens": 1, "messages": [ASK, _assistant(USE), ASK]}, "No tool result"),
        ("messages", {"max_tokens": 1, "messages": [ASK, _assistant(THOUGHT), ASK]}, "signature"),
    ],
)
def test_the_server_rejects_what_the_vendors_do(protocol, body, reason):
    headers = {"anthropic-version": "2023-06-01"}
    with pytest.raises(Rejected, match=reason):
        understand(Request(protocol, "", headers, {"model": "m", **body}, 0, 0, None))
