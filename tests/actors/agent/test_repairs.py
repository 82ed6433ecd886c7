"""Servers that refuse a history, mostly in unknown words, and replies that hold nothing."""

import json
import re
import sys
from itertools import pairwise

import pytest

from playbill import Binding, Image, ProgramInput, run_program
from playbill_actors.agent.ladder import MAX_REPAIRS
from tests.actors.agent.test_turns import PNG, work
from tests.support.model_server import Fault, ModelServer, Raw, Reply, call

MODELS = ["openai/m", "anthropic/claude-sonnet-4-6", "openai-responses/gpt-5"]
NO = "Anfrage abgelehnt."
READ, LOOK = call("read_file", path="a"), call("read_file", path="a.png")


@pytest.fixture(autouse=True)
def files(cli):
    cli.write("a", "A")
    (cli.workspace / "a.png").write_bytes(PNG)


def picky(objection, turns):
    """A server that answers in order, but for a 400 whenever `objection` gives words or True."""
    left = list(turns)

    def answer(request):
        if words := objection(request):
            return Fault(400, NO if words is True else words)
        return left.pop(0) if request.tools else "SUMMARY"

    return ModelServer(answer)


def repairs(cli, kept):
    events = [event["data"] for event in cli.events(type="request.repaired")]
    found = [[each["kind"] for each in e["repairs"]] for e in events if e["kept"] == kept]
    return found if kept else [each[-1] for each in found]


def images(request):
    return [image for message in request.messages for image in message.images]


def replies(request):
    return [item for item in request.body["messages"] if item["role"] == "assistant"]


async def resume(cli, **options):
    environ = {**cli.env, "OPENAI_API_KEY": "k" * 20}
    return await run_program(
        None, ProgramInput(cli.workspace, resume="last", environ=environ, **options)
    )


@pytest.mark.parametrize("model", MODELS)
async def test_a_refused_image_becomes_a_note_and_other_images_stay(cli, model):
    (cli.workspace / "b.png").write_bytes(PNG * 2)
    turns = [LOOK, call("read_file", path="b.png"), LOOK, "Done."]
    with picky(lambda r: any(len(i) > 400 for i in images(r)), turns) as server:
        result = await work(cli, server, model=model)
    assert result.text == "Done." and repairs(cli, True) == [["new-images"]]
    last = server.requests[-1]
    assert len(images(last)) == 2 and "An image was left out" in last.results[1]


async def test_with_too_many_images_the_latest_is_the_one_that_is_seen(cli):
    with picky(
        lambda r: len(images(r)) > 2 and "Too many images.", [*[LOOK] * 3, "Done."]
    ) as server:
        await work(cli, server)
    assert repairs(cli, False) == ["old-images"] and len(images(server.requests[-1])) == 1


@pytest.mark.parametrize("status", [400, 404, 413, 500])
async def test_an_image_in_the_first_message_is_repaired_too(cli, status):
    def answer(request):
        return Fault(status, "No endpoint takes image input.") if images(request) else "Done."

    with ModelServer(answer) as server:
        result = await work(cli, server, images=[Image("image/png", "QUJD")])
    assert (result.text, server.count) == ("Done.", 2)


async def test_reasoning_is_added_to_another_model_s_calls_and_a_resume_keeps_that(cli):
    def lacking(request):
        thinks = request.model == "thinker"
        return thinks and not all(item.get("reasoning_content") for item in replies(request))

    with picky(lacking, [READ, READ, READ, "Done."]) as server:
        await work(cli, server, max_calls=1)
        await resume(cli, binding=Binding("openai/thinker", server.url), max_calls=3)
        result = await resume(cli, max_calls=9)
    assert result.outcome == "success" and repairs(cli, True) == [["add-reasoning"]]
    assert len(cli.events(type="model.failed")) == 2


@pytest.mark.parametrize("model", MODELS[1:])
async def test_refused_reasoning_is_left_out(cli, model):
    turns = [Reply(calls=[READ], thinking="Hm."), "Done."]
    with picky(lambda r: any(m.signatures for m in r.messages), turns) as server:
        result = await work(cli, server, model=model)
    assert result.text == "Done." and repairs(cli, True) == [["drop-reasoning"]]


def out_of_order(request):
    roles = [message.role for message in request.messages]
    ids = [made.id for message in request.messages for made in message.calls]
    return bool({("tool", "user"), ("user", "user")} & set(pairwise(roles))) or not all(
        re.fullmatch("[a-zA-Z0-9]{9}", each) for each in ids
    )


async def test_roles_and_ids_are_put_in_order_and_the_image_is_still_seen(cli):
    with picky(out_of_order, [LOOK, READ, "Done."]) as server:
        result = await work(cli, server)
    assert result.text == "Done." and repairs(cli, True) == [["roles"]]
    assert len(images(server.requests[-1])) == 1


async def test_two_faults_at_once_are_both_repaired_whichever_is_named_first(cli):
    def objection(request):
        return (images(request) and "Nein.") or (out_of_order(request) and "Non.")

    with picky(objection, [LOOK, "Done."]) as server:
        result = await work(cli, server)
    assert result.text == "Done." and repairs(cli, True) == [["images", "roles"]]


async def test_a_fluke_costs_the_history_nothing(cli):
    with ModelServer([LOOK, Fault(422, NO), "Done."], in_order=True) as server:
        await work(cli, server)
    assert server.requests[1].body == server.requests[2].body and not repairs(cli, True)


async def test_a_bad_call_of_the_model_s_is_tried_again_and_again(cli):
    bad = Fault(400, "Please adjust your prompt.", code="tool_use_failed")
    with ModelServer([Reply("Done.", faults=[bad] * 3)]) as server:
        result = await work(cli, server)
    assert result.text == "Done." and repairs(cli, False) == ["again"] * 3


@pytest.mark.parametrize(
    "objection",
    [lambda r: len(str(r.messages)) > 9000, lambda r: "forbidden" in str(r.messages)],
    ids=["length", "content"],
)
async def test_a_summary_is_the_last_resort(cli, objection):
    cli.write("big", "forbidden words\n" * 900)
    with picky(objection, [call("read_file", path="big"), "Done."]) as server:
        result = await work(cli, server, "The TASK.")
    last = server.requests[-1].prompt
    assert result.text == "Done." and "The TASK." in last and "You have not seen" in last


async def test_the_ladder_is_bounded_loses_nothing_and_starts_again_on_a_resume(cli):
    closed = [True]
    with picky(lambda r: closed[0] and server.count > 2, [LOOK, LOOK, "Done."]) as server:
        result = await work(cli, server)
        assert result.outcome == "failed" and server.count <= 3 + MAX_REPAIRS + 3
        assert NO in result.failure.message and "to repair" in result.failure.message
        closed[0] = False
        assert (await resume(cli)).outcome == "success"
    assert server.requests[-1].body == server.requests[2].body


@pytest.mark.parametrize(
    "turns",
    [
        [Fault(400, "No such model.")],
        [READ, Fault(404, "No such model.")],
        [READ, Fault(402, "Pay first.")],
        [READ, Fault(401, "Who?")],
    ],
)
async def test_what_no_repair_can_cure_fails_at_once(cli, turns):
    with ModelServer(turns) as server:
        result = await work(cli, server)
    assert (result.outcome, server.count) == ("failed", len(turns))


LISTER = """
import json, sys
for message in map(json.loads, sys.stdin):
    answer = {"error": {"code": -32601, "message": "Unknown."}}
    if message["method"] == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "s", "version": "1"}}
        answer = {"result": about | {"protocolVersion": message["params"]["protocolVersion"]}}
    elif message["method"] == "tools/list":
        answer = {"result": {"tools": json.load(open("tools.json"))}}
    if "id" in message:
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"""
LOOSE = {"type": "object", "properties": {"rows": {"type": "array"}}}


def has_loose_array(request):
    return '{"type": "array"}' in json.dumps(request.body.get("tools"))


@pytest.mark.parametrize(
    ("number", "objection", "kept", "left"),
    [
        (2, has_loose_array, "schemas", 2),
        (2, lambda r: "mcp__s__t1" in r.tools and "Wir mögen mcp__s__t1 nicht.", "tools", 1),
        (2, lambda r: "mcp__s__t1" in r.tools, "tools", 0),
        (140, lambda r: len(r.tools) > 128, "tools", None),
    ],
)
async def test_tools_are_mended_or_left_out(cli, number, objection, kept, left):
    tools = [{"name": f"t{n}", "inputSchema": LOOSE} for n in range(number)]
    cli.write("tools.json", json.dumps(tools))
    lister = {"command": sys.executable, "args": ["-S", "-c", LISTER]}
    cli.write(".mcp.json", json.dumps({"mcpServers": {"s": lister}}))
    options = {"values": {"message": "Go."}, "trust": True}
    with picky(objection, [READ, "Done."]) as server:
        binding = Binding("openai/m", server.url)
        result = await run_program("task", ProgramInput(cli.workspace, binding=binding, **options))
    assert result.outcome == "success" and repairs(cli, True) == [[kept]]
    offered = server.requests[-1].tools
    assert "read_file" in offered
    assert len(offered) == 128 if left is None else str(offered).count("mcp__") == left


PROMISES = {
    "openai/m": {"choices": [{"message": {"content": "I will."}, "finish_reason": "tool_calls"}]},
    "anthropic/m": {"content": [{"type": "text", "text": "I will."}], "stop_reason": "tool_use"},
}


@pytest.mark.parametrize("model", PROMISES)
async def test_a_reply_that_announces_a_call_and_holds_none_is_asked_for_again(cli, model):
    hollow = Raw(json.dumps(PROMISES[model]), 200, "application/json")
    with ModelServer([hollow, hollow, READ, "Done."], in_order=True) as server:
        result = await work(cli, server, model=model)
    assert result.text == "Done." and "neither an answer" in server.requests[2].last


@pytest.mark.parametrize(
    ("turns", "text"),
    [
        ([READ, Reply()], ""),
        ([READ, Reply(thinking="Now I should"), "Done."], "Done."),
        ([call("read_file", path="missing"), Reply(), "Done."], "Done."),
        ([call("spawn_agent", prompt="Look."), READ, Reply(), "Found.", "Done."], "Done."),
    ],
)
async def test_silence_stands_only_after_work_that_went_well(cli, turns, text):
    with ModelServer(turns, in_order=True) as server:
        result = await work(cli, server)
    assert (result.outcome, result.text, server.count) == ("success", text, len(turns))


async def test_a_model_that_stays_silent_fails(cli):
    with ModelServer(lambda request: Reply()) as server:
        result = await work(cli, server, patience=0.1)
    assert result.outcome == "failed" and "empty" in result.failure.message


def test_a_repair_shows_in_the_log_of_the_terminal_and_in_the_exports(cli):
    with picky(images, [LOOK, "Done."]) as server:
        printed = cli("run", "-m", "Go.", "--model", "openai/m", "--base-url", server.url).stdout
    exports = [cli("export", "last", "--format", f).stdout for f in ("md", "html", "csv", "atif")]
    for text in (printed, *exports):
        assert "notes in place of the images" in text
    assert "playbill.repairs" in cli("export", "last", "--format", "otlp").stdout


def test_a_stopped_run_can_be_compacted(cli):
    """A firewall's 403 looks like a bad key, so no repair is tried."""
    cli.write("a", "DROP TABLE users")

    def answer(request):
        if "DROP TABLE" in str(request.results):
            return Fault(403, "Blocked.")
        return "SUMMARY" if not request.tools else "Done." if "SUMMARY" in request.prompt else READ

    with ModelServer(answer) as server:
        cli("run", "-m", "Go.", "--model", "openai/m", "--base-url", server.url, code=1)
        assert "resume" in cli("send", "last", "/compact").stdout
        assert "Done." in cli("resume", "last").stdout


async def test_a_model_that_walks_into_the_same_refusal_after_each_summary_is_stopped(cli):
    with picky(lambda request: bool(request.results), [READ] * 50) as server:
        ended = await work(cli, server)
    assert (
        ended.outcome == "failed" and "makes it again after each summary" in ended.failure.message
    )
    assert len(cli.events(type="context.compacted")) == 3
