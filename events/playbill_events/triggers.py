"""Timers and background work, which end by feeding the input queue."""

from typing import Literal

from playbill_events.base import Blob, Event, stored_as
from playbill_events.classes import frozen


@stored_as("timer.set")
@frozen
class Scheduled(Event):
    """A timer was set, which sends its prompt when it is due."""

    id: str
    prompt: str
    due: str
    """The first tick, as an ISO time in UTC."""
    cron: str = ""
    """Empty for a timer that fires once."""
    zone: str = "UTC"
    to: str = ""
    """The path of the agent that it wakes; if empty, any top-level agent."""
    by: str = ""


@stored_as("timer.fired")
@frozen
class TimerFired(Event):
    """Commits together with its input. It stands for every tick since `due`."""

    id: str
    due: str
    next: str = ""
    """Empty when the timer is spent."""


@stored_as("timer.cancelled")
@frozen
class TimerCancelled(Event):
    """The timer fires no more."""

    id: str
    by: str = ""


@stored_as("job.started")
@frozen
class JobStarted(Event):
    """A tool call left work running in the background. One `JobEnded` follows."""

    call_id: str
    kind: Literal["command", "agent"]
    title: str


@stored_as("job.printed")
@frozen
class JobPrinted(Event):
    """Output of background work that is still running."""

    call_id: str
    text: str


@stored_as("job.ended")
@frozen
class JobEnded(Event):
    """Commits together with the input that reports it."""

    call_id: str
    status: Literal["ok", "error", "timeout", "cancelled", "unknown"]
    exit_code: int | None = None
    full: Blob | None = None
