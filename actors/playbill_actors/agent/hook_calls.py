"""Performs an agent's hooks."""

import os
from contextlib import suppress

import trio
from attrs import evolve

from playbill_actors.agent.state import AgentState
from playbill_actors.hooks.answers import interrupted
from playbill_actors.hooks.payloads import Occasion
from playbill_actors.hooks.running import run_hook
from playbill_actors.tools import seen
from playbill_actors.tools.paths import Place, locate, workspace_root
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_actors.tools.rewriting import load
from playbill_events.base import Event
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.tools import FileSeen

_Stamp = tuple[int, int, int]


class HookCaller:
    """What a hook does to a file that the agent knows is no change of somebody else's."""

    def __init__(self, context: ToolContext, state: AgentState) -> None:
        self._context, self._state = context, state
        self._current: dict[FileSeen, _Stamp] = {}
        """Each file that was found to be as the agent knows it, with how it then stood on disk."""

    async def perform(self, scope: trio.CancelScope) -> None:
        """The hook whose start is the agent's latest."""
        state = self._state
        assert state.hooks.running
        started, hook, reached = state.hooks.running
        messages, refused = state.conversation.messages, state.hooks.has_refused
        occasion = Occasion(state.path, reached, messages, state.spec, refused)
        self._current = {
            file: stamp for file in state.files.values() if (stamp := self._if_current(file))
        }
        await run_hook(self._context.run_context, started, hook, occasion, scope, self._results)

    async def perform_now(self, started: HookStarted) -> None:
        """In the middle of a vendor CLI's turn, where nothing is left to `decide`."""
        self._context.log(started)
        try:
            await self._context.run_context.journal.flush()
            await self.perform(trio.CancelScope())
        finally:
            self.settle()

    def settle(self) -> None:
        if running := self._state.hooks.running:
            self._context.log(interrupted(running[0]))

    def _results(self, finished: HookFinished) -> list[Event]:
        changed = (file for file, stamp in self._current.items() if self._stamp(file) != stamp)
        return [evolve(finished, seen=tuple(filter(None, map(self._as_left, changed))))]

    def _if_current(self, file: FileSeen) -> _Stamp | None:
        if (stamp := self._stamp(file)) is None or self._current.get(file) == stamp:
            return stamp
        with suppress(OSError, ToolError):
            place = self._place(file)
            if not seen.is_stale(place, load(place, self._context), self._context):
                return stamp
        return None

    def _as_left(self, file: FileSeen) -> FileSeen | None:
        with suppress(OSError, ToolError):
            if (content := load(place := self._place(file), self._context)) is not None:
                exact = seen.exact_digest(place, content, self._context) if file.digest else ""
                left = evolve(file, digest=exact, stamp="" if exact else seen.stamp(place))
                return None if left == file else left
        return None

    def _path(self, file: FileSeen) -> str:
        return os.path.join(workspace_root(self._context), file.path)

    def _place(self, file: FileSeen) -> Place:
        return locate(self._context, "read_file", "read", self._path(file))

    def _stamp(self, file: FileSeen) -> _Stamp | None:
        with suppress(OSError):
            status = os.stat(self._path(file))
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None
