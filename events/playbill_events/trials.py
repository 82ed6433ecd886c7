"""A run that `eval` made, to do an earlier run's work again and be scored."""

from attrs import Factory

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen
from playbill_events.program import CommandStarted


@frozen
class Protection:
    """Files that are scored as the original had them after its event `seq`; 0 is its start."""

    patterns: tuple[str, ...]
    seq: int


@stored_as("trial.planned")
@frozen
class TrialPlanned(Event):
    """The run is a try at the work of `original`. It stops at any gate, and cannot be landed."""

    original: str
    original_uid: str
    folders: tuple[str, ...]
    """Those in which the original worked, with the person's own last. The try keeps out of them."""
    checks: tuple[CommandStarted, ...]
    protected: tuple[Protection, ...] = ()
    answers: dict[str, Json] = Factory(dict)
    """What the original's `ask` steps were answered, by step."""
    original_passed: bool = False
    model: str = ""
    program: str = ""
    """With `model`, the contender. Each is empty where it is the original's."""


@stored_as("trial.scored")
@frozen
class TrialScored(Event):
    """The original's checks ran on the try's files, unless it had failed already."""

    passed: bool
    reason: str = ""
