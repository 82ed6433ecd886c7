"""Describes a tool's arguments, and reads them as models really send them."""

import json
import math
from contextlib import suppress

from playbill_actors.tools.protocol import ToolError
from playbill_events.base import Json
from playbill_events.messages import ToolCall, ToolSpec
from playbill_projections.text import suggestion

_REMARKS = ("description", "explanation", "instruction", "justification", "reason")
"""Other agents' tools take these, so models send them. Nothing is lost without them."""


def field(kind: str, description: str, **more: Json) -> Json:
    return {"type": kind, "description": description, **more}


def record(required: dict[str, Json], optional: dict[str, Json] | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": [*required]}


def refuse_unknown(call: ToolCall, spec: ToolSpec) -> None:
    """A call must not go ahead without an option, such as `cwd`, that the model relies on."""
    known = list(spec.parameters["properties"])
    for name, value in call.arguments.items():
        if name not in (*known, *_REMARKS) and value is not None:
            raise ToolError(f'{spec.name} has no argument "{name}". {suggestion(name, known)}')


class Arguments:
    """Each reader raises ToolError, with words that let the model mend its call.

    A null counts as absent, and a number, a flag or a list may come as a string.
    """

    def __init__(self, values: Json, owner: str) -> None:
        if not isinstance(values, dict):
            raise ToolError(f"{owner} must be an object.")
        self._values, self._owner = values, owner

    @classmethod
    def of(cls, call: ToolCall, spec: ToolSpec) -> "Arguments":
        return cls(call.arguments, spec.name)

    def _wrong(self, name: str, wanted: str) -> ToolError:
        if self._values.get(name) is None:
            return ToolError(f'{self._owner} needs "{name}": {wanted}.')
        return ToolError(f'"{name}" of {self._owner} must be {wanted}.')

    def raw(self, name: str) -> Json:
        return self._values.get(name)

    def _decoded(self, name: str) -> Json:
        value = self._values.get(name)
        with suppress(ValueError, RecursionError):
            return json.loads(value) if isinstance(value, str) else value
        return value

    def text(self, name: str, default: str | None = None, *, blank: bool = False) -> str:
        value = self._values.get(name)
        if default is not None and value in (None, ""):
            return default
        if not isinstance(value, str) or not (blank or value.strip()):
            raise self._wrong(name, "a string" if blank else "a string that is not empty")
        return value

    def choice(self, name: str, choices: tuple[str, ...]) -> Json:
        """One of `choices`; the first is the default."""
        if (value := self.text(name, choices[0])) not in choices:
            raise self._wrong(name, f"one of {', '.join(choices)}")
        return value

    def number(self, name: str) -> float | None:
        if (value := self._decoded(name)) is None:
            return None
        if type(value) not in (int, float) or not 0 <= value < 1e15 or math.isnan(value):
            raise self._wrong(name, "a number that is not negative")
        return float(value)

    def flag(self, name: str) -> bool:
        value = self._decoded(name)
        if value is not None and not isinstance(value, bool):
            raise self._wrong(name, "true or false")
        return bool(value)

    def items(self, name: str, *, required: bool = True) -> list[Json]:
        value = self._decoded(name)
        if value is None and not required:
            return []
        if not isinstance(value, list):
            raise self._wrong(name, "an array")
        return value

    def mapping(self, name: str) -> dict[str, Json]:
        if not isinstance(value := self._decoded(name), dict) or not value:
            raise self._wrong(name, "an object that is not empty")
        return value
