"""Checks a JSON Schema, and a value against one. It imports nothing else of Playbill."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema import ValidationError


def schema_fault(schema: object) -> str | None:
    """Why this is no JSON Schema, if it is not."""
    from jsonschema import SchemaError, validators

    if not isinstance(schema, dict):
        return "it must be an object"
    if not isinstance(schema.get("$schema", ""), str):
        return 'its "$schema" must be text'
    try:
        validators.validator_for(schema).check_schema(schema)
    except SchemaError as error:
        return error.message
    return None


def violations(schema: Mapping[str, object], value: Any) -> list["ValidationError"]:
    """Where the value does not fit. Raises ValueError if the schema cannot be used."""
    from jsonschema import validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # An empty registry keeps `$ref` from fetching anything.
    validator = validators.validator_for(schema)(schema, registry=Registry())
    try:
        return list(validator.iter_errors(value))
    except (Unresolvable, RecursionError) as error:
        raise ValueError(f"the schema cannot be used: {error}") from None
