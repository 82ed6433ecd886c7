"""A scripted model behind a real server, which can stall and can go down."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playbill_actors.models.script_file import ScriptedTurn, ScriptFile
from playbill_events.base import Json


class ModelServer(ThreadingHTTPServer):
    """Speaks Chat Completions on loopback. A task is known by the `prompt` of its turns."""

    def __init__(self, script: ScriptFile, stall_at: int) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.turns = {agent.prompt: agent.turns for agent in script.agents}
        self.stall_at = stall_at
        """Until the outage, a task that has had so many replies is kept waiting for the next."""
        self.stalled: set[str] = set()
        self.given: Counter[tuple[str, int]] = Counter()
        """How often each turn of each task was sent."""
        self.is_down = False
        self.released = threading.Event()

    @contextmanager
    def serving(self) -> Iterator["ModelServer"]:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield self
        finally:
            self.released.set()
            self.shutdown()
            self.server_close()

    def go_down(self) -> None:
        self.is_down = True
        self.released.set()

    def come_back(self) -> None:
        self.is_down = False

    def turn_for(self, messages: list[dict[str, Json]]) -> ScriptedTurn | None:
        """None if the server is down, or went down while this call waited."""
        asked = json.dumps([each for each in messages if each["role"] == "user"])
        task = next(prompt for prompt in self.turns if prompt in asked)
        replies = sum(each["role"] == "assistant" for each in messages)
        if replies == self.stall_at and not self.released.is_set():
            self.stalled.add(task)
            self.released.wait()
            return None
        if self.is_down:
            return None
        self.given[task, replies] += 1
        return self.turns[task][replies]


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer

    def handle(self) -> None:
        # The worker is killed while it waits for a reply.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["content-length"]))
        try:
            messages = json.loads(request)["messages"]
            turn = self.server.turn_for(messages)
        except (ValueError, LookupError, StopIteration):
            self._refuse(400, "The demo's script has no reply to this.")
            return
        if turn is None:
            self._refuse(503, "Overloaded")
        else:
            chunk = json.dumps(_chunk(turn, len(messages), len(request)))
            self._send(200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n")

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, "application/json", json.dumps({"error": {"message": message}}))

    def _send(self, status: int, kind: str, text: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body := text.encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def _chunk(turn: ScriptedTurn, place: int, request_bytes: int) -> dict[str, Json]:
    """The whole reply as one piece of a stream. A token is taken to be four bytes."""
    calls = [
        {
            "index": index,
            "id": f"call_{place}_{index}",
            "type": "function",
            "function": {"name": call.name, "arguments": call.arguments},
        }
        for index, call in enumerate(turn.calls)
    ]
    delta = {"role": "assistant", "content": turn.text, "tool_calls": calls}
    tokens = {"prompt_tokens": request_bytes // 4, "completion_tokens": len(str(delta)) // 4}
    choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
    return {"choices": [choice], "usage": tokens | {"cost": 0}}
