"""Typed reading of JSON whose shape belongs to someone else."""

import json
import math
from collections.abc import Mapping

Message = Mapping[str, object]


class UnknownMessage(Exception):
    """Well-formed JSON of a kind that the reader does not know."""


class Fields:
    """A JSON object in which a missing or mistyped field reads as empty and never raises."""

    def __init__(self, value: object = None) -> None:
        self.raw: Message = value if isinstance(value, Mapping) else {}

    def __bool__(self) -> bool:
        return bool(self.raw)

    def __contains__(self, key: str) -> bool:
        return key in self.raw

    def get(self, key: str) -> object:
        return self.raw.get(key)

    def text(self, *keys: str) -> str:
        """The first of these fields that holds text."""
        return next((v for key in keys if isinstance(v := self.get(key), str) and v), "")

    def number(self, key: str) -> float | None:
        value = self.get(key)
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        return value if isinstance(value, int) or math.isfinite(value) else None

    def count(self, key: str) -> int:
        return int(self.number(key) or 0)

    def child(self, *path: str) -> "Fields":
        return Fields(self.get(path[0])).child(*path[1:]) if path else self

    def children(self, key: str) -> list["Fields"]:
        value = self.get(key)
        return [Fields(item) for item in value] if isinstance(value, list) else []


def load_json(text: str) -> object:
    """Parse standard JSON. Raises `ValueError` for anything else, NaN included."""

    def finite(literal: str) -> float:
        if not math.isfinite(value := float(literal)):
            raise ValueError(f"{literal} is not a JSON number")
        return value

    try:
        return json.loads(text, parse_constant=finite, parse_float=finite)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def load_object(text: str) -> Fields | None:
    try:
        value = load_json(text)
    except ValueError:
        return None
    return Fields(value) if isinstance(value, dict) else None


def flatten(content: object) -> str:
    """The text of a tool's output, whether it came as a string or as content blocks."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list):
        return "\n".join(flatten(block) for block in content)
    block = Fields(content)
    if "text" in block:
        return block.text("text")
    if "content" in block:
        return flatten(block.get("content"))
    return f"[{block.text('type')}]" if "type" in block else json.dumps(content)
