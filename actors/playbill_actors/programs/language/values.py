"""The values that templates read and give, and how each is put as text or as a command's words."""

import json
import math
from collections.abc import Callable, KeysView, Mapping
from typing import TypeAlias

from playbill_events.base import Json
from playbill_events.classes import frozen

MAX_TEXT = 8 * 1024 * 1024

Context: TypeAlias = Mapping[str, Json]
Reference: TypeAlias = tuple[str, ...]
"""A name and the keys that follow it, such as `("steps", "test", "output")`."""


class TemplateError(Exception):
    """A template cannot be compiled or filled in. The message is for the program's author."""


class Sparse(dict[str, Json]):
    """A table whose missing keys read as empty, such as the result of a skipped step."""


class Raw(str):
    """Text that goes into a command as it is."""


@frozen
class Compiled:
    """A template or an expression, ready to run, and the names that it reads."""

    run: Callable[[Context], Json]
    references: frozenset[Reference]


def check_size(size: int) -> None:
    if size > MAX_TEXT:
        raise TemplateError(f"it gives more than the limit of {MAX_TEXT:,} characters")


def as_data(value: Json) -> Json:
    """The value as plain JSON data."""
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, Mapping):
        return {str(key): as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | KeysView):
        return [as_data(item) for item in value]
    if type(value).__name__.endswith("Undefined"):
        return str(value) or None
    raise TemplateError(f"a {type(value).__name__} is no value that a template can give")


def as_text(value: Json) -> str:
    if isinstance(value, str):
        return value
    data = as_data(value)
    is_empty = data is None or (type(value) is Sparse and not value)
    return "" if is_empty else json.dumps(data, ensure_ascii=False)


def as_words(value: Json) -> str:
    """What a value leaves in a command until `quoting.splice` sees the quotes around it."""
    if isinstance(value, Raw):
        return value.replace("\0", "")
    words = value if isinstance(value, list | tuple | KeysView) else [value]
    return " ".join(f"\0{as_text(word).encode(errors='replace').hex()}\0" for word in words)
