"""What stubs save: `python -m tests.benchmarks.bench_spending CONVERSATION.jsonl...`

It plays conversations that pi recorded through Playbill, with and without stubs. The replies, the
tools' results and the pauses are the recorded ones. The server reports the usage that Anthropic's
prompt cache would give each request, and the cost is the run's own figure, at list price.
"""

import json
import os
import sys
import tempfile
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.agent import tool_calls
from playbill_actors.tools.catalog import toolbox
from playbill_actors.tools.protocol import Tool, ToolOutcome
from playbill_events.behaviour import Change
from playbill_events.messages import ToolSpec
from playbill_events.store.opening import open_store
from playbill_events.tools import ToolInspected
from tests.support.model_server import Call, ModelServer, Reply

BYTES_PER_TOKEN = 3.4
"""With this, the requests are about as large as the vendor said that the recorded ones were."""
CACHE_SECONDS = 300
SUMMARY = "A sentence of the summary, as long as most. " * 150
TODAY = "claude-sonnet-5-5"


class Recording:
    """`turns` has each message of the person's, with the replies up to the next."""

    def __init__(self, path):
        self.turns, self.results = [], {}
        rows = [row for row in map(json.loads, path.read_text().splitlines()) if "message" in row]
        for row in rows:
            message, parts = row["message"], row["message"].get("content", ())
            text = "\n".join(part["text"] for part in parts if part["type"] == "text")
            if message["role"] == "user":
                self.turns.append((text, []))
            elif message["role"] == "toolResult":
                self.results[message["toolCallId"]] = text, message["isError"]
            elif message["role"] == "assistant":
                made = parts if message["stopReason"] == "toolUse" else ()
                calls = [Call(p["name"], p["arguments"], p["id"]) for p in made if "name" in p]
                time = datetime.fromisoformat(row["timestamp"]).timestamp()
                self.turns[-1][1].append((time, Reply(text or "." * (not calls), calls)))
                self.model = message["model"]


class Recorded(Tool):
    def __init__(self, name, results):
        self.spec, self._results = ToolSpec(name, "", {"type": "object"}), results

    async def inspect(self, call, context):
        return ToolInspected(call.id)

    async def run(self, call, inspected, context):
        text, failed = self._results.get(call.id, ("Cancelled.", True))
        return ToolOutcome(text, "error" if failed else "ok")


class CachingVendor:
    """A request reads the last one from the cache if it extends it, or else the system prompt."""

    def __init__(self):
        self.replies, self.time, self.largest, self._cached = [], 0, 0, ("", "", 0)

    def __call__(self, request):
        body = request.body
        if not request.tools:
            return Reply(SUMMARY, usage=(_tokens(json.dumps(body)), _tokens(SUMMARY)))
        self.time, reply = self.replies.pop(0) if self.replies else (self.time, Reply("."))
        blocks = (block for message in body["messages"] for block in message["content"])
        head = json.dumps([body["tools"], body["system"]])
        whole = head + "".join(json.dumps(block | {"cache_control": 0}) for block in blocks)
        whole = whole.replace(', "cache_control": 0', "")
        *prefixes, then = self._cached
        alive = prefixes if self.time - then <= CACHE_SECONDS else []
        read = max((_tokens(each) for each in alive if whole.startswith(each)), default=0)
        self._cached, sent = (head, whole, self.time), _tokens(whole)
        self.largest = max(self.largest, sent)
        said = _tokens(reply.text + json.dumps([call.arguments for call in reply.calls]))
        return Reply(reply.text, reply.calls, usage=(sent, said, read, sent - read))


def _tokens(text):
    return round(len(text) / BYTES_PER_TOKEN)


def play(recording, model, stubs):
    """The dollars, the batches of stubs, the summaries and the largest request."""

    async def with_recorded(context, native):
        names = ("bash", "edit", "read", "write")
        return await toolbox(context) | {name: Recorded(name, recording.results) for name in names}

    vendor = CachingVendor()
    with (
        tempfile.TemporaryDirectory() as root,
        ModelServer(vendor, record=False) as server,
        patch.object(tool_calls, "toolbox", with_recorded),
        patch.object(Change.OLD_OUTPUT_IS_TRIMMED, "since", 0 if stubs else 99),
    ):
        (work := Path(root, "work")).mkdir()
        place = {"home": Path(root, "home"), "environ": {"PATH": os.environ["PATH"]}}
        program, options = "task", {"binding": Binding(f"anthropic/{model}", server.root)}
        for text, replies in recording.turns:
            vendor.replies = list(replies)
            # The person's own commands and attachments are only text here.
            message = f"> {text}".replace("@", "")
            ended = run_program_sync(
                program, ProgramInput(work, message=message, **place, **options)
            )
            assert ended.outcome == "success", ended.reason
            program, options = None, {"resume": ended.run_id}
        with open_store(f"{root}/home/store.db") as store:
            types = [entry.type for entry in store.entries(store.latest())]
    counts = types.count("context.trimmed"), types.count("context.compacted")
    return ended.snapshot.usage.cost, *counts, vendor.largest


def main(paths):
    print("| Model | Conversation | Without stubs | With stubs | Saved | Batches | Summaries |")
    print("|---|---|--:|--:|--:|--:|--:|")
    recordings = {Path(path).stem: Recording(Path(path)) for path in paths}
    for model in (None, TODAY):
        totals = [0.0, 0.0]
        for name, recording in recordings.items():
            used = model or recording.model
            without, with_ = (play(recording, used, stubs) for stubs in (False, True))
            totals = [totals[0] + without[0], totals[1] + with_[0]]
            counts = f"{with_[1]} | {without[2]}, then {with_[2]}"
            print(f"| {used} | {name} | {_costs(without[0], with_[0])} | {counts} |", flush=True)
            print(f"The largest request had {without[3]:,} tokens.", file=sys.stderr)
        print(f"| | together | {_costs(*totals)} | | |")


def _costs(without, with_):
    return f"${without:.2f} | ${with_:.2f} | {1 - with_ / without:.0%}"


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
