"""An HTTP MCP server of the protocol's older versions, which have sessions."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import permutations

import pytest

from playbill_actors.tools.mcp_tools import tool_names
from playbill_events.run import RunNoted
from tests.support.model_server import call

pytest.importorskip("mcp")

RESULTS = {
    "a.b": {"content": [{"type": "text", "text": "dot"}]},
    "a_b": {"content": [{"type": "text", "text": "bar"}], "structuredContent": {"result": "bar"}},
    "rows": {"content": [{"type": "text", "text": "Found 1."}], "structuredContent": {"id": 7}},
    "both": {"content": [{"type": "text", "text": '{"id":7}'}], "structuredContent": {"id": 7}},
    "bare": {"content": [], "structuredContent": {"id": 7}},
    "restart": {"content": []},
    "break": {"content": []},
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked, server = (
            json.loads(self.rfile.read(int(self.headers["content-length"]))),
            self.server,
        )
        method, known = asked["method"], self.headers["mcp-session-id"] == str(server.session)
        if method == "initialize":
            about = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
            about |= {"protocolVersion": "2025-06-18", "instructions": "Ask for rows first."}
            return self.answer(200, asked, about)
        if not known or (method == "tools/call" and "break" in server.called):
            return self.answer(404 if self.headers["mcp-session-id"] else 400)
        if method == "tools/list":
            tools = [{"name": name, "inputSchema": {"type": "object"}} for name in RESULTS]
            return self.answer(200, asked, {"tools": tools})
        if method != "tools/call":
            return self.answer(202)
        server.called.append(name := asked["params"]["name"])
        server.session += name == "restart"
        return self.answer(200, asked, RESULTS[name])

    def answer(self, status, asked=None, result=None):
        body = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}) if asked else ""
        self.send_response(status)
        self.send_header("mcp-session-id", str(self.server.session))
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.session, server.called = 1, []
        server.options = {"mcp_servers": {"s": {"url": f"http://127.0.0.1:{server.server_port}"}}}
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_a_lost_session_is_begun_again_and_the_call_is_made_once(bench, server):
    names = ("restart", "a_b", "break", "a_b")
    ended = bench.calls(*(call(f"mcp__s__{name}") for name in names), yes=True, **server.options)
    assert [each.status for each in ended] == ["ok", "ok", "ok", "error"]
    assert server.called == ["restart", "a_b", "break"] and "session" in ended[-1].output


@pytest.mark.slow
def test_the_model_gets_every_tool_the_instructions_and_the_data(bench, server):
    dotted = tool_names([("s", "a.b"), ("s", "a_b")])["s", "a.b"]
    calls = [call(dotted), *(call(f"mcp__s__{name}") for name in ("a_b", "rows", "both", "bare"))]
    outputs = [each.output for each in bench.calls(*calls, yes=True, **server.options)]
    assert outputs == ["dot", "bar", 'Found 1.\n{"id": 7}', '{"id":7}', '{"id": 7}']
    assert "Ask for rows first." in bench.requests[0].system
    assert any(dotted in note.text for note in bench.events(RunNoted))


def test_names_that_would_collide_differ_and_do_not_depend_on_the_order():
    tools = [("s", "a.b"), ("s", "a_b"), ("s", "a/b"), ("s__x", "y"), ("s", "x__y"), ("s", "c.d")]
    names = tool_names(tools)
    assert len(set(names.values())) == len(tools)
    assert (names["s", "a_b"], names["s", "c.d"]) == ("mcp__s__a_b", "mcp__s__c_d")
    assert all(tool_names(list(order)) == names for order in permutations(tools))
