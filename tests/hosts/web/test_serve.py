import http.client
import json
import os
import signal
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256
from io import BytesIO

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.cli import PATIENCE, tool, until
from tests.support.ports import Served, command, frames_until

RELEASE = """
[[step]]
id = "ship"
gate = "Push the branch?"
required = true

[[step]]
id = "push"
run = "echo pushed > pushed.txt"
"""
SECRET = """
[[step]]
id = "login"
ask = [{ id = "token", prompt = "Token?", sensitive = true }]

[[step]]
id = "use"
run = "printf %s {{ steps.login.answers.token }} | wc -c"
"""


def events_in(frames):
    return [frame["data"] for frame in frames if frame["kind"] == "event"]


@pytest.mark.quick
def test_only_the_token_with_a_known_host_and_origin_gets_in(cli):
    served = Served(cli, "--public-url", "https://box.example.net/playbill")
    public = served.process.stdout.readline().strip()
    assert public == f"https://box.example.net/playbill/?token={served.token}"
    assert served.host.startswith("127.0.0.1:")

    def status(path="/runs", token=True, **headers):
        return served.http("GET", path, token, headers=headers).status_code

    assert status() == status("/") == status("/static/app.js", False) == 200
    assert status(token=False, Authorization=f"Bearer {served.token}") == 200
    assert status(Origin=f"http://{served.host}") == 200
    assert status(Host="box.example.net", Origin="https://box.example.net") == 200
    assert status(token=False) == status("/", False) == status("/runs/r/export", False) == 401
    assert served.http("GET", "/runs", params={"token": "é"}).status_code == 401
    assert status("/static/%2e%2e/guard.py", False) == 404
    assert status(Host="other.example") == status(Host="127.0.0.1.other.example") == 403
    for origin in ("https://other.example", "http://127.0.0.1:1", "null", "http://box.example.net"):
        assert status(Origin=origin) == 403
    assert "default-src 'self'" in served.http("GET", "/").headers["Content-Security-Policy"]

    for address, origin in [
        (f"ws://{served.host}/runs/r/ws", None),
        (served.address("r"), "https://other.example"),
    ]:
        with pytest.raises(InvalidStatus, match="403"):
            connect(address, origin=origin, proxy=None)

    for query, words in [
        ("&protocol=2", "version 2"),
        ("&after=x", "whole number"),
        ("", "no run"),
    ]:
        with served.socket("nothing", query) as ws:
            assert words in frames_until(ws, "error")[0]["data"]["message"]
            with pytest.raises(ConnectionClosed):
                ws.recv(PATIENCE)

    cli.write("mine.toml", RELEASE)
    for body in ({"program": "mine.toml"}, {"program": 1}, {"program": "task"}, [], {"dir": "/"}):
        assert served.http("POST", "/runs", json=body).status_code == 400
    no_tries = {"program": "fix-tests", "values": {"test": "true", "attempts": "0"}}
    assert "must be 1 or more" in served.http("POST", "/runs", json=no_tries).text
    assert served.http("GET", "/runs").json() == []


def test_no_request_jams_its_connection_or_ends_the_server(cli):
    cli("run", "-m", "one", "--model", cli.script(["First."]), "--run-id", "r")
    served = Served(cli)
    connection = http.client.HTTPConnection(served.host, timeout=PATIENCE)

    def status(method, path, body=None, token=served.token):
        connection.request(method, f"{path}?token={token}", body)
        response = connection.getresponse()
        response.read()
        return response.status

    assert status("GET", "/runs") == 200
    first = connection.sock
    for body in (b"{}", b" " * 1_000_000):
        assert status("POST", "/runs/none/resume", body) == 404
        assert status("POST", "/runs/r/resume", body, token="wrong") == 401
        assert status("POST", "/nowhere", body) == 404
        assert status("PUT", "/runs", body) == 405
        assert status("GET", "/runs", body) == status("GET", "/static/app.js", body) == 200
    assert connection.sock is first

    with socket.create_connection(first.getpeername()) as garbled:
        garbled.sendall(
            b"GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
            b"Sec-WebSocket-Protocol: \xe9\r\n\r\n"
        )
        garbled.recv(1)
    assert served.http("GET", "/runs").status_code == 200


def test_a_key_is_bought_with_the_token_and_ends_with_its_sockets_when_revoked(cli):
    cli("run", "-m", "one", "--model", cli.script(["First."]), "--run-id", "r")
    served = Served(cli)
    key, old = (served.http("POST", "/page/sign-ins", json={}).json()["key"] for _ in range(2))

    def status(path="/runs", method="GET", key=key, **headers):
        return served.http(
            method, path, False, headers={"Playbill-Key": key, **headers}
        ).status_code

    assert status() == 200
    assert status(Host="other.example") == status(Origin="http://127.0.0.1:1") == 403
    assert status("/page/sign-ins", "POST") == status(key="", Cookie=f"key={key}") == 401
    assert status("/", key="", Accept="text/html") == 200
    assert status("/page/runs", key="", Accept="text/html") == 401
    kept = list((cli.home / "sign-ins").iterdir())
    assert not any(key in file.name + file.read_text() for file in kept)
    os.utime(cli.home / "sign-ins" / f"{sha256(old.encode()).hexdigest()}.json", (0, 0))
    assert status(key=old) == 401

    with connect(f"ws://{served.host}/runs/r/ws", subprotocols=[f"key.{key}"], proxy=None) as ws:
        frames_until(ws, "snapshot")
        assert cli("serve", "--sign-out").stdout == "Signed 1 browser out.\n"
        with pytest.raises(ConnectionClosed):
            ws.recv(PATIENCE)
    assert status() == 401


def test_what_is_sent_again_is_done_once_even_if_the_server_died_taking_it(cli):
    served = Served(cli, "--model", cli.script(["First.", "Second."]))

    def post(path, key, body):
        return served.http("POST", path, json=body, headers={"Idempotency-Key": key})

    [run] = {post("/runs", "start", {}).json()["id"] for _ in range(2)}
    path = f"/runs/{run}/command"
    assert post(path, "no key!", {"text": "one"}).status_code == 400
    assert [post(path, "one", {"text": "one"}).status_code for _ in range(2)] == [200, 200]
    cli.wait_for("turn.finished", run)

    # A message waits behind a command, so the server dies with it taken up and not yet logged.
    post(path, "slow", {"text": "!sleep 600"})
    with ThreadPoolExecutor() as pool, cli.store() as store:
        uid = store.named(run)[0].uid
        pool.submit(post, path, "two", {"text": "two"})
        until(lambda: store.snapshot(uid, "receipt/two"))
        served.process.kill()
        # These two as they would be, had it died just after logging them.
        for key in ("one", "slow"):
            store.set_snapshot(uid, f"receipt/{key}", b'{"begun_at": 1}')
    served = Served(cli)
    assert post("/runs", "start", {}).json()["id"] == run
    assert "may have been done" in post(path, "slow", {"text": "!sleep 600"}).text
    for text in ("one", "two", "two"):
        assert post(path, text, {"text": text}).status_code == 200
    cli.wait_for("model.replied", run, 2)
    said = [each["data"] for each in cli.events(run, "input.received")]
    assert [each["text"] for each in said if each["source"] == "web"] == ["one", "two"]
    assert len(cli.events(run, "tool.started")) == 1


def test_bad_options_are_refused_in_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in cli("serve", "--port", port, code=2).stderr
    assert "no web address" in cli("serve", "--public-url", "box.example.net", code=2).stderr


def test_a_parked_run_goes_on_when_answered_and_a_reconnection_misses_nothing(cli):
    cli("run", cli.write("release.toml", RELEASE), "--run-id", "r", code=3)
    served = Served(cli)
    [listed] = served.http("GET", "/runs").json()
    assert (listed["status"], listed["pending"][0]["kind"]) == ("waiting", "gate")
    assert served.http("GET", "/runs/r/state").json() == cli.show("r")

    with served.socket("r", "&after=0") as ws:
        seen = events_in(frames_until(ws, "run.finished"))
        ws.send(json.dumps(command("reply", id="req-1", answer="yes")))
        frames_until(ws, "error")
        assert cli.events("r") == seen
        ws.send(json.dumps({"confirmed": True}))
        seen += events_in(frames_until(ws, "run.resumed"))
    with served.socket("r", f"&after={seen[-1]['seq']}") as ws:
        seen += events_in(frames_until(ws, "run.finished"))

    assert seen == cli.events("r")
    assert seen[-1]["data"]["outcome"] == "success"
    [changed] = served.http("GET", "/runs/r/changes").json()["files"]
    assert (changed["path"], changed["added"]) == ("pushed.txt", 1)
    bundle = served.http("GET", "/runs/r/export", params={"format": "bundle"})
    assert "manifest.json" in zipfile.ZipFile(BytesIO(bundle.content)).namelist()
    assert served.http("GET", "/runs/r/export", params={"format": "pdf"}).status_code == 400


def test_a_secret_answer_reaches_a_parked_run_and_never_the_log(cli):
    cli("run", cli.write("login.toml", SECRET), "--run-id", "r", code=3)
    reply = command("reply", id="req-1", answer={"token": "hunter2-hunter2"})
    response = Served(cli).http("POST", "/runs/r/command", json=reply)
    assert response.json() == {"ok": True}
    assert cli.wait_for("command.finished", "r")["data"]["output"].strip() == "15"
    assert "hunter2" not in json.dumps(cli.events("r"))


def test_a_message_to_a_finished_task_is_worked_on_and_ends_it_again(cli):
    cli("run", "-m", "one", "--model", cli.script(["First.", "Second."]), "--run-id", "r")
    served = Served(cli)
    assert served.http("POST", "/runs/r/command", json=command("cancel")).status_code == 409
    assert served.http("POST", "/runs/r/command", json={"text": "two"}).status_code == 200
    assert cli.wait_for("run.finished", "r", 2)["data"]["outcome"] == "success"
    assert cli.events("r", "model.replied")[-1]["data"]["message"]["text"] == "Second."


def test_a_client_that_stops_reading_holds_up_neither_the_run_nor_the_exit(cli):
    words = [os.urandom(250_000).hex() for _ in range(12)]
    turns = [{**tool("glob", pattern="*"), "text": text} for text in words]
    script = cli.script({"turns": [*turns, "Done.", "Again."], "context_window": 10**8})
    served = Served(cli, "--model", script)
    run = served.start()
    with socket.socket() as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        stalled.connect(("127.0.0.1", int(served.host.partition(":")[2])))
        stalled.sendall(
            f"GET /runs/{run}/ws?token={served.token} HTTP/1.1\r\nHost: {served.host}\r\n"
            "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
            "Sec-WebSocket-Key: cGxheWJpbGwgcGxheWJpbA==\r\n\r\n".encode()
        )
        assert stalled.recv(12) == b"HTTP/1.1 101"
        with served.socket(run) as ws:
            ws.send('{"text": "Go"}')
            assert frames_until(ws, "turn.finished")[-1]["data"]["data"]["status"] == "success"
        served.process.send_signal(signal.SIGTERM)
        assert served.process.wait(PATIENCE) == 143
    assert served.process.stderr.read() == ""
    assert cli.show(run)["status"] == "success"


def test_stopping_the_server_parks_a_gate_and_a_message_takes_a_conversation_up_again(cli):
    model = cli.script(["First.", "Second."])
    cli("run", "chat", "-m", "one", "--model", model, "--run-id", "talk")
    served = Served(cli, cli.write("release.toml", RELEASE))
    run = served.start()
    cli.wait_for("request.opened", run)

    senders = [
        threading.Thread(
            target=served.http, args=("POST", "/runs/talk/command"), kwargs={"json": {"text": text}}
        )
        for text in ("two", "/help")
    ]
    for sender in senders:
        sender.start()
    assert cli.wait_for("model.replied", "talk", 2)["data"]["message"]["text"] == "Second."
    until(lambda: "/compact" in json.dumps(cli.events("talk", "run.noted")))
    served.process.send_signal(signal.SIGINT)

    assert served.process.wait(PATIENCE) == 130
    assert len(cli.events("talk", "run.resumed")) == 1
    assert [cli.show(name)["status"] for name in (run, "talk")] == ["waiting", "success"]
