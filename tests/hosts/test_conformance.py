"""Every port does the same, as far as it applies."""

import threading

import jsonschema
import pytest

from playbill_actors.protocol.schema import frames_schema
from playbill_actors.protocol.wire import MAX_FRAME
from tests.support.cli import until
from tests.support.model_server import ModelServer, Reply, call
from tests.support.ports import DRIVERS, command

OUTGOING = jsonschema.Draft202012Validator(
    {"$defs": frames_schema()["$defs"], "$ref": "#/$defs/ToFrontend"}
)
COLOUR = {"id": "colour", "prompt": "Which colour?", "kind": "single", "options": ["red", "blue"]}


def ports(drivers=DRIVERS):
    return pytest.mark.parametrize("driver", drivers, ids=lambda driver: driver.__name__)


def check_frames(port):
    """`ready`, a snapshot, and then exactly the log, all of it as the published schema has it."""
    port.shows('"run.finished"')
    frames = port.frames()
    ready, snapshot = frames[:2]
    assert ready == {"kind": "ready", "data": {"protocol": 1}}
    assert snapshot["kind"] == "snapshot"
    events = [frame["data"] for frame in frames if frame["kind"] == "event"]
    assert events == port.cli.events("r")[snapshot["data"]["seq"] :]
    for frame in frames:
        OUTGOING.validate(frame)


@ports()
def test_requests_are_answered_and_bad_commands_change_nothing(cli, driver):
    turns = [call("ask", questions=[COLOUR]), call("shell", command="touch made"), "All done."]
    with ModelServer(turns) as server, (port := driver(cli, "chat", server)).closing:
        port.send({"text": "Paint it"})
        port.asked("req-1")
        port.refuses({"kind": "sumbit"}, 'Did you mean "submit"?')
        port.refuses({"protocol": 2, "text": "hi"}, "version 2 is not supported")
        port.refuses({"text": "x" * MAX_FRAME}, "larger than the limit")
        port.refuses({"confirmed": True}, "0 confirmations are open")
        port.refuses(command("reply", id="req-1", answer={"colour": "green"}), "one of red, blue")
        if port.name != "terminal":
            port.refuses(b'{"kind": "submit', "not valid JSON")
            port.refuses(b"\xff\xfe", "not UTF-8")
        port.send(command("reply", id="req-1", answer={"colour": "blue"}))
        port.asked("req-2")
        port.refuses(command("reply", id="req-1", answer={"colour": "red"}), "is not open")
        port.refuses({"confirmed": "true"}, "true or false")
        assert not (cli.workspace / "made").exists()
        port.send({"confirmed": True})
        port.shows("All done.")
        port.send(command("shutdown"))

        assert port.outcome() == "success"
        assert (cli.workspace / "made").exists()
        assert "blue" in server.requests[1].last
        assert [e["data"]["text"] for e in cli.events("r", "input.received")] == ["Paint it"]
        assert [e["data"]["by"] for e in cli.events("r", "request.answered")] == [port.name] * 2
        if port.speaks_frames:
            check_frames(port)


@ports()
def test_inject_joins_the_turn_submit_queues_and_cancel_ends_only_the_turn(cli, driver):
    first, never = threading.Event(), threading.Event()
    turns = [
        Reply(calls=[call("glob", pattern="*")], hold=first),
        Reply("Cut", hold=never),
        "Next.",
    ]
    with (
        ModelServer(turns, in_order=True) as server,
        (port := driver(cli, "chat", server)).closing,
    ):
        port.send(command("submit", text="one"))
        server.wait_for(1)
        port.send(command("submit", text="two"))
        cli.wait_for("input.received", "r", 2)
        port.send(command("inject", text="aside"))
        cli.wait_for("input.received", "r", 3)
        first.set()
        server.wait_for(2)
        port.send(command("cancel"))
        port.shows("Next.")
        cli.wait_for("turn.finished", "r", 2)
        port.send(command("shutdown"))

        assert port.outcome() == "success"
        assert [request.last for request in server.requests] == ["one", "aside", "two"]
        turns = [event["data"]["status"] for event in cli.events("r", "turn.finished")]
        assert turns == ["cancelled", "success"]


@ports([driver for driver in DRIVERS if driver.can_leave])
def test_leaving_cancels_the_open_request_and_queued_input_is_still_done(cli, driver):
    turns = [call("shell", command="touch made"), "Denied, then.", "Second."]
    with ModelServer(turns) as server, (port := driver(cli, "chat", server)).closing:
        port.send({"text": "one"})
        port.asked("req-1")
        port.send({"text": "two"})
        until(lambda: len(cli.events("r", "input.received")) == 2)
        port.leave()

        assert port.outcome() == "success"
        assert cli.events("r", "request.closed")[0]["data"]["reason"] == "cancelled"
        assert not (cli.workspace / "made").exists()
        assert server.requests[-1].last == "two"
