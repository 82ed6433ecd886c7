"""Several tries at one step, of which one is kept. A try's path is its step's and `[N]`."""

from playbill_events.base import Event, stored_as
from playbill_events.classes import frozen


@stored_as("agent.replaced")
@frozen
class AgentReplaced(Event):
    """The agent stops where it is, and tries that have its conversation go on in its place."""


@stored_as("try.measured")
@frozen
class TryMeasured(Event):
    """The try's work is over, and this is what it changed in its copy."""

    files: tuple[str, ...] = ()
    lines: int = 0
    """Added and removed. A file that has no lines to show counts as one."""
    patch: str = ""
    error: str = ""
    """Why its changes cannot be read."""


@stored_as("try.kept")
@frozen
class TryKept(Event):
    """Of the step's tries, the changes of `item` are to be merged, and its agent goes on."""

    item: str
    agent: str
    reason: str
