"""What an export is given, and what it gives."""

import json
from collections.abc import Callable, Iterable
from typing import TypeAlias

from playbill_events.base import Record
from playbill_events.classes import frozen
from playbill_projections import text

Piece: TypeAlias = tuple[int, str]
"""Text for a numbered section. The file is each section's pieces, the lowest section first.

So one pass can put a summary above a transcript, or group turns by agent, while whoever writes
the file keeps the waiting sections on disk.
"""

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@frozen
class Verification:
    """Whether a run's hash chain and signatures hold."""

    intact: bool
    lines: tuple[str, ...]
    """The verdict first, then who signed."""


@frozen
class Subject:
    """The run that is being exported."""

    id: str
    uid: str
    records: Iterable[Record]
    """Read once."""
    load_blob: Callable[[str], bytes]
    verification: Callable[[], Verification]
    """To be called once the records are read."""
    content: bool = True
    """False when the records have had their content taken out."""
    unfinished: str = "running"
    """The status of the run if its log has no ending: the log cannot tell a crash."""


def duration(seconds: float) -> str:
    """A report gives what took under a minute to a tenth of a second."""
    return f"{seconds:.1f} s" if seconds < 59.95 else text.duration(seconds)
