"""How a tool is described, and its arguments read as models really send them.

An argument is a field of an attrs class. A string in its `Annotated` tells the model what it is
for. A null counts as absent, and a number, a flag, a list or an object may come as a string.
"""

import json
from contextlib import suppress
from functools import cache
from types import UnionType
from typing import Annotated, Any, Generic, Literal, TypeVar, get_args, get_origin

import attrs

from playbill_actors.config.typed import Before, Reader
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.messages import ToolCategory, ToolSpec
from playbill_projections.text import suggestion

A = TypeVar("A", bound=attrs.AttrsInstance)
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}
_REMARKS = ("description", "explanation", "instruction", "justification", "reason")
"""Other agents' tools take these, so models send them. Nothing is lost without them."""
_reader = cache(Reader)


@frozen
class ToolDescription(Generic[A]):
    """All that the model, the rules, the prompt and the screens know of a built-in tool."""

    name: str
    code: str
    """The class that does the work, as `module:Class` in `playbill_actors.tools`."""
    category: ToolCategory
    arguments: type[A]
    purpose: str
    """What the model is told of it."""
    takes_patterns: bool = False
    """Whether a rule may narrow it by a path or a command, as in `grep(src/**)`."""
    hint: str = ""
    """A line for the system prompt of an agent that has the tool."""
    alias: str = ""
    """Its name in Claude Code, so that files written for that work as they are."""
    stands_for: tuple[str, ...] = ()
    """For a tool that only some models are trained on: those whose work it does, all of which
    the agent must have."""

    @property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.purpose, _schema(self.arguments))

    def read(self, given: dict[str, Json]) -> A:
        """Raises ValueError, with words that let the model mend its call."""
        fields = attrs.fields_dict(self.arguments)
        for name, value in given.items():
            # A call must not go ahead without an option, such as `cwd`, that the model relies on.
            if name not in (*fields, *_REMARKS) and value is not None:
                hint = suggestion(name, list(fields))
                raise ValueError(f'{self.name} has no argument "{name}". {hint}')
        optional = [name for name, field in fields.items() if field.default is not attrs.NOTHING]
        kept = {name: value for name, value in given.items() if value != "" or name not in optional}
        return _reader().read(self.arguments, kept, self.name)


def _schema(kind: Any) -> Json:
    origin, inner = get_origin(kind), get_args(kind)
    if origin is Annotated:
        schema, about = _schema(inner[0]), [note for note in inner if isinstance(note, str)]
        return {"type": schema["type"], "description": about[0]} | schema if about else schema
    if origin is UnionType:
        return _schema(inner[0])
    if origin is Literal:
        return {"type": "string", "enum": list(inner)}
    if origin is tuple:
        return {"type": "array", "items": _schema(inner[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(inner[1])}
    if kind in _SCALARS:
        return {"type": _SCALARS[kind]}
    fields = attrs.fields(kind)
    return {
        "type": "object",
        "properties": {field.name: _schema(field.type) for field in fields},
        "required": [field.name for field in fields if field.default is attrs.NOTHING],
    }


def decoded(value: Json, absent: Json = None) -> Json:
    with suppress(ValueError, RecursionError):
        value = json.loads(value) if isinstance(value, str) else value
    return absent if value is None else value


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must be a string that is not empty.")
    return text


def _amount(value: Json) -> Json:
    value = decoded(value)
    if value is not None and not (type(value) in (int, float) and 0 <= value < 1e15):
        raise ValueError("must be a number that is not negative.")
    return value


LISTED = Before(lambda value: decoded(value, []))
Text = Annotated[str, _filled]
Word = Annotated[str, Before(lambda value: value if isinstance(value, dict | list) else str(value))]
Flag = Annotated[bool, Before(lambda value: decoded(value, False))]
Count = Annotated[int, Before(lambda value: int(_amount(value) or 0))]
Seconds = Annotated[float | None, Before(_amount)]
