"""One blocking driver for each kind of frontend, so that one suite can hold them all to account.

A driver starts the run `r`. `send` takes a command as data or as raw bytes; `refuses` sends one
that must be turned down in the given words; `shows` waits for text to reach the frontend.
"""

import json
import os
import shlex
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import trio
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.protocol.frames import Error
from playbill_actors.protocol.port import Refused
from playbill_actors.protocol.wire import frame_text, read_command
from tests.support.cli import PATIENCE, until


def command(kind, **data):
    return {"kind": kind, "data": data}


def raw(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


def model_options(cli, server):
    cli.env["OPENAI_API_KEY"] = "dummy-key-for-tests"
    return ["--model", "openai/scripted", "--base-url", server.url]


def collect(lines, into):
    """Read in the background, until the other end closes."""

    def read():
        with suppress(ConnectionClosed, ValueError, OSError):
            for line in lines:
                into.append(line)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return thread


class Served:
    """A `playbill serve` process."""

    def __init__(self, cli, *arguments):
        self.process = cli.start("serve", *arguments)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        parts = urlsplit(self.url)
        self.host, self.token = parts.netloc, parts.query.removeprefix("token=")

    def http(self, method, path, token=True, **options):
        if token:
            options["params"] = {"token": self.token, **options.get("params", {})}
        url = f"http://{self.host}{path}"
        return httpx2.request(method, url, trust_env=False, timeout=PATIENCE, **options)

    def start(self, **order):
        response = self.http("POST", "/runs", json=order)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def address(self, run, query=""):
        return f"ws://{self.host}/runs/{run}/ws?token={self.token}{query}"

    def socket(self, run, query="", **options):
        options = {"proxy": None, "max_size": None, "open_timeout": PATIENCE, **options}
        return connect(self.address(run, query), **options)


def frames_until(socket, type):
    """The frames up to the next one of this kind, or with an event of this type."""
    frames = []
    while not frames or type not in (frames[-1]["kind"], frames[-1]["data"].get("type")):
        frames.append(json.loads(socket.recv(PATIENCE)))
    return frames


class Driver:
    speaks_frames = True
    can_leave = True

    def __init__(self, cli, program, server):
        self.cli, self.lines, self.closing = cli, [], ExitStack()
        self.start(program, server, [program, "--run-id", "r", *model_options(cli, server)])

    def frames(self, kind=None):
        frames = [json.loads(line) for line in list(self.lines)]
        return [frame for frame in frames if kind in (None, frame["kind"])]

    def shows(self, text):
        until(lambda: any(text in line for line in list(self.lines)), repr(text))

    def refuses(self, message, words):
        before = len(self.frames("error"))
        self.send(message)
        [error] = until(lambda: self.frames("error")[before:], f"the error {words!r}")
        assert words in error["data"]["message"]

    def asked(self, request_id):
        def known():
            pending = [p for frame in self.frames("snapshot") for p in frame["data"]["pending"]]
            return pending + [frame["data"] for frame in self.frames("request")]

        until(lambda: request_id in [request["id"] for request in known()], request_id)

    def outcome(self):
        return self.cli.wait_for("run.finished", "r")["data"]["outcome"]


class InProcess(Driver):
    name = "plugin"

    def start(self, program, server, options):
        binding = Binding("openai/scripted", server.url)
        run_options = ProgramInput(
            self.cli.workspace, binding=binding, run_id="r", environ=self.cli.env
        )
        self._link = None
        run = threading.Thread(
            target=run_program_sync, args=(program, run_options), kwargs={"frontends": [self]}
        )
        run.daemon = True
        run.start()
        self.closing.callback(run.join, PATIENCE)
        self.closing.callback(self._stop)
        until(lambda: self.lines)

    async def serve(self, link):
        self._link, self._token = link, trio.lowlevel.current_trio_token()
        async for frame in link.frames():
            self.lines.append(frame_text(frame))

    def send(self, message):
        try:
            trio.from_thread.run(
                self._link.send, read_command(raw(message)), trio_token=self._token
            )
        except Refused as refusal:
            self.lines.append(frame_text(Error(str(refusal))))

    def leave(self):
        trio.from_thread.run(self._link.leave, trio_token=self._token)

    def _stop(self):
        with suppress(trio.RunFinishedError):
            self.send(command("abort"))


class Stdio(Driver):
    name = "stdio"

    def start(self, program, server, options):
        self.process = self.cli.start("stdio", *options)
        self._input = self.process.stdin.buffer
        collect(self.process.stdout, self.lines)

    def send(self, message):
        self._input.write(raw(message) + b"\n")
        self._input.flush()

    def leave(self):
        self._input.close()


class Child(Stdio):
    name = "frontend"

    def start(self, program, server, options):
        frames, commands = self.cli.root / "frames", self.cli.root / "commands"
        os.mkfifo(frames)
        os.mkfifo(commands)
        bridge = ["sh", "-c", 'exec 3<&0; cat <&3 >"$0" & exec cat "$1"', frames, commands]
        self.cli.start("run", *options, "--frontend", shlex.join(map(str, bridge)))
        self._input = self.closing.enter_context(commands.open("wb"))
        collect(frames.open(), self.lines)


class Plain(Stdio):
    name = "terminal"
    speaks_frames = False

    def start(self, program, server, options):
        self.process = self.cli.start("run", *options, "--no-tui")
        self._input = self.process.stdin.buffer
        collect(self.process.stdout, self.lines)
        self._asked = 0

    def refuses(self, message, words):
        before = len(self.lines)
        self.send(message)
        until(lambda: any(words in line for line in self.lines[before:]), repr(words))

    def asked(self, request_id):
        number = int(request_id.removeprefix("req-"))
        until(
            lambda: len({line for line in list(self.lines) if line.startswith("Type ")}) >= number
        )


class Control(Driver):
    name = "control-socket"
    speaks_frames = can_leave = False

    def start(self, program, server, options):
        self.path = Path(self.closing.enter_context(tempfile.TemporaryDirectory(dir="/tmp")), "s")
        self.cli.start("run", *options, "--ci", "--full-control", "--control-socket", self.path)
        self.client = self.closing.enter_context(control_client(self.path))

    def post(self, message):
        return self.client.post("/command", content=raw(message))

    def send(self, message):
        assert self.post(message).json() == {"ok": True}

    def refuses(self, message, words):
        response = self.post(message)
        assert response.status_code in (400, 409, 413)
        assert words in response.json()["data"]["message"]

    def shows(self, text):
        until(lambda: text in json.dumps(self.cli.events("r")))

    def asked(self, request_id):
        until(lambda: request_id in [p["id"] for p in self.client.get("/state").json()["pending"]])


def control_client(path):
    """A client of the control socket, once that answers."""
    transport = httpx2.HTTPTransport(uds=str(path))

    def answers():
        with suppress(httpx2.ConnectError):
            return transport.handle_request(httpx2.Request("GET", "http://run/state")).read()

    until(answers, "the control socket")
    return httpx2.Client(transport=transport, base_url="http://run", timeout=PATIENCE)


class WebSocket(Driver):
    name = "web"
    can_leave = False

    def start(self, program, server, options):
        served = Served(self.cli, *options)
        self._attach(served, served.start())

    def _attach(self, served, run):
        self._socket = self.closing.enter_context(served.socket(run))
        collect(self._socket, self.lines)

    def send(self, message):
        self._socket.send(raw(message), text=raw(message).isascii())


class WebSocketToAnotherProcess(WebSocket):
    def start(self, program, server, options):
        collect(self.cli.start("stdio", *options).stdout, [])
        served = Served(self.cli)
        self.cli.wait_for("run.started", "r")
        self._attach(served, "r")


DRIVERS = [InProcess, Stdio, Child, Plain, Control, WebSocket, WebSocketToAnotherProcess]
