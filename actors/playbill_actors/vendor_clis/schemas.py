"""Getting an answer that fits a JSON Schema."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from playbill_actors.config.schemas import violations
from playbill_actors.vendor_clis.fields import Fields, load_json
from playbill_actors.vendor_clis.output import Result

Schema = Mapping[str, object]

_FENCED = re.compile(r"```(?:json)?\s*\n(.*?)```", re.DOTALL)
_MAPS_OF_SCHEMAS = ("properties", "$defs", "definitions")
_NOT_STRICT = ("allOf", "oneOf", "not", "if", "patternProperties", "dependentRequired")


def ask_for(schema: Schema, prompt: str) -> str:
    return (
        f"{prompt}\n\nYour final message must be one JSON value and nothing else. "
        f"It must be valid under this JSON Schema:\n{json.dumps(schema, indent=2)}"
    )


def closed(schema: Schema) -> Schema | None:
    """The schema as OpenAI's strict mode wants it: all keys required, and no others allowed.

    None if that would take away what the schema is for, as with a free-form object.
    """
    try:
        return _close(Fields(schema)) if schema.get("type") == "object" else None
    except ValueError:
        return None


def _close(node: Fields) -> Schema:
    if any(keyword in node for keyword in _NOT_STRICT):
        raise ValueError("a keyword that strict mode lacks")
    result = dict(node.raw)
    for key in _MAPS_OF_SCHEMAS:
        if key in node:
            result[key] = {name: _close(Fields(s)) for name, s in node.child(key).raw.items()}
    if "items" in node:
        result["items"] = _close(node.child("items"))
    if "anyOf" in node:
        result["anyOf"] = [_close(option) for option in node.children("anyOf")]
    if node.get("type") == "object" or "properties" in node:
        if "properties" not in node or node.get("additionalProperties"):
            raise ValueError("a free-form object")
        result |= {"additionalProperties": False, "required": list(node.child("properties").raw)}
    return result


def answer_fault(schema: Schema, result: Result) -> str | None:
    """Why the answer does not fit, if it does not. No CLI can be relied on to check."""
    from jsonschema.exceptions import best_match

    value: Any = result.data
    if value is None:
        for candidate in (result.text, *_FENCED.findall(result.text)[-1:]):
            with suppress(ValueError):
                value = load_json(candidate)
                break
        else:
            return "it is not JSON"
    try:
        error = best_match(violations(schema, value))
    except ValueError as unusable:
        return str(unusable)
    return f"{error.json_path}: {error.message}" if error else None
