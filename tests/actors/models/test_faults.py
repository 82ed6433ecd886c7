"""What model servers get wrong, and what must come of it."""

import json
import socket
import threading
from contextlib import suppress

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.models.failures import failure
from playbill_actors.models.openai_chat import ChatReader
from playbill_actors.models.protocol import ModelError
from playbill_events.messages import UserMessage
from tests.support.backends import PROTOCOLS, talking
from tests.support.model_server import Call, Fault, ModelServer, Raw, Reply, Request, call
from tests.support.model_streams import FIRST, frame, stream

WRITE = call("write_file", path="a.py", content="one two three")
everywhere = pytest.mark.parametrize("model", PROTOCOLS)


async def outcome(model, turn, folder, **options):
    with ModelServer([turn]) as server:
        async with talking(model, server.url, folder, **options) as talk:
            try:
                return await talk.reply()
            except ModelError as error:
                return error


def chunks(*deltas, finish="tool_calls"):
    events = [{"choices": [{"delta": {"tool_calls": [delta]}}]} for delta in deltas]
    return [*events, {"choices": [{"delta": {}, "finish_reason": finish}]}]


def piece(arguments, name=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


A, B = '{"p": "a"}', '{"p": "b"}'
TWO_CALLS = {
    "no index": [piece(A[:3], "r", id="1"), piece(A[3:]), piece(B, "r", id="2")],
    "no id": [piece(A, "r", index=0), piece("", "r", index=1), piece(B, index=1)],
    "neither": [piece(A[:3], "r"), piece(A[3:]), piece("", "r"), piece(B)],
    "index reused": [piece(A, "r", index=0, id="1"), piece(B, "r", index=0, id="2")],
    "id reused": [piece(A, "r", index=0, id="1"), piece(B, "r", index=1, id="1")],
    "both reused": [piece(A, "r", index=0, id="1"), piece(B, "r", index=0, id="1")],
    "both reused, in pieces": [
        *(piece("", "r", index=0, id="1"), piece(A, index=0)),
        *(piece("", "r", index=0, id="1"), piece(B, index=0)),
    ],
    "interleaved": [
        *(piece(A[:3], "r", index=0, id="1"), piece(B[:3], "r", index=1, id="2")),
        *(piece(A[3:], index=0), piece(B[3:], index=1)),
    ],
    "interleaved by id": [
        *(piece(A[:3], "r", id="1"), piece(B[:3], "r", id="2")),
        *(piece(A[3:], id="1"), piece(B[3:], id="2")),
    ],
    "name and id repeated": [
        *(piece(A[:3], "r", index=0, id="1"), piece(A[3:], "r", index=0, id="1")),
        *(piece("", "r", index=0, id="1"), piece(B, "r", index=1, id="2")),
    ],
    "a new id on each piece": [
        *(piece(A[:3], "r", index=0, id="1"), piece(A[3:], index=0, id="9")),
        piece(B, "r", index=1, id="2"),
    ],
    "objects": [piece({"p": "a"}, "r", index=0), piece({"p": "b"}, "r", index=1)],
}


@pytest.mark.parametrize("case", TWO_CALLS)
def test_calls_are_told_apart_whatever_their_index_and_id(case):
    reader = ChatReader(lambda *_: None)
    for event in chunks(*TWO_CALLS[case], finish="stop"):
        reader.take(event)
    calls = reader.reply().message.calls
    assert [(c.name, c.arguments) for c in calls] == [("r", {"p": "a"}), ("r", {"p": "b"})]


@everywhere
async def test_empty_and_broken_arguments_leave_a_valid_history(model, tmp_path):
    sent = ["", '{"path": ', "[1]", '{"n": NaN}', '{"n": 1e999}', '{"a":' * 500 + "1" + "}" * 500]
    calls = [Call("read_file", text) for text in sent] + [Call("no such.tool", '{"a": "1\n2"}')]
    with ModelServer([calls, "Sorry."]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            made = (await talk.reply()).message.calls
            assert (await talk.reply()).message.text == "Sorry."
    assert [c.broken for c in made] == [None, *sent[1:], None]
    assert [c.arguments for c in made] == [{}] * len(sent) + [{"a": "1\n2"}]


@pytest.mark.parametrize("content_type", ["text/event-stream", "text/plain"])
async def test_comments_crlf_and_empty_choices_are_tolerated(content_type, tmp_path):
    events = [
        {"choices": [], "prompt_filter_results": []},
        {"choices": [{"delta": {"content": "a\u2028b"}, "finish_reason": "stop"}], "error": None},
        {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 3}},
    ]
    lines = [f": busy\r\n\r\ndata:{json.dumps(e, ensure_ascii=False)}\r\n\r\n" for e in events]
    reply = await outcome("openai/m", Raw("".join(lines), 200, content_type), tmp_path)
    assert reply.message.text == "a\u2028b"
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (7, 3)


async def test_a_server_that_neither_streams_nor_counts_still_works(tmp_path):
    message = {"content": "Reading.", "tool_calls": [piece(A, "r", id="1"), piece(B, "r", id="2")]}
    whole = Raw(json.dumps({"choices": [{"message": message}]}), 200, "application/json")
    reply = await outcome("openai/m", whole, tmp_path)
    assert (reply.message.text, len(reply.message.calls)) == ("Reading.", 2)
    assert reply.usage.input_tokens > 0 < reply.usage.output_tokens


@pytest.mark.slow
@everywhere
async def test_no_broken_or_empty_stream_is_a_success(model, tmp_path):
    turns = [
        Reply(calls=[WRITE], cut=True),
        Reply(calls=[WRITE], cut="clean"),
        Reply("Half of a sentence.", cut="clean"),
        Reply(),
        Raw(""),
        Raw("data: [DONE]\n\n"),
        Raw('data: {"cut": \n\n'),
        Raw("", 200, "application/json"),
        Fault(529, "Overloaded", in_stream=True),
        Fault(503),
        Raw("<html>Bad gateway</html>", 502, "text/html"),
    ]
    with ModelServer(turns, in_order=True) as server:
        async with talking(model, server.url, tmp_path) as talk:
            assert [(await talk.failure()).kind for _ in turns] == ["transient"] * len(turns)


@everywhere
async def test_errors_are_classified_inside_a_200_as_well_as_outside(model, tmp_path):
    overflow = Fault(400, code="context_length_exceeded", in_stream=True)
    expected = [
        (Fault.overflow(), "overflow"),
        (overflow, "overflow"),
        (Fault(429, "Slow down.", in_stream=True), "rate-limit"),
        (Fault(401, "No.", in_stream=True), "auth"),
        (Fault(400, "Bad value."), "permanent"),
        (Raw('{"error": {"code": 429, "message": "Busy"}}', 200, "application/json"), "rate-limit"),
        (Raw("<html>Sign in to the network</html>", 200, "text/html"), "permanent"),
        (Raw("", 307, headers={"Location": "/elsewhere"}), "permanent"),
    ]
    with ModelServer([turn for turn, _ in expected], in_order=True) as server:
        async with talking(model, server.url, tmp_path) as talk:
            kinds = [(await talk.failure()).kind for _ in expected]
    assert kinds == [kind for _, kind in expected]


@pytest.mark.parametrize(
    ("status", "error", "kind"),
    [
        (400, "The input token count (9) exceeds the maximum number of tokens allowed", "overflow"),
        (400, "input length and `max_tokens` exceed context limit: 9 + 9 > 9", "overflow"),
        (500, "the input length exceeds the context length", "overflow"),
        (413, "", "overflow"),
        (429, "Request too large for m on tokens per min (TPM): Limit 9, Requested 10", "overflow"),
        (429, "Rate limit reached on tokens per min (TPM)", "rate-limit"),
        (429, {"message": "You exceeded your quota.", "code": "insufficient_quota"}, "permanent"),
        (400, [{"error": {"message": "API key not valid.", "code": 400}}], "auth"),
        (403, "Forbidden", "auth"),
        (404, {"detail": "Not Found"}, "permanent"),
        (408, None, "transient"),
    ],
)
def test_the_words_of_other_servers_are_classified(status, error, kind):
    assert failure(status, error).kind == kind


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("0.5", 0.5), ("Wed, 21 Oct 2015 07:28:00 GMT", 0), ("soon", None), ("nan", None)],
)
async def test_retry_after_is_passed_on(header, seconds, tmp_path):
    error = await outcome("openai/m", Fault(429, "Slow down.", retry_after=header), tmp_path)
    assert (error.kind, error.retry_after) == ("rate-limit", seconds)


@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("openai/m", "OPENAI_API_KEY"),
        ("openai-responses/m", "OPENAI_API_KEY"),
        ("anthropic/m", "ANTHROPIC_API_KEY"),
        ("anthropic/m", "ANTHROPIC_AUTH_TOKEN"),
        ("gemini/m", "GOOGLE_API_KEY"),
    ],
)
async def test_a_refused_key_is_named_by_its_variable_and_never_quoted(model, variable, tmp_path):
    with ModelServer(key="right-key-123") as server:
        async with talking(model, server.url, tmp_path, environ={variable: "wrong-key-9"}) as talk:
            error = await talk.failure()
        environ = {variable: " right-key-123\r\n"}
        async with talking(model, server.url, tmp_path, environ=environ) as talk:
            assert (await talk.reply()).message.text == "Done."
    assert error.kind == "auth"
    assert f"Check {variable}" in str(error) and "wrong-key" not in str(error)


@everywhere
@pytest.mark.parametrize("when", ["hold", "pause"])
async def test_a_stall_is_given_up_and_can_be_retried(model, when, tmp_path):
    turn = Reply("Never finished.", **{when: threading.Event()})
    error = await outcome(model, turn, tmp_path, environ={"PLAYBILL_STALL_TIMEOUT": "0.1"})
    assert error.kind == "transient" and "stalled" in str(error)


@everywhere
async def test_a_call_cut_short_by_the_token_limit_is_not_made(model, tmp_path):
    for half in ('{"path": "a', ""):
        turn = Reply("Writing.", [WRITE, Call("write_file", half)], stop="length")
        reply = await outcome(model, turn, tmp_path)
        assert (reply.stop, len(reply.message.calls)) == ("length", 1)
    refused = await outcome(model, Reply(calls=[WRITE], stop="refusal"), tmp_path)
    assert (refused.stop, refused.message.calls) == ("refusal", ())


@everywhere
async def test_a_cancelled_call_leaves_the_back_end_usable(model, tmp_path):
    turns = [Reply("One two.", pause=threading.Event()), "Again."]
    with ModelServer(turns, in_order=True) as server:
        async with talking(model, server.url, tmp_path) as talk:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(talk.reply)
                while not talk.streamed:
                    await trio.sleep(0.01)
                nursery.cancel_scope.cancel()
            talk.messages.append(UserMessage("Once more."))
            assert (await talk.reply()).message.text == "Again."


async def test_a_server_that_is_not_running_is_named(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}"
        async with talking("ollama/m", address, tmp_path) as talk:
            error = await talk.failure()
    assert error.kind == "transient" and f"Cannot connect to {address}" in str(error)
    assert "refused" in str(error)


def _places(value):
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, item in items:
        yield value, key
        if isinstance(item, dict | list):
            yield from _places(item)


@pytest.mark.slow
def test_no_mangled_stream_escapes_as_anything_but_a_model_error(tmp_path):
    whole = Reply("Some text.", [WRITE], thinking="A thought.")
    junk = st.sampled_from([None, 0, -1.5, True, "", "x", [], [1], {}, {"type": 3}])

    async def twice(model):
        async with talking(model, server.url, tmp_path) as talk:
            for _ in range(2):
                with suppress(ModelError):
                    reply = await talk.reply()
                    assert isinstance(reply.message.text, str) and reply.usage.input_tokens >= 0

    @settings(derandomize=True, max_examples=200, deadline=None, database=None)
    @given(st.integers(0, 2), st.randoms(use_true_random=True), junk)
    def check(which, random, value):
        body = {"model": "m", "stream_options": {"include_usage": True}}
        request = Request(["chat", "responses", "messages"][which], "", {}, body, 9, 0, None)
        events = json.loads(json.dumps([e for e in stream(request, whole, 1) if e is not FIRST]))
        holder, key = random.choice([p for p in _places(events) if p[0] is not events])
        holder[key] = value
        server.turns = [Raw(b"".join(map(frame, events))), "Done."]
        trio.run(twice, PROTOCOLS[which])

    with ModelServer(record=False) as server:
        check()
        # A mangled signature is rightly rejected when it comes back.
        server.rejected.clear()
