"""The JSON Schema of frames, derived from their types.

`python -m playbill_actors.protocol.schema` prints it.
"""

import inspect
import json
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs

from playbill_actors.protocol import wire
from playbill_actors.protocol.frames import PROTOCOL, Ready, Reply
from playbill_events.base import EVENT_TYPES, Json, Record

Schema = dict[str, Json]
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}
_VERSION = {"const": PROTOCOL}


def frames_schema() -> Schema:
    """Accepts any frame. `#/$defs/ToFrontend` and `#/$defs/FromFrontend` accept one direction."""
    definitions = _Definitions()
    outgoing = [
        _object({"kind": {"const": kind}, "data": definitions.refer(cls)})
        for cls, kind in wire.FRAME_KINDS.items()
    ]
    incoming = [definitions.command(cls, kind) for cls, kind in wire.COMMAND_KINDS.items()]
    submit = definitions.known["Submit"]
    incoming += [
        _closed({"kind": {"const": "ready"}, "data": _object({"protocol": _VERSION})}, ["kind"]),
        _closed(submit["properties"], submit["required"]),
        _closed({"confirmed": {"type": "boolean"}}, ["confirmed"]),
    ]
    directions = {"ToFrontend": {"oneOf": outgoing}, "FromFrontend": {"oneOf": incoming}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Playbill frames, protocol {PROTOCOL}",
        "anyOf": [_reference(name) for name in directions],
        "$defs": directions | dict(sorted(definitions.known.items())),
    }


class _Definitions:
    def __init__(self) -> None:
        self.known: dict[str, Schema] = {}

    def command(self, cls: type, kind: str) -> Schema:
        data = self.refer(cls)
        needed = [field.name for field in attrs.fields(cls) if field.default is attrs.NOTHING]
        if cls is Reply:
            needed.remove("id")
        self.known[cls.__name__] |= {"required": needed, "additionalProperties": False}
        required = ["kind", "data"] if needed else ["kind"]
        return _closed({"kind": {"const": kind}, "data": data}, required)

    def refer(self, cls: type) -> Schema:
        if cls.__name__ not in self.known:
            self.known[cls.__name__] = {}
            doc = cls.__dict__.get("__doc__")
            described = {"description": inspect.cleandoc(doc)} if doc else {}
            self.known[cls.__name__] = described | self._define(cls)
        return _reference(cls.__name__)

    def _define(self, cls: type) -> Schema:
        if cls is Ready:
            return _object({"protocol": _VERSION})
        fields = attrs.fields(attrs.resolve_types(cls))
        unsent = ("event", "amended") if cls is Record else ()
        properties = {f.name: self._of(f.type) for f in fields if f.name not in unsent}
        if cls is not Record:
            return _object(properties)
        # A type that is not listed passes, since later releases add types to this protocol.
        by_type = [
            {
                "if": {"properties": {"type": {"const": name}}},
                "then": {"properties": {"data": self.refer(event)}},
            }
            for name, event in sorted(EVENT_TYPES.items())
        ]
        payload = {"type": {"type": "string"}, "data": {"type": "object"}}
        return _object(properties | payload) | {"allOf": by_type}

    def _of(self, annotation: Any) -> Schema:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation is Any:
            return {}
        if annotation in _SCALARS:
            return {"type": _SCALARS[annotation]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin in (Union, UnionType):
            return {"anyOf": [self._of(argument) for argument in arguments]}
        if origin is tuple and arguments[-1] is not Ellipsis:
            return {"type": "array", "prefixItems": [self._of(item) for item in arguments]}
        if origin in (tuple, list):
            return {"type": "array", "items": self._of(arguments[0])}
        if origin is dict:
            return {"type": "object", "additionalProperties": self._of(arguments[1])}
        if issubclass(annotation, Enum):
            return {"enum": [member.value for member in annotation]}
        return self.refer(annotation)


def _reference(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _closed(properties: Schema, required: list[str]) -> Schema:
    shape = _object(properties | {"protocol": _VERSION})
    return shape | {"required": required, "additionalProperties": False}


if __name__ == "__main__":
    print(json.dumps(frames_schema(), indent=1))
