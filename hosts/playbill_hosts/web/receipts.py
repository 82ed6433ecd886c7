"""Makes it safe to send a request again: one with the same `Idempotency-Key` is done only once.

Receipts are in the store, because a server that stops before it answers is the usual reason to
send again. `erase` does not reach them all, so a result holds names and no text.
"""

import json
import re
from collections.abc import Awaitable, Callable
from functools import partial
from weakref import WeakValueDictionary

import trio
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from playbill_actors.commands.names import command_in
from playbill_actors.protocol.frames import Command, Inject, Submit
from playbill_actors.protocol.port import Refused
from playbill_events.base import Json
from playbill_events.errors import PlaybillError
from playbill_events.run import InputReceived
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

UNKNOWN = (
    "The server stopped while it was taking this, so it may have been done. "
    "Look before you do it anew."
)


def _unknown(begun_at: int) -> bool:
    raise Refused(UNKNOWN)


def repeatable(begun_at: int) -> bool:
    """For work that is refused, or does no harm, if it has been done already."""
    return False


class Receipts:
    """`name` is the author of what this server logs."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._locks: WeakValueDictionary[str, trio.Lock] = WeakValueDictionary()

    async def once(
        self,
        connection: HTTPConnection,
        work: Callable[[], Awaitable[Json]],
        info: RunInfo | None = None,
        was_done: Callable[[int], bool] = _unknown,
    ) -> Json:
        """Do the work, or give what it gave the first time.

        If a first try was cut short, `was_done` is given the run's last event from before it.
        """
        key = connection.headers.get("idempotency-key")
        if key is None or connection.scope["type"] != "http":
            return await work()
        if not re.fullmatch(r"[\w-]{1,100}", key, re.ASCII):
            raise HTTPException(400, "An Idempotency-Key is up to 100 letters, digits and dashes.")
        place = info.uid if info else self._name, f"receipt/{key}"

        async def keep(**receipt: Json) -> None:
            await trio.to_thread.run_sync(
                self._store.set_snapshot, *place, json.dumps(receipt).encode()
            )

        async with self._locks.setdefault(key, trio.Lock()):
            stored = await trio.to_thread.run_sync(self._store.snapshot, *place)
            kept = json.loads(stored) if stored else {}
            if "result" in kept:
                return kept["result"]
            if "begun_at" in kept and await trio.to_thread.run_sync(was_done, kept["begun_at"]):
                return None
            await keep(begun_at=info.head if info else 0)
            try:
                result = await work()
            except (PlaybillError, HTTPException):
                # A refused command may yet have been logged, for a run that could not go on.
                if not await trio.to_thread.run_sync(self._has_moved, info):
                    await keep()
                raise
            await keep(result=result)
            return result

    async def send(
        self,
        connection: HTTPConnection,
        info: RunInfo,
        send: Callable[[Command], Awaitable[None]],
        command: Command,
    ) -> None:
        was_done = partial(self._was_sent, info, command)
        await self.once(connection, partial(send, command), info, was_done)

    def _has_moved(self, info: RunInfo | None) -> bool:
        return info is not None and self._store.head(info.uid) > info.head

    def _was_sent(self, info: RunInfo, command: Command, begun_at: int) -> bool:
        """Raises Refused if the log cannot tell. Only text does harm when it comes twice."""
        if not isinstance(command, Submit | Inject):
            return False
        # The inbox comes first, since a letter leaves it only for the log.
        if any(letter.body["source"] == self._name for letter in self._store.inbox(info.uid)):
            raise Refused("A message still waits in the run's inbox. Send this again in a moment.")
        events = [record.event for record in self._store.records(info, begun_at)]
        said = [e for e in events if isinstance(e, InputReceived) and e.source == self._name]
        if any(each.as_typed == command.text for each in said):
            return True
        redacted = any("[REDACTED:" in each.as_typed for each in said)
        if redacted or (events and isinstance(command, Submit) and command_in(command.text)):
            raise Refused(UNKNOWN)
        return False
