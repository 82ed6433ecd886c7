"""What the actors of one run share: the journal and the outside world."""

import re
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import cached_property, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import trio
from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.runtime.mailboxes import Asked
from playbill_actors.secrets.env_files import EnvFiles
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST, Event, Json
from playbill_events.classes import define
from playbill_events.requests import RequestKind, Settlement
from playbill_events.run import RunNoted
from playbill_projections.open_writes import Writes
from playbill_projections.run_state import RunState

if TYPE_CHECKING:
    from playbill_actors.clouds.sign_in import SignIns

_IN_COPY = re.compile(r"/.*/copies/[0-9a-f]{12}/(.+)", re.DOTALL)
_joined = lru_cache(maxsize=1024)(Path)


def copies_of(home: Home, uid: str) -> Path:
    return home.data.resolve() / "copies" / sha256(uid.encode()).hexdigest()[:12]


class Keys(Protocol):
    """Where model calls get their credentials. `credentials.keys.RunKeys` is the real one."""

    async def __call__(
        self, backend: str, variable: str, url: str, *, stale: bool = False, bare: bool = True
    ) -> str | None:
        """A back end's key or token, already known to `Secrets`. Asked before every model call.

        `variable` is the vendor's usual one, and `url` is where the key will go. With `stale`,
        the last one given was refused. Without `bare`, a provider's `api_key` does not count.
        """


class Files(Protocol):
    """Logs what effects do to the workspace. `workspace.recorder.Recorder` explains each method."""

    @property
    def writes(self) -> Writes: ...
    async def begin(
        self, paths: Sequence[Path] | None = None, *, job: tuple[str, str] | None = None
    ) -> Any: ...
    def in_log(self, paths: Collection[str]) -> Any: ...
    async def end(self, watch: Any, actor: str, *results: Event, call_id: str = "") -> None: ...
    async def catch_up(self, interrupted: str | None) -> list[str]: ...
    def alone(self) -> AbstractAsyncContextManager[None]: ...
    def setting_up(self) -> AbstractAsyncContextManager[None]: ...
    async def after_setup(self) -> None: ...
    async def fingerprint(self, copy: Path | None = None) -> str: ...
    async def commit_around(self) -> str: ...
    async def since_base(self, copy: Path | None = None) -> tuple[list[Any], list[str]]: ...


@define
class RunContext:
    """What any effect of a run may use. The host builds one each time that it takes the run up.

    What only agents need is in `Agents`, and what only tools need is in `ToolServices`.
    """

    journal: Journal
    secrets: Secrets
    files: Files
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
    copying: trio.Lock = Factory(trio.Lock)
    """Held while an item's working copy is made or merged."""
    refuses: Callable[[RequestKind], bool] = lambda kind: False
    """Whether an agent's request of this kind would reach nobody, now or later."""
    has_answers: bool = False
    """Whether answers were given in advance, as with `--answers`."""
    halted: Callable[[], bool] = lambda: False
    """Whether the run is about to move to another process, so that nothing new may begin."""
    lingering: set[str] = Factory(set)
    """A token for each command that has ended and left a process running."""
    models_ahead: Callable[[], Collection[str]] = tuple
    """The models that the run's settings and its program's steps name."""
    named_secrets: Callable[[], Collection[str]] = tuple
    """The placeholders that came with the program, its inputs, its flags or an answer."""
    vendor_variables: dict[str, set[str]] = Factory(dict)
    """What is kept from commands for each cloud or gateway that the run uses."""
    sign_ins: "SignIns" = Factory(dict)
    """By cloud, and by what the token is good for."""
    _warned: set[str] = Factory(set)

    @cached_property
    def env_files(self) -> EnvFiles:
        return EnvFiles(self.secrets, self.workspace)

    @property
    def run(self) -> RunState:
        return self.journal.run

    @property
    def workspace(self) -> Path:
        return Path(self.run.settings.workspace)

    @property
    def copies(self) -> Path:
        """Where the run's isolated items have their working copies."""
        return copies_of(self.home, self.run.uid)

    def folder(self, logged: str) -> Path:
        """A step's folder. A copy is this run's own in this home, wherever the log was written."""
        found = _IN_COPY.fullmatch(logged)
        return self.copies / found[1] if found else _joined(self.run.settings.workspace, logged)

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.journal.append(HOST, RunNoted(text, "warning"))

    async def settlement(self, request_id: str) -> Settlement | None:
        """Have the host settle an open request. The outcome is logged before this returns.

        Returns None if its own actor has closed it. If the run parks, this never returns.
        """
        reply, replies = trio.open_memory_channel[Settlement](1)
        await self.journal.flush()
        await self.host(Asked(request_id, reply))
        return await anext(replies, None)
