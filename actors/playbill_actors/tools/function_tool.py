"""A function marked with `@playbill.tool`, as a tool of ours."""

import dataclasses
import inspect
import json
from collections.abc import Awaitable, Callable
from enum import Enum
from functools import partial
from typing import Any

import attrs
import trio

from playbill_actors.config.python_tools import ToolFunction
from playbill_actors.tools.outside import can_show, inspect_use, outcome_of
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_events.classes import frozen
from playbill_events.messages import Image, ToolCall
from playbill_events.tools import ToolInspected

_UNDER_TRIO = (
    " An async tool runs under trio unless the run is awaited under asyncio. Write it with anyio, "
    "or as a plain function that calls asyncio.run."
)


class FunctionTool(Tool):
    """Its author is the run's own user, so one that is marked `read_only` is taken as a read."""

    def __init__(self, marked: ToolFunction) -> None:
        self._function, self._description = marked.function, marked.description
        self.spec = marked.description.spec

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        self._read(call, context)
        return ToolInspected(call.id) if self._description.read_only else inspect_use(call)

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        if inspected.mode == "read" and not self._description.read_only:
            # The call was let through as a read, before a resume brought another function.
            raise ToolError(f"{call.name} is no longer read-only. Send the call again.")
        start = partial(self._function, **self._read(call, context))
        in_loop = context.services.in_callers_loop
        ended: _Ended | None
        if inspect.iscoroutinefunction(self._function):
            ended = await in_loop(partial(_awaited, start))
        else:
            # With a limiter of its own, slow tools cannot take the threads that the store needs.
            ended = returned = await trio.to_thread.run_sync(
                _called, start, abandon_on_cancel=True, limiter=trio.CapacityLimiter(1)
            )
            if inspect.isawaitable(returned.value):
                ended = await in_loop(partial(_awaited, lambda: returned.value))
        if ended is None:
            raise ToolError("The caller's loop cancelled this call. It may have had its effect.")
        if ended.error:
            return outcome_of(context, _explain(ended.error), [], "error")
        return _outcome(ended.value, context)

    async def recover(
        self, call: ToolCall, inspected: ToolInspected, printed: str, context: ToolContext
    ) -> ToolOutcome:
        if inspected.mode == "read" and self._description.read_only:
            return await self.run(call, inspected, context)
        return await super().recover(call, inspected, printed, context)

    def _read(self, call: ToolCall, context: ToolContext) -> dict[str, Any]:
        try:
            return self._description.read(call.arguments, context.directory)
        except ValueError as misfit:
            raise ToolError(f"{call.name}: {misfit}") from None


@frozen
class _Ended:
    value: Any = None
    error: BaseException | None = None


def _called(start: Callable[[], object]) -> _Ended:
    try:
        return _Ended(start())
    except BaseException as error:
        return _Ended(error=error)


async def _awaited(start: Callable[[], Awaitable[object]]) -> _Ended:
    """Let through, a tool's `sys.exit` would end the caller's loop."""
    try:
        return _Ended(await start())
    except (Exception, SystemExit) as error:
        return _Ended(error=error)


def _explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(_explain, error.exceptions))
    said = f"{type(error).__name__}: {error}".removesuffix(": ")
    return f"{said}.{_UNDER_TRIO}" if said == "RuntimeError: no running event loop" else said


def _outcome(value: object, context: ToolContext) -> ToolOutcome:
    if isinstance(value, Image):
        if can_show(value):
            return outcome_of(context, "", [value])
        value = f"[{value.media_type} content, which cannot be shown]"
    if value is None or isinstance(value, str):
        return outcome_of(context, str.__str__(value or ""), [])
    try:
        data = json.loads(json.dumps(value, default=_plain))
    except (TypeError, ValueError, RecursionError):
        return outcome_of(context, repr(value), [])
    # Secrets go first: escaped, they would not be recognised.
    data = context.run_context.secrets.redact_data(data)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    return outcome_of(context, text, [])


def _plain(value: Any) -> object:
    """What JSON has no form for."""
    if isinstance(value, Enum):
        return value.value
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return sorted(value, key=str) if isinstance(value, set | frozenset) else str(value)
