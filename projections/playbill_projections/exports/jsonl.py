"""Event records, one a line."""

from collections.abc import Iterator

from playbill_events.codec import record_data
from playbill_projections.exports.subject import Piece, Subject, to_json


def render(subject: Subject) -> Iterator[Piece]:
    for record in subject.records:
        yield 0, to_json(record_data(record)) + "\n"
