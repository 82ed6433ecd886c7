"""What every event is, and the envelope it travels in."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, ClassVar, TypeAlias, TypeVar

from playbill_events.classes import frozen

FORMAT = 1
"""The stored format. A change that old readers would misread raises it, and adds upcasters."""

HOST = "host"
"""The actor path of events about the run as a whole."""

Json: TypeAlias = Any
"""Data that belongs to someone else (a model, a vendor, a user), kept verbatim."""


class Event:
    """A fact, in the past tense, with no behaviour."""

    __slots__ = ()
    TYPE: ClassVar[str]


EVENT_TYPES: dict[str, type[Event]] = {}
E = TypeVar("E", bound=Event)


def stored_as(name: str) -> Callable[[type[E]], type[E]]:
    """Give an event class the type name that it has in the log, for good."""

    def register(cls: type[E]) -> type[E]:
        cls.TYPE = name
        EVENT_TYPES[name] = cls
        return cls

    return register


@frozen
class Blob:
    """Bytes kept beside the log, named by their SHA-256 and loaded only on request."""

    id: str
    size: int


@frozen
class Record:
    """An event at its place in a run."""

    run: str
    seq: int
    time: str
    actor: str
    event: Event
    hash: str
    amended: bool = False
    """Whether a text was erased from it."""


def timestamp(time: datetime) -> str:
    """A time as the log spells it."""
    return time.astimezone(UTC).isoformat(timespec="microseconds")[:-6] + "Z"
