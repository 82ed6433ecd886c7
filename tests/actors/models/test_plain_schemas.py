"""Schemas as MCP servers write them, and as every vendor takes them."""

import json

import pytest

from playbill_actors.models.plain_schemas import plain_schema

TEXT = {"type": "string"}


@pytest.mark.parametrize(
    ("given", "plain"),
    [
        ({"type": "array"}, {"type": "array", "items": {}}),
        ({"type": "array", "items": [TEXT]}, {"type": "array", "items": {}}),
        ({"type": ["null", "string"], "format": "uri"}, TEXT),
        ({"anyOf": [{"type": "null"}, TEXT], "description": "D"}, TEXT | {"description": "D"}),
        ({"$ref": "#/$defs/name"}, TEXT),
        ({"$ref": "https://example.com/elsewhere"}, {}),
        ({"const": "a"}, TEXT | {"enum": ["a"]}),
        ({"type": "integer", "enum": [1, 2]}, {"type": "integer"}),
        (True, {}),
    ],
)
def test_a_field_is_made_plain(given, plain):
    schema = {"properties": {"a": given}, "required": ["a", "gone"], "$defs": {"name": TEXT}}
    expected = {"type": "object", "properties": {"a": plain}, "required": ["a"]}
    assert plain_schema(schema) == expected


def test_a_schema_that_refers_to_itself_stays_small():
    schema = {"properties": {name: {"$ref": "#"} for name in "abcdefghij"}}
    assert len(json.dumps(plain_schema(schema))) < 50_000
