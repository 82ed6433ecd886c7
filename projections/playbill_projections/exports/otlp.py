"""OTLP trace requests in JSON: one line for a run in a file, or many small ones for a collector."""

from collections.abc import Iterator

from playbill_projections.exports.spans import attributes_text, spans
from playbill_projections.exports.subject import Piece, Subject

REQUEST_BYTES = 1024 * 1024

_OPENING = (
    '{"resourceSpans":[{"resource":{"attributes":'
    + attributes_text({"service.name": "playbill"})
    + '},"scopeSpans":[{"scope":{"name":"playbill"},"spans":['
)
_ENDING = "]}]}]}\n"


def render(subject: Subject) -> Iterator[Piece]:
    yield 0, _OPENING
    for number, span in enumerate(spans(subject)):
        yield 0, f",{span}" if number else span
    yield 0, _ENDING


def requests(subject: Subject) -> Iterator[tuple[str, int]]:
    """Request bodies of about REQUEST_BYTES, each with its number of spans."""
    batch: list[str] = []
    size = 0
    for span in spans(subject):
        if batch and size + len(span) > REQUEST_BYTES:
            yield _OPENING + ",".join(batch) + _ENDING, len(batch)
            batch, size = [], 0
        batch.append(span)
        size += len(span)
    yield _OPENING + ",".join(batch) + _ENDING, len(batch)
