"""Takes the content out of a record, and leaves its shape: who, when, which tool, what cost.

Text is kept only in the fields named here, so a field that is added later is withheld.
"""

from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any, Literal, get_origin

import attrs

from playbill_events.base import Blob, Json, Record
from playbill_events.requests import RequestAnswered
from playbill_projections.text import WITHHELD

_KEPT = frozenset(
    {"id", "uid", "call_id", "parent", "parent_uid", "parent_hash", "revision"}
    | {"name", "program", "step", "kind", "path", "tags", "batch", "media_type"}
    | {"model", "origin", "version", "user", "by", "evidence"}
)


def without_content(record: Record) -> Record:
    event = _strip(record.event)
    if isinstance(answered := record.event, RequestAnswered):
        said = {key: v if isinstance(v, bool) else WITHHELD for key, v in answered.values.items()}
        event = attrs.evolve(event, values=said)
    return Record(record.run, record.seq, record.time, record.actor, event, record.hash)


def _strip(value: Json) -> Json:
    if value is None or isinstance(value, bool | int | float | Enum):
        return value
    if isinstance(value, str):
        return value and WITHHELD
    if isinstance(value, tuple):
        return tuple(map(_strip, value))
    if isinstance(value, dict):
        return {}
    if isinstance(value, Blob) or not attrs.has(cls := type(value)):
        return None
    return cls(*[treat(getattr(value, name)) for name, treat in _treatments(cls)])


@cache
def _treatments(cls: Any) -> list[tuple[str, Callable[[Json], Json]]]:
    return [(field.name, _treatment(field.name, field.type)) for field in attrs.fields(cls)]


def _treatment(name: str, annotation: Any) -> Callable[[Json], Json]:
    if annotation is Any:
        return lambda value: None
    if name == "items":
        return lambda items: items and (None,) * len(items)
    if name in _KEPT or get_origin(annotation) is Literal:
        return lambda value: value
    return _strip
