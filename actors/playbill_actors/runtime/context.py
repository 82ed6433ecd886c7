"""What the actors of one run share: the journal, each other's addresses and the outside world."""

import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Protocol, TypeVar, cast

import trio
from attrs import Factory, define

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.runtime.messages import ActorMessage, Asked, Wake
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.recorder import Recorder
from playbill_events.base import Json
from playbill_events.requests import Settlement
from playbill_projections.run_state import RunState

MAILBOX = 16
T = TypeVar("T")
_IN_COPY = re.compile(r"/.*/copies/[0-9a-f]{12}/(.+)", re.DOTALL)
_joined = lru_cache(maxsize=1024)(Path)


class Keys(Protocol):
    async def __call__(
        self, backend: str, variable: str, url: str, *, stale: bool = False
    ) -> str | None:
        """A back end's key or token, already known to `Secrets`. Asked before every model call.

        `variable` is the vendor's usual one, and `url` is where the key will go. With `stale`,
        the last one given was refused.
        """


@define
class RunContext:
    journal: Journal
    secrets: Secrets
    files: Recorder
    home: Home
    environ: Mapping[str, str]
    """The environment that the run's commands and back ends start from."""
    keys: Keys
    host: Callable[[Asked], Awaitable[None]]
    """Posts to the host's mailbox."""
    nursery: trio.Nursery
    """For work that outlives an agent's turn. It is cancelled when the run stops."""
    mcp_servers: Mapping[str, Json] = Factory(dict)
    """Servers that the caller supplies, as in `.mcp.json`. They may hold keys: not logged."""
    mailboxes: dict[str, trio.MemorySendChannel[ActorMessage]] = Factory(dict)
    _shared: dict[object, object] = Factory(dict)

    @property
    def run(self) -> RunState:
        return self.journal.run

    @property
    def workspace(self) -> Path:
        return Path(self.run.settings.workspace)

    @property
    def copies(self) -> Path:
        """Where the run's isolated items have their working copies."""
        run = sha256(self.run.uid.encode()).hexdigest()[:12]
        return self.home.data.resolve() / "copies" / run

    def folder(self, logged: str) -> Path:
        """A step's folder. A copy is this run's own in this home, wherever the log was written."""
        found = _IN_COPY.fullmatch(logged)
        return self.copies / found[1] if found else _joined(self.run.settings.workspace, logged)

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """One value for the whole of this process's hold on the run, such as a connection pool."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(T, self._shared[key])

    def wake(self, path: str) -> None:
        # A full mailbox will wake its actor anyway.
        with suppress(KeyError, trio.WouldBlock):
            self.mailboxes[path].send_nowait(Wake())

    def wake_all(self) -> None:
        for path in self.mailboxes:
            self.wake(path)

    async def settlement(self, request_id: str) -> Settlement | None:
        """Have the host settle an open request. The outcome is logged before this returns.

        Returns None if it was settled already. If the run parks, this never returns.
        """
        reply, replies = trio.open_memory_channel[Settlement](1)
        await self.journal.flush()
        await self.host(Asked(request_id, reply))
        return await anext(replies, None)
