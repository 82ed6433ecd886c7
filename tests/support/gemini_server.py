"""A scripted model server that speaks Gemini's own protocol, for Gemini CLI.

It takes the turns of `ModelServer` (text, a call or a `Fault`) and serves them by arrival.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from tests.support.model_turns import Call, Fault


class GeminiServer:
    def __init__(self, turns, *, key):
        self.turns, self.key, self.requests = list(turns), key, []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.model = self
        self.root = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    def answer(self, path, key, body):
        self.requests.append(SimpleNamespace(body=body))
        if key != self.key:
            return Fault(401, f"Incorrect API key provided: {key}.")
        if ":streamGenerateContent" not in path or not self.turns:
            return Fault(400, f"The test's script has no turn for {path}.")
        return self.turns.pop(0)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        turn = self.server.model.answer(self.path, self.headers["x-goog-api-key"], body)
        if isinstance(turn, Fault):
            error = {"error": {"code": turn.status, "message": turn.message}}
            return self._send(turn.status, "application/json", json.dumps(error))
        part = {"text": turn}
        if isinstance(turn, Call):
            part = {"functionCall": {"name": turn.name, "args": turn.arguments}}
        chunk = {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": 100,
                "candidatesTokenCount": 10,
                "totalTokenCount": 110,
            },
        }
        return self._send(200, "text/event-stream", f"data: {json.dumps(chunk)}\n\n")

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(text.encode())
