"""A Chat Completions server that costs next to nothing, so that it is not what is measured.

It answers with the next of its calls, counting the results in the request, and then with text.
"""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        done = body.count(b'"tool_call_id"')
        server.most, server.last = max(server.most, done), body
        server.count += 1
        message, stop = {"role": "assistant", "content": "Done."}, "stop"
        if done < len(server.calls):
            name, arguments = server.calls[done]
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": 0, "id": f"call_{done}", "type": "function", "function": function}
            message, stop = {**message, "content": None, "tool_calls": [call]}, "tool_calls"
        streamed = b'"stream":true' in body or b'"stream": true' in body
        choice = {"index": 0, "delta" if streamed else "message": message, "finish_reason": stop}
        kind = "chat.completion" + ".chunk" * streamed
        reply = {"id": f"r{done}", "object": kind, "created": 1, "model": "m", "usage": USAGE}
        text = json.dumps({**reply, "choices": [choice]})
        content = (f"data: {text}\n\ndata: [DONE]\n\n" if streamed else text).encode()
        media = "text/event-stream" if streamed else "application/json"
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {media}\r\nContent-Length: {len(content)}\r\n\r\n"
        time.sleep(server.latency)
        self.wfile.write(head.encode() + content)


class Server(ThreadingHTTPServer):
    request_queue_size = 2048

    def __init__(self, calls, latency):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.latency = calls, latency
        self.most, self.count, self.last = 0, 0, b""
        self.url = f"http://127.0.0.1:{self.server_port}/v1"


@contextmanager
def serving(calls, latency=0):
    with Server(calls, latency) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
