"""A hook is a person's command that runs at one point of a run. An actor runs one at a time."""

from typing import Literal, TypeAlias

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen
from playbill_events.settings import HookPoint
from playbill_events.tools import FileSeen

HookVerdict: TypeAlias = Literal["", "allow", "ask", "block", "stop"]
"""`block` refuses a call, a message or the end of a turn. `stop` also ends the turn."""


@stored_as("hook.started")
@frozen
class HookStarted(Event):
    """The intent of a hook."""

    on: HookPoint
    command: str
    number: int
    """Its place in the settings' `hooks`, from 0."""
    subject: str = ""
    """The id of the call or the message, or what brought the point about, such as `startup`."""


@stored_as("hook.finished")
@frozen
class HookFinished(Event):
    """A hook ended. Exactly one follows each `HookStarted`."""

    on: HookPoint
    command: str
    subject: str
    status: Literal["exited", "timeout", "error", "unknown"]
    """With `error`, it could not start or its answer could not be used."""
    exit_code: int | None = None
    verdict: HookVerdict = ""
    reason: str = ""
    """The hook's own words for its verdict."""
    failure: str = ""
    """What went wrong, as the rest of a sentence about the hook."""
    context: str = ""
    """For the model."""
    message: str = ""
    """For the person."""
    arguments: dict[str, Json] | None = None
    """What it made of the call's arguments, if it changed them."""
    seen: tuple[FileSeen, ...] = ()
    """The files that the agent knew and the hook changed, as it left them."""
