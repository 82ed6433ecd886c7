"""The event that says that a text was taken out of a log."""

from playbill_events.base import Event, stored_as
from playbill_events.classes import frozen


@stored_as("text.erased")
@frozen
class TextErased(Event):
    """These earlier events were amended, in the commit that holds this one. It is sealed."""

    by: str
    events: tuple[int, ...]
    files: tuple[str, ...] = ()
    """Those of which some version is now withheld."""
