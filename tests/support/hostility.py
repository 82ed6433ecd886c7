"""One seeded run on a mock clock, under a vendor that does its worst, with kills at any commit.

The model is honest: it reads, writes each file that is missing, and only then says that it is done.
So a run that succeeds in any other state has reported a false success.
"""

import base64
import json
import os
import re
from collections import Counter
from dataclasses import dataclass
from random import Random
from unittest.mock import patch

import httpx2
import trio

from playbill import Binding, ProgramInput, run_program
from playbill_actors.runs.replay import replay
from playbill_events.errors import StoreError
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from tests.support.folders import write
from tests.support.outages import Vendor, fails

HOURS = 6
DONE = "All of the files are written."
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
FILES = {"shot.png": PNG, "long.txt": "A line of notes.\n" * 900, "rude.txt": "Some RUDE words."}

OUTAGES = {
    "overloaded": "HTTP 529",
    "limit in a header": "HTTP 429",
    "limit in the body": "HTTP 429",
    "no connection": "Cannot connect",
    "silence": "stalled",
    "keep-alives": "stalled",
    "no credit": "HTTP 402",
}
"""Each kind, and what a run that it stops must say."""
FLUKES = ("cut", "broken", "error in stream", "no call", "only thinking", "bad call", "bad summary")
QUIRKS = {
    "images": lambda body, size: any(isinstance(m["content"], list) for m in body),
    "reasoning": lambda body, size: any(
        "tool_calls" in m and "reasoning_content" not in m for m in body
    ),
    "ids": lambda body, size: any(len(m.get("tool_call_id", "123456789")) != 9 for m in body),
    "length": lambda body, size: size > 15_000,
    "filter": lambda body, size: "RUDE" in str(body),
}
"""Histories that a vendor refuses for good. Its words give no hint."""


@dataclass
class Outage:
    kind: str
    seconds: float
    models: tuple
    began: float = 0.0
    served: int = 0
    """How many sound replies came before it."""


class _Body(httpx2.AsyncByteStream):
    def __init__(self, chunks, then=None):
        self._chunks, self._then = iter(chunks), then

    def __aiter__(self):
        return self

    async def __anext__(self):
        if (chunk := next(self._chunks, None)) is not None:
            return f"data: {json.dumps(chunk)}\n\n".encode()
        if self._then == "break":
            raise httpx2.ReadError("reset")
        if self._then is None:
            raise StopAsyncIteration
        await trio.sleep(30)
        return b": still here\n\n"


def _stream(*deltas, finish=None, then=None, last=None):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks += [{"choices": [{"delta": {}, "finish_reason": finish}]}] * bool(finish)
    headers = {"content-type": "text/event-stream"}
    return httpx2.Response(200, headers=headers, stream=_Body(chunks + [last] * bool(last), then))


class Hostile(Vendor):
    """`met` counts what the run was really put through."""

    def __init__(self, workspace, seed):
        super().__init__(None)
        self.random = random = Random(seed)
        self.workspace, self.met = workspace, Counter()
        self.wanted = {f"f{n}": f"{seed} {n}\n" for n in range(random.randint(1, 5))}
        self.unread = random.sample(list(FILES), random.randint(0, 3))
        self.quirks = [name for name in QUIRKS if random.random() < 0.3]
        self.coming = {
            random.randrange(12): Outage(
                random.choice(list(OUTAGES)),
                (HOURS * 3600) ** random.random() ** 0.5,
                random.choice([("m",), ("m", "spare")]),
            )
            for _ in range(random.randint(0, 3))
        }
        self.outage, self.served, self.flukes, self.said_done = None, 0, 0, False
        self.not_before, self.too_early = {}, []

    @property
    def down(self):
        return self.outage and trio.current_time() < self.outage.began + self.outage.seconds

    @property
    def missing(self):
        paths = {name: self.workspace / name for name in self.wanted}
        return [n for n, p in paths.items() if not p.exists() or p.read_text() != self.wanted[n]]

    async def _handle(self, request):
        body = json.loads(content := await request.aread())
        if trio.current_time() < self.not_before.get(body["model"], 0):
            self.too_early.append(body["model"])
        await trio.sleep(self.random.uniform(0.1, 5))
        if not self.down and (outage := self.coming.pop(self.served, None)):
            self.outage, outage.began, outage.served = outage, trio.current_time(), self.served
            self.met[outage.kind] += 1
        if self.down and body["model"] in self.outage.models:
            return await self._away(body["model"])
        for name in self.quirks:
            if QUIRKS[name](body["messages"], len(json.dumps(body["messages"]))):
                self.met[f"refused: {name}"] += 1
                return fails(400, f"Request {len(content)} is unacceptable.")
        # A vendor that never gives a sound reply is an outage, and those are drawn above.
        if self.flukes < 2 and self.random.random() < 0.2:
            self.flukes += 1
            return self._fluke(self.random.choice(FLUKES), summary="tools" not in body)
        self.served, self.flukes = self.served + 1, 0
        return self._reply(summary="tools" not in body)

    async def _away(self, model):
        left = self.outage.began + self.outage.seconds - trio.current_time()
        if self.outage.kind.startswith("limit"):
            self.not_before[model] = trio.current_time() + left
        match self.outage.kind:
            case "limit in a header":
                return fails(429, "Slow down.", wait=int(left) + 1)
            case "limit in the body":
                return fails(429, f"Please try again in {left + 0.001:.3f}s.")
            case "no connection":
                raise httpx2.ConnectError("refused")
            case "silence":
                await trio.sleep(300)
                raise httpx2.ReadTimeout("")
            case "keep-alives":
                return _stream({"content": "Let me"}, then="idle")
        return fails(402, "Pay up.") if self.outage.kind == "no credit" else fails(529)

    def _fluke(self, kind, summary):
        self.met[kind] += 1
        match kind:
            case "broken":
                return _stream({"content": DONE}, then="break")
            case "error in stream":
                return _stream({"content": DONE}, last={"error": {"message": "Internal error"}})
            case "no call":
                return _stream({"content": "I will write it."}, finish="tool_calls")
            case "only thinking":
                return _stream({"reasoning_content": "Hm."}, finish="stop")
            case "bad call" if not summary:
                return fails(400, "Failed to call a function.", code="tool_use_failed")
            case "bad summary" if summary:
                return _stream({"content": ""}, finish="length")
        return _stream({"content": DONE})

    def _reply(self, summary):
        if summary:
            return _stream({"content": "Some of the work is done."}, finish="stop")
        if self.unread:
            name, arguments = "read_file", {"path": self.unread.pop()}
        elif missing := self.missing:
            name, arguments = "write_file", {"path": missing[0], "content": self.wanted[missing[0]]}
        else:
            self.said_done = True
            return _stream({"content": DONE}, finish="stop")
        function = {"name": name, "arguments": json.dumps(arguments)}
        return _stream({"tool_calls": [{"index": 0, "function": function}]}, finish="tool_calls")


def play(root, seed):
    """Raises AssertionError if a rule is broken. Returns a count of what happened."""
    vendor = Hostile(write(root / "work", FILES), seed)
    random, met, commit = vendor.random, vendor.met, Store._write_group
    place = {"home": root / "home", "environ": {"PATH": os.environ["PATH"]}}
    patience = random.choice([60, 900, 900, 86_400, 86_400])
    fresh = {"binding": Binding("openai/m", "http://127.0.0.1:9/v1"), "message": "Write them."}
    fresh |= {"run_id": "r", "yes": True, "patience": patience}
    fresh |= {"fallback": random.choice([[], ["openai/spare"]])}
    commits_left = None

    def dying(store, sql, group):
        """From one commit on nothing more is stored, as after `kill -9`."""
        nonlocal commits_left
        if commits_left == 0:
            raise StoreError("Killed.")
        commits_left = commits_left and commits_left - 1
        return commit(store, sql, group)

    async def live(program, options):
        nonlocal commits_left
        while True:
            commits_left = random.randint(1, 25) if random.random() < 0.4 else None
            try:
                return await run_program(program, ProgramInput(root / "work", **place, **options))
            except StoreError as error:
                assert "Killed" in str(error)
            met["kill"] += 1
            # The kill may have lost the vendor's last answer, and the wait that it stated.
            vendor.not_before.clear()
            program, options = None, {"resume": "r"}
            await trio.sleep(random.choice([0, 5, 3600]))

    async def main():
        with trio.fail_after(30 * 86_400):
            ended = await live("task", fresh)
            if ended.outcome != "success":
                _check_reason(vendor, ended, patience)
                met["stopped"] += 1
                vendor.coming.clear()
                await trio.sleep(vendor.outage.seconds + 1)
                ended = await live(None, {"resume": "r"})
        assert ended.outcome == "success", f"One resume did not finish it: {ended.reason}"
        assert vendor.said_done and not vendor.missing, "A false success."
        assert not vendor.too_early, "It called before the time that the vendor stated."

    with patch.object(Store, "_write_group", dying):
        vendor.during(main)
    with open_store(str(root / "home/store.db")) as store:
        records = list(store.records(store.latest()))
    assert replay(records).identical
    met["fell back"] = int(any(type(r.event).__name__ == "ModelSwitched" for r in records))
    met["longest outage"] = int(vendor.outage.seconds) if vendor.outage else 0
    return met


def _check_reason(vendor, ended, patience):
    outage, reason = vendor.outage, ended.reason
    assert ended.outcome == "failed" and outage, f"Nothing was wrong: {reason}"
    assert OUTAGES[outage.kind] in reason, f"{outage} is not the reason given: {reason}"
    if outage.kind == "no credit" or re.search(r"failed \d+ times in a row", reason):
        assert outage.kind == "no credit" or not vendor.served, f"It gave up early: {reason}"
    else:
        assert "--patience" in reason, reason
        # A bad reply just after an outage may use up what patience the outage left.
        unlucky = vendor.flukes and vendor.served == outage.served
        spent = unlucky and trio.current_time() - outage.began >= patience
        is_slow = outage.kind in ("silence", "keep-alives")
        assert vendor.down or spent or is_slow, f"It was over: {reason}"
        assert patience < 86_400, f"No outage outlasts a day: {reason}"
