"""Events to payload bytes and back.

A payload is a JSON object of the event's fields, less those at their default; so a default,
once released, never changes. Two more keys tie it to blobs:

- `$moved` lists `[path, blob id]` for each large value that was moved out, as JSON.
- `$blobs` lists the ids of the `Blob` values in the event.
"""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar, get_args

import attrs
from cattrs import BaseValidationError, Converter

from playbill_events import (
    agent,  # noqa: F401
    commits,  # noqa: F401
    erasure,  # noqa: F401
    files,  # noqa: F401
    forge,  # noqa: F401
    hooks,  # noqa: F401
    landing,  # noqa: F401
    program,  # noqa: F401
    repairs,  # noqa: F401
    requests,  # noqa: F401
    run,  # noqa: F401
    tools,  # noqa: F401
    trials,  # noqa: F401
    tries,  # noqa: F401
    triggers,  # noqa: F401
)
from playbill_events.base import EVENT_TYPES, FORMAT, Blob, Event, Json, Record
from playbill_events.blobs import name_blob
from playbill_events.chain import Entry
from playbill_events.errors import StoreError, UsageError, quoted, too_new
from playbill_events.old_prose import FROM_PROSE

LARGE_TEXT = 600
LARGE_FIELD = 2000

Upcaster: TypeAlias = Callable[[str, dict[str, Json]], tuple[str, dict[str, Json]]]
UPCASTERS: dict[int, Upcaster] = {}
"""By format: turns a type name and its fields into those of the next format, on reading."""

T = TypeVar("T")
_Path: TypeAlias = list[str | int]
_HOLDERS = (dict, list)

_sparse = Converter(omit_if_default=True, unstruct_collection_overrides={tuple: list})
_whole = Converter(unstruct_collection_overrides={tuple: list}, detailed_validation=False)
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode

# cattrs would look at each key and value, and change none.
_whole.register_structure_hook_func(lambda cls: cls == dict[str, Json], lambda data, _: {**data})


def to_data(value: object) -> Json:
    """An event, or any value that events hold, as plain data with every field."""
    return _whole.unstructure(value)


def from_data(data: Json, cls: type[T]) -> T:
    return _whole.structure(data, cls)


def record_data(record: Record) -> dict[str, Json]:
    """The public event record."""
    return {
        "run": record.run,
        "seq": record.seq,
        "time": record.time,
        "actor": record.actor,
        "type": record.event.TYPE,
        "data": to_data(record.event),
        "hash": record.hash,
    }


def record_json(record: Record) -> str:
    """The public event record on one line, in ASCII, so that no terminal can be steered by it."""
    return json.dumps(record_data(record), separators=(",", ":"))


def event_json(event: Event) -> str:
    """An event's fields as JSON, before anything is moved out."""
    return _to_json(_sparse.unstructure(event))


def encode(event: Event, text: str) -> tuple[bytes, dict[str, bytes]]:
    """The payload for an event whose `event_json` is `text`, and the blobs moved out of it."""
    cls: type = type(event)
    held = sorted(set(_blob_ids_in(event, []))) if _may_hold_blobs(cls) else []
    if len(text) < LARGE_TEXT and not held:
        return text.encode(), {}
    return encode_fields(json.loads(text), held)


def encode_fields(fields: Json, held: list[str]) -> tuple[bytes, dict[str, bytes]]:
    """The same from an event's data, and the ids of the `Blob` values in it."""
    moved: list[tuple[_Path, bytes]] = []
    fields = _lighten(fields, [], moved)
    named = [(path, name_blob(content).id, content) for path, content in moved]
    if named:
        fields["$moved"] = [(path, blob_id) for path, blob_id, _ in named]
    if held:
        fields["$blobs"] = held
    return _to_json(fields).encode(), {blob_id: content for _, blob_id, content in named}


def _lighten(value: Json, path: _Path, moved: list[tuple[_Path, bytes]]) -> Json:
    """The value with its large parts put in `moved`, or None if all of it went there."""
    if isinstance(value, _HOLDERS):
        value = value.copy()
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if len(item) >= LARGE_TEXT if isinstance(item, str) else isinstance(item, _HOLDERS):
                value[key] = _lighten(item, [*path, key], moved)
    elif isinstance(value, str) and len(value) >= LARGE_TEXT:
        moved.append((path, _to_json(value).encode()))
        return None
    else:
        return value
    if len(path) == 1 and len(text := _to_json(value)) >= LARGE_FIELD:
        moved.append((path, text.encode()))
        return None
    return value


def blob_ids(payload: bytes) -> list[str]:
    """Every blob that a payload needs, whatever its type or format."""
    if b"$" not in payload or (b'"$moved"' not in payload and b'"$blobs"' not in payload):
        return []
    fields = _from_json(payload.decode())[0]
    return [*(blob_id for _, blob_id in fields.get("$moved", ())), *fields.get("$blobs", ())]


def fields_of(payload: bytes, load_blob: Callable[[str], bytes]) -> Json:
    """A payload with what was moved out put back. Raises one of UNREADABLE."""
    fields = _from_json(payload.decode())[0]
    for path, blob_id in reversed(fields.pop("$moved", ())):
        holder = fields
        for key in path[:-1]:
            holder = holder[key]
        holder[path[-1]] = _from_json(load_blob(blob_id).decode())[0]
    return fields


def decode(run_id: str, entry: Entry, load_blob: Callable[[str], bytes]) -> Record:
    """Read an entry of this or any earlier format."""
    if entry.format > FORMAT:
        raise too_new(f"Run {run_id}", entry.format, FORMAT)
    try:
        name, fields = entry.type, fields_of(entry.payload, load_blob)
        for older in range(entry.format, FORMAT):
            name, fields = UPCASTERS[older](name, fields)
        if name not in EVENT_TYPES:
            raise UsageError(
                f"Event {entry.seq} of run {run_id} has the unknown type {quoted(name)}. "
                "Upgrade Playbill."
            )
        if name in FROM_PROSE:
            fields = FROM_PROSE[name](fields) | fields
        event = _builder(name)(fields, EVENT_TYPES[name])
    except (ValueError, LookupError, TypeError, AttributeError, BaseValidationError) as error:
        raise StoreError(
            f"Event {entry.seq} of run {run_id} cannot be read ({error!r}). "
            "`playbill verify` looks for damage."
        ) from None
    amended = entry.amendment is not None
    return Record(run_id, entry.seq, entry.time, entry.actor, event, entry.hash, amended)


@cache
def _builder(name: str) -> Callable[[Json, type[Event]], Event]:
    return _whole.get_structure_hook(EVENT_TYPES[name])


@cache
def _may_hold_blobs(annotation: Any) -> bool:
    if annotation is Blob:
        return True
    if isinstance(annotation, type) and attrs.has(annotation):
        return any(_may_hold_blobs(field.type) for field in attrs.fields(annotation))
    return any(_may_hold_blobs(argument) for argument in get_args(annotation))


@cache
def _blob_fields(cls: type) -> list[str]:
    fields = attrs.fields(cls) if attrs.has(cls) else ()
    return [field.name for field in fields if _may_hold_blobs(field.type)]


def _blob_ids_in(value: object, found: list[str]) -> list[str]:
    if isinstance(value, Blob):
        found.append(value.id)
    elif isinstance(value, tuple):
        for item in value:
            _blob_ids_in(item, found)
    elif value is not None:
        cls: type = type(value)
        for name in _blob_fields(cls):
            _blob_ids_in(getattr(value, name), found)
    return found
