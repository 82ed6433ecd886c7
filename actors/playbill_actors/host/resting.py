"""When a worker's run, having only the clock to wait for, gives up its slot and its process."""

from datetime import datetime

from playbill_actors.runs.folds import RunFolds
from playbill_actors.runtime import clock
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.services import ToolServices

SHORTEST = 3.0
"""Seconds. A shorter wait costs less than stopping and resuming does."""

SHORTEST_WITH_SERVERS = 120.0
"""An MCP server forgets what it knew when it is stopped, so that takes a longer wait."""

_KEPT = "A command has left a process running, so the run keeps its slot while it waits."


def rest_until(folds: RunFolds, context: RunContext, tools: ToolServices) -> str:
    """The time at which the run next has something to do, if it may stop until then."""
    if not (until := folds.run.wakes_at):
        return ""
    left = (datetime.fromisoformat(until) - clock.now()).total_seconds()
    if left < (SHORTEST_WITH_SERVERS if tools.connections else SHORTEST) or not folds.only_waits:
        return ""
    if context.lingering:
        context.warn_once(_KEPT)
        return ""
    return until
