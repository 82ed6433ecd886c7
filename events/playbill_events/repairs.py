"""Changes to a model request that may make a server take it."""

from typing import Literal, TypeAlias

from playbill_events.base import Event, stored_as
from playbill_events.classes import frozen

RepairKind: TypeAlias = Literal[
    "again",
    "nudge",
    "add-reasoning",
    "drop-reasoning",
    "roles",
    "schemas",
    "tools",
    "old-images",
    "new-images",
    "images",
    "summary",
    "new-summary",
]


@frozen
class Repair:
    """One change to a request."""

    kind: RepairKind
    tools: tuple[str, ...] = ()
    """For `tools`, those that are left out."""


@stored_as("request.repaired")
@frozen
class RequestRepaired(Event):
    """The next model call tries these repairs, of which the last is new.

    With `kept`, the call was answered, and they stay in force.
    """

    repairs: tuple[Repair, ...]
    kept: bool = False
