"""A tool's JSON Schema, cut down to the part that every vendor takes.

The tool itself still checks its arguments.
"""

from playbill_events.base import Json

MAX_DEPTH = 12
MAX_REFERENCES = 100
"""References are written out, so without a limit a few lines could grow beyond any bound."""


def plain_schema(schema: Json) -> Json:
    plain = _Writer(schema).write(schema, MAX_DEPTH)
    return {"properties": {}, **plain, "type": "object"}


class _Writer:
    def __init__(self, root: Json) -> None:
        self._root, self._references = root, MAX_REFERENCES

    def write(self, schema: Json, depth: int) -> dict[str, Json]:
        if not isinstance(schema, dict) or not depth:
            return {}
        plain = self._borrowed(schema, depth)
        kinds = schema.get("type")
        for kind in reversed(kinds if isinstance(kinds, list) else [kinds]):
            if isinstance(kind, str) and kind != "null":
                plain["type"] = kind
        if isinstance(description := schema.get("description"), str):
            plain["description"] = description
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        if choices and isinstance(choices, list) and all(isinstance(c, str) for c in choices):
            plain |= {"type": "string", "enum": choices}
        if isinstance(fields := schema.get("properties"), dict):
            written = {name: self.write(field, depth - 1) for name, field in fields.items()}
            plain |= {"type": "object", "properties": plain.get("properties", {}) | written}
            if isinstance(required := schema.get("required"), list):
                plain["required"] = [name for name in written if name in required]
        if plain.get("type") == "array" and ("items" in schema or "items" not in plain):
            plain["items"] = self.write(schema.get("items"), depth - 1)
        return plain

    def _borrowed(self, schema: Json, depth: int) -> dict[str, Json]:
        """What it refers to, or the first of its alternatives."""
        if isinstance(reference := schema.get("$ref"), str) and self._references:
            self._references -= 1
            found = self._root
            for key in reference.split("/")[1:]:
                found = found.get(key) if isinstance(found, dict) else None
            return self.write(found, depth - 1)
        for key in ("allOf", "anyOf", "oneOf"):
            for option in schema[key] if isinstance(schema.get(key), list) else ():
                if "type" in (plain := self.write(option, depth - 1)):
                    return plain
        return {}
