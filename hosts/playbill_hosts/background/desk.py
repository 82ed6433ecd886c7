"""Where a worker takes calls, and keeps in memory the environments that it is handed."""

import json
import os
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

import trio
from attrs import asdict

from playbill_events.base import Json
from playbill_hosts.background.handover import Handover
from playbill_hosts.background.registry import REPLY_SECONDS, Card, Registry

KEPT = 3
"""Of the environments that are offered for one run."""


class Desk:
    """Apart from `serve`, its methods may block, and are safe in any thread."""

    def __init__(self, registry: Registry, card: Card, listener: socket.socket) -> None:
        self.registry, self.card, self._listener = registry, card, listener
        self._held: dict[str, list[Handover]] = {}
        self._lock = threading.Lock()
        self.outdated = False
        """Whether a newer Playbill has taken over."""

    def holds(self, key: str) -> bool:
        return key in self._held

    def offers(self, key: str) -> list[Handover]:
        """In order of preference. The last is that of the shell which started this worker."""
        if key and not self.holds(key):
            self.recall(key)
        return self._known(key)

    def _known(self, key: str) -> list[Handover]:
        return [*self._held.get(key, ()), Handover({**os.environ})]

    def keep(self, key: str, handover: Handover, *, first: bool = True) -> None:
        with self._lock:
            held = self._held.get(key, [])
            if first:
                self._held[key] = [handover, *(each for each in held if each != handover)][:KEPT]
            elif handover not in held:
                self._held[key] = [*held[: KEPT - 1], handover]

    def forget(self, key: str) -> None:
        self._held.pop(key, None)

    def recall(self, only: str | None = None) -> None:
        """Learn what the other workers hold. Those of an older Playbill then give way."""
        for card in self.registry.live():
            if card.id != self.card.id:
                with suppress(OSError):
                    message = {"do": "recall", "release": self.card.release}
                    self.load(self.registry.ask(card, message), only)

    def dump(self) -> Json:
        """The runs of a batch share one environment, which is given once."""
        held = self._held.copy()
        handovers = {id(each): each for offered in held.values() for each in offered}
        places = {identity: place for place, identity in enumerate(handovers)}
        return {
            "handovers": [asdict(each) for each in handovers.values()],
            "keys": {key: [places[id(each)] for each in offered] for key, offered in held.items()},
        }

    def load(self, dumped: Json, only: str | None = None) -> None:
        handovers = [Handover(**each) for each in dumped["handovers"]]
        for key, places in dumped["keys"].items():
            for place in reversed(places) if only in (None, key) else ():
                self.keep(key, handovers[place])

    def close(self) -> None:
        self.registry.strike(self.card.id)

    async def serve(self, on_call: Callable[[], None]) -> None:
        async def take(stream: trio.SocketStream) -> None:
            # A call that has been accepted is answered, even by a worker that is ending.
            patience = trio.move_on_after(REPLY_SECONDS, shield=True)
            with patience, suppress(trio.BrokenResourceError, ValueError):
                message = json.loads(b"".join([piece async for piece in stream]))
                await stream.send_all(json.dumps(self._obey(message)).encode())
            on_call()

        listener = trio.SocketListener(trio.socket.from_stdlib_socket(self._listener))
        await trio.serve_listeners(take, [listener])

    def _obey(self, message: dict[str, Json]) -> Json:
        """A worker of a later release may call too, so these messages only ever grow."""
        if message["do"] == "keep":
            handover = Handover(**message["handover"])
            for key in message["keys"]:
                self.keep(key, handover, first=message["first"])
            return {}
        if message["do"] == "offers":
            return {"environs": [each.environ for each in self._known(message["key"])]}
        if message["release"] > self.card.release:
            self.outdated = True
            self.close()
        return self.dump()
