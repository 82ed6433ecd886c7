"""A strict, scripted model server on loopback, for all three HTTP protocols.

    with ModelServer([call("read_file", path="a.py"), "Done."]) as server:
        ...  # --model openai/m --base-url server.url
        assert server.requests[1].results == ["print(1)"]

A list of turns is indexed by the number of replies in the request's history, so parallel agents
and resumed runs each get the right one; with `in_order` it is served by arrival. A function gets
the `Request` and returns a turn. A turn is text, a call, a list of calls, a `Reply`, a `Fault`
or a `Raw` body. Leaving the `with` block fails the test if any request was malformed.
"""

import json
import socket
import ssl
import sys
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.model_rules import Rejected, understand
from tests.support.model_streams import FIRST, error_body, frame, stream
from tests.support.model_turns import Call, Fault, Raw, Reply, Request, call

__all__ = ["Call", "Fault", "ModelServer", "Raw", "Reply", "Request", "call"]

PROTOCOLS = {"/chat/completions": "chat", "/responses": "responses", "/v1/messages": "messages"}
PROTOCOLS[":streamRawPredict"] = "messages"


class ModelServer:
    """`key` is the only key accepted, or a function that judges one. None accepts any, or none.

    `requests` has each well-formed request, unless `record` is off. `rejected` has the reason
    for each other one. `tls` is a server's SSLContext.
    """

    def __init__(self, turns=("Done.",), *, key=None, in_order=False, record=True, tls=None):
        self.turns, self.key, self.in_order, self.record = turns, key, in_order, record
        self.requests, self.rejected, self.count = [], [], 0
        self.closing = threading.Event()
        self._served = 0
        self._attempts = Counter()
        self._changed = threading.Condition()
        self._http = _Listener(self)
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.root = f"http{'s' if tls else ''}://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, kind, *_):
        self.close()
        if self._http.errors:
            raise self._http.errors[0]
        assert kind or not self.rejected, f"The model server rejected requests: {self.rejected}"

    def close(self):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self._http.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def wait_for(self, count, timeout=120):
        """Block until this many requests have arrived."""
        with self._changed:
            arrived = self._changed.wait_for(lambda: self.count >= count, timeout)
        assert arrived, f"{self.count} of {count} requests came; rejected: {self.rejected}"

    async def reached(self, count, timeout=120):
        import trio

        await trio.to_thread.run_sync(self.wait_for, count, timeout, abandon_on_cancel=True)

    def answer(self, request):
        """The turn for a request, and a number that no other request has."""
        try:
            understand(request)
        except Rejected as reason:
            self.rejected.append(str(reason))
            return Fault(400, str(reason)), 0
        with self._changed:
            self.count += 1
            serial = self.count
            if self.record:
                self.requests.append(request)
            self._changed.notify_all()
        if not (self.key(request.key) if callable(self.key) else self.key in (None, request.key)):
            return Fault(401, f"Incorrect API key provided: {request.key}."), serial
        if callable(self.turns):
            turn = _as_turn(self.turns(request))
            with self._changed:
                return self._attempt(turn, (request.prompt, request.replies)), serial
        with self._changed:
            index = self._served if self.in_order else request.replies
            if index >= len(self.turns):
                return Fault(400, f"The test's script has no turn {index + 1}."), serial
            turn = _as_turn(self.turns[index])
            chosen = self._attempt(turn, index if self.in_order else (request.prompt, index))
            self._served += chosen is turn
        return chosen, serial

    def _attempt(self, turn, place):
        if isinstance(turn, Reply) and self._attempts[place] < len(turn.faults):
            self._attempts[place] += 1
            return _as_turn(turn.faults[self._attempts[place] - 1])
        return turn


def _as_turn(turn):
    if isinstance(turn, str):
        return Reply(turn)
    if isinstance(turn, Call):
        return Reply(calls=[turn])
    return Reply(calls=turn) if isinstance(turn, list | tuple) else turn


class _Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, model):
        self.model, self.errors, self.connections = model, [], set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def server_bind(self):
        # The inherited one looks up this machine's name, which can take seconds.
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request, client_address):
        if not isinstance(error := sys.exception(), ConnectionError | ssl.SSLError):
            self.errors.append(error)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self):
        content = self.rfile.read(length := int(self.headers["content-length"]))
        if len(content) < length:
            raise ConnectionError("The client died while it was sending.")
        path = urlsplit(self.path).path
        protocol = next((name for end, name in PROTOCOLS.items() if path.endswith(end)), None)
        if protocol is None:
            return self._send_raw(Raw("Not Found", 404, "text/plain"))
        headers = {name.lower(): value for name, value in self.headers.items()}
        key = headers.get("authorization", "").removeprefix("Bearer ") or None
        key = headers.get("x-api-key", key) if protocol == "messages" else key
        body, port = json.loads(content.decode()), self.client_address[1]
        request = Request(protocol, self.path, headers, body, length, port, key, content=content)
        turn, serial = self.server.model.answer(request)
        if isinstance(turn, Reply):
            return self._send_reply(turn, stream(request, turn, serial))
        return self._send_raw(turn if isinstance(turn, Raw) else _as_raw(protocol, turn))

    def _send_raw(self, raw):
        body = raw.body.encode() if isinstance(raw.body, str) else raw.body
        self._begin(raw.status, raw.content_type, {**raw.headers, "Content-Length": len(body)})
        self.wfile.write(body)

    def _begin(self, status, content_type, headers):
        self.send_response(status)
        for name, value in {"Content-Type": content_type, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _send_reply(self, reply, events):
        self._wait(reply.hold)
        self.server.model.closing.wait(reply.delay)
        self._begin(200, "text/event-stream; charset=utf-8", {"Transfer-Encoding": "chunked"})
        sent = events.index(FIRST) if reply.pause or reply.cut else 0
        if sent:
            self.wfile.write(_chunk(events[:sent]))
        self._wait(reply.pause)
        if reply.cut is True:
            raise ConnectionError("The script cuts the stream here.")
        self.wfile.write((b"" if reply.cut else _chunk(events[sent:])) + b"0\r\n\r\n")

    def _wait(self, event):
        while event and not event.wait(0.05):
            if self.server.model.closing.is_set():
                raise ConnectionError("The server is closing.")


def _chunk(events):
    data = b"".join(frame(event) for event in events if event is not FIRST)
    return b"%x\r\n%s\r\n" % (len(data), data)


def _as_raw(protocol, fault):
    body = error_body(protocol, fault)
    if fault.in_stream:
        return Raw(frame(body))
    headers = {} if fault.retry_after is None else {"Retry-After": fault.retry_after}
    return Raw(json.dumps(body), fault.status, "application/json", headers)
