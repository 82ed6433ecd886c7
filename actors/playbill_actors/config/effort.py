"""Reads a level of reasoning effort, wherever a person gives one."""

from playbill_events.errors import UsageError
from playbill_events.settings import EFFORTS


def read_effort(given: object, source: str) -> str:
    """The level, or nothing if none is given. Raises UsageError, naming `source`."""
    level = "" if given is None else str(given).strip().lower()
    if level and level not in EFFORTS:
        raise UsageError(f"{source}: {given!r:.60} is no effort. Use one of {', '.join(EFFORTS)}.")
    return level
