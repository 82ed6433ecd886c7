"""The time of day, for the log and for waits that outlive a process.

Durations come from trio's clock. A simulation that mocks that clock replaces `now` as well.
"""

from datetime import UTC, datetime

CHECK = 15.0
"""The longest sleep towards a time of day: the machine may be suspended, or its clock be set."""


def now() -> datetime:
    return datetime.now(UTC)
