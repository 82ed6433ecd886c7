"""Whole runs on a mock clock, against a vendor that is a function of the model and the time."""

import json
import os
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import httpx2
import outcome
import trio
import trio.testing

from playbill_actors.host import intake
from playbill_actors.models import connection
from playbill_actors.runtime import clock

EPOCH = datetime(2030, 1, 1, tzinfo=UTC)


def says(text="Done.", **arguments):
    """With `arguments`, the reply calls `write_file` with them."""
    function = {"name": "write_file", "arguments": json.dumps(arguments)}
    message = {"content": text, "tool_calls": [{"function": function}] if arguments else []}
    return httpx2.Response(200, json={"choices": [{"message": message}]})


def fails(status, message="Overloaded", wait=None, **fields):
    headers = {} if wait is None else {"retry-after": str(wait)}
    return httpx2.Response(status, headers=headers, json={"error": {"message": message, **fields}})


class Vendor:
    """`answer(model, seconds)` gives each response. `calls` has those pairs."""

    def __init__(self, answer):
        self.answer, self.calls, self.requests = answer, [], []

    def times(self, model="m"):
        return [seconds for called, seconds in self.calls if called == model]

    async def _handle(self, request):
        self.calls.append((json.loads(await request.aread())["model"], trio.current_time()))
        self.requests.append(request)
        call = self.calls[-1]
        await trio.sleep(0.1)
        return self.answer(*call)

    def during(self, main):
        """Run `main` from second 0. Threads run in place, or the clock would jump past them."""

        async def in_place(function, *arguments, **options):
            await trio.lowlevel.checkpoint()
            return function(*arguments)

        def soon(function, deliver, name=None):
            deliver(outcome.capture(function))

        with ExitStack() as stack:
            for owner, name, stand_in in (
                (trio.to_thread, "run_sync", in_place),
                (trio.lowlevel, "start_thread_soon", soon),
                (clock, "now", lambda: EPOCH + timedelta(seconds=trio.current_time())),
                (connection, "transport_for", lambda *_: httpx2.MockTransport(self._handle)),
                (intake, "TICK", 5.0),
                (os, "fsync", lambda descriptor: None),
            ):
                stack.enter_context(patch.object(owner, name, stand_in))
            return trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
