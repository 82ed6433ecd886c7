"""Python's annotations as JSON Schema, and a model's JSON as the values that they describe."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import attrs

from playbill_actors.config.tool_description import decoded
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_projections.text import suggestion

_SCALARS = {
    str: ("string", "a string"),
    int: ("integer", "a whole number"),
    float: ("number", "a number"),
    bool: ("boolean", "true or false"),
    NoneType: ("null", "null"),
}
_LISTS = {list: list, tuple: tuple, set: set, frozenset: frozenset, Sequence: list, Iterable: list}
_KNOWN = (
    "Use str, int, float, bool, Path, date, datetime, Literal, an enum, a list, a dict, a union, "
    "a dataclass, an attrs class or a TypedDict."
)


class Undescribable(Exception):
    """An annotation has no JSON Schema. The text says which, and what to write instead."""


@frozen
class Place:
    """Where a value stands in a call's arguments."""

    directory: Path
    """What a relative path starts from."""
    path: str = ""

    def __truediv__(self, key: str | int) -> "Place":
        step = f"[{key}]" if isinstance(key, int) else f".{key[:40]}"
        return Place(self.directory, (self.path + step).lstrip("."))

    def misfit(self, problem: str) -> ValueError:
        return ValueError(f'"{self.path}" {problem}' if self.path else f"the call {problem}")


@frozen
class Shape:
    """What one annotation stands for."""

    schema: dict[str, Json]
    noun: str
    types: tuple[type, ...]
    """Those that it has as parsed JSON. Empty if any will do."""
    build: Callable[[Any, Place], object] = lambda value, place: value

    def read(self, value: Json, place: Place) -> object:
        """Raises ValueError. Models may send a number, a flag, a list or an object as a string."""
        if self.types and type(value) not in self.types:
            value = decoded(value, absent=value)
            if int in self.types and type(value) is float and value.is_integer():
                value = int(value)
            if type(value) not in self.types:
                raise place.misfit(f"must be {self.noun}.")
        return self.build(value, place)


@frozen
class Member:
    """A parameter of a function, or a field of a class."""

    name: str
    annotation: Any
    required: bool
    default: object = None


@frozen
class Describer:
    """Its methods raise Undescribable."""

    names: Mapping[str, Any]
    """The local names that a postponed annotation may use."""
    within: tuple[type, ...] = ()

    def record(self, members: Sequence[Member], make: Callable[..., object]) -> Shape:
        shapes = {}
        for member in members:
            try:
                shapes[member.name] = self.shape(member.annotation)
            except Undescribable as error:
                raise Undescribable(f'"{member.name}": {error}') from None
        required = [member.name for member in members if member.required]

        def build(given: dict[str, Json], place: Place) -> object:
            if (key := next((key for key in given if key not in shapes), None)) is not None:
                hint = suggestion(key[:40], list(shapes)) or "It takes none."
                raise place.misfit(f'has the unknown key "{key[:40]}". {hint}')
            values = {}
            for name, shape in shapes.items():
                takes_null = NoneType in (shape.types or (NoneType,))
                if name in given and (given[name] is not None or takes_null):
                    values[name] = shape.read(given[name], place / name)
                elif name in required:
                    raise place.misfit(f'needs "{name}": {shape.noun}.')
            try:
                return make(**values)
            except Exception as error:  # A class may check its fields in any way.
                cause = error.args[0] if error.args else type(error).__name__
                raise place.misfit(f"is not valid: {cause}") from None

        properties = {each.name: shapes[each.name].schema | _default(each) for each in members}
        schema = {"type": "object", "properties": properties, "required": required}
        return Shape(schema, "an object", (dict,), build)

    def shape(self, kind: Any) -> Shape:
        origin, inner = get_origin(kind) or kind, get_args(kind)
        if origin is Annotated:
            shape, notes = self.shape(inner[0]), [n for n in inner[1:] if isinstance(n, str)]
            about = {"description": " ".join(notes)} if notes else {}
            return attrs.evolve(shape, schema=shape.schema | about)
        if origin in (Required, NotRequired):
            return self.shape(inner[0])
        if origin in (Union, UnionType):
            return _either([self.shape(each) for each in inner])
        if origin is Literal:
            return _choice(inner)
        if kind in (Any, object):
            return Shape({}, "any value", ())
        if isinstance(origin, type):
            return self._class(kind, origin, inner)
        # A NewType, or the alias of a `type` statement.
        if meant := getattr(kind, "__supertype__", None) or getattr(kind, "__value__", None):
            return self._inside(kind).shape(meant)
        raise Undescribable(f"{kind!r} cannot be described to a model. {_KNOWN}")

    def _class(self, kind: Any, cls: type, inner: tuple[Any, ...]) -> Shape:
        if cls is float:
            return Shape({"type": "number"}, "a number", (float, int), lambda v, _: float(v))
        if cls in _SCALARS:
            return Shape({"type": _SCALARS[cls][0]}, _SCALARS[cls][1], (cls,))
        if cls is Path:
            return Shape({"type": "string"}, "a path", (str,), lambda v, at: at.directory / v)
        if issubclass(cls, date):
            return _moment(cls)
        if issubclass(cls, Enum):
            return _choice(list(cls))
        if cls in _LISTS and (cls is not tuple or inner[1:] == (...,) or not inner):
            return _list(self.shape(inner[0] if inner else Any), _LISTS[cls])
        if cls in (dict, Mapping) and inner[:1] in ((), (str,)):
            return _mapping(self.shape(inner[1] if inner else Any))
        if attrs.has(cls) or dataclasses.is_dataclass(cls) or is_typeddict(cls):
            return self._inside(cls).record(self._fields(cls), cls)
        named = repr(kind) if inner else cls.__name__
        raise Undescribable(f"{named} cannot be described to a model. {_KNOWN}")

    def _inside(self, cls: type) -> "Describer":
        if cls in self.within:
            raise Undescribable(f"{cls.__name__} holds itself, which not every model accepts.")
        return Describer(self.names, (*self.within, cls))

    def _fields(self, cls: Any) -> list[Member]:
        # Local names are for a local class. To any other they could mean something else.
        is_local = "<locals>" in cls.__qualname__
        module = vars(sys.modules[cls.__module__]) if cls.__module__ in sys.modules else {}
        hints = self.hints(cls, module) if is_local else _hints(cls, None, None)
        if is_typeddict(cls):
            # Postponed, `NotRequired` is not seen when the class is made.
            said = {Required: True, NotRequired: False}
            return [
                Member(name, hint, said.get(get_origin(hint), name in cls.__required_keys__))
                for name, hint in hints.items()
            ]
        if attrs.has(cls):
            return [
                Member(f.alias, hints.get(f.name, f.type), f.default is attrs.NOTHING, f.default)
                for f in attrs.fields(cls)
                if f.init
            ]
        absent = dataclasses.MISSING
        return [
            Member(f.name, hints[f.name], f.default is f.default_factory is absent, f.default)
            for f in dataclasses.fields(cls)
            if f.init
        ]

    def hints(self, holder: object, module: dict[str, Any]) -> dict[str, Any]:
        return _hints(holder, module, dict(self.names))


def _hints(
    holder: object, module: dict[str, Any] | None, names: dict[str, Any] | None
) -> dict[str, Any]:
    try:
        return get_type_hints(holder, module, names, include_extras=True)
    except Exception as error:  # A postponed annotation is any expression.
        raise Undescribable(
            f"an annotation cannot be read: {error}. Define or import what it names above the "
            "function, and not under TYPE_CHECKING."
        ) from None


def _default(member: Member) -> dict[str, Json]:
    value = None if member.required else _spelled(member.default)
    is_json = type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    return {"default": value} if is_json else {}


def _spelled(value: object) -> object:
    """An enum's member goes by its value, or by its name if JSON has no such value."""
    if isinstance(value, Enum):
        return value.value if type(value.value) in _SCALARS else value.name
    return value


def _choice(choices: Sequence[object]) -> Shape:
    spelled = [_spelled(choice) for choice in choices]
    types = tuple(dict.fromkeys(map(type, spelled)))
    if not types or any(each not in _SCALARS for each in types):
        raise Undescribable("a Literal or an enum must list strings, numbers or flags.")
    noun = f"one of: {', '.join(json.dumps(each, ensure_ascii=False) for each in spelled)}"

    def build(value: Json, place: Place) -> object:
        if value not in spelled:
            raise place.misfit(f"must be {noun}.")
        return choices[spelled.index(value)]

    typed: dict[str, Json] = {} if types[1:] else {"type": _SCALARS[types[0]][0]}
    return Shape(typed | {"enum": spelled}, noun, types, build)


def _either(options: list[Shape]) -> Shape:
    def build(value: Json, place: Place) -> object:
        errors = []
        for option in options:
            if not option.types or type(value) in option.types:
                try:
                    return option.build(value, place)
                except ValueError as error:
                    errors.append(str(error))
        raise ValueError(" Or: ".join(errors))

    types = tuple(each for option in options for each in option.types)
    return Shape(
        {"anyOf": [option.schema for option in options]},
        " or ".join(option.noun for option in options),
        types if all(option.types for option in options) else (),
        build,
    )


def _list(item: Shape, make: Callable[[Iterable[object]], object]) -> Shape:
    def build(values: list[Json], place: Place) -> object:
        return make(item.read(value, place / index) for index, value in enumerate(values))

    return Shape({"type": "array", "items": item.schema}, "a list", (list,), build)


def _mapping(item: Shape) -> Shape:
    def build(values: dict[str, Json], place: Place) -> object:
        return {key: item.read(value, place / key) for key, value in values.items()}

    schema = {"type": "object", "additionalProperties": item.schema or True}
    return Shape(schema, "an object", (dict,), build)


def _moment(cls: type[date]) -> Shape:
    timed = issubclass(cls, datetime)
    noun = "a date and time, such as 2030-01-31T17:30Z" if timed else "a date, such as 2030-01-31"

    def build(text: str, place: Place) -> object:
        try:
            return cls.fromisoformat(text)
        except ValueError:
            raise place.misfit(f"must be {noun}.") from None

    schema = {"type": "string", "format": "date-time" if timed else "date"}
    return Shape(schema, noun, (str,), build)
