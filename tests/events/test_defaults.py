"""A payload leaves out each field at its default, so the defaults are part of the format."""

import json
from pathlib import Path
from typing import get_args

import attrs

from playbill_events.codec import EVENT_TYPES, to_data

RELEASED = Path(__file__).with_name("format-1-fields.json")
REQUIRED = "(required)"


def default_of(field):
    if field.default is attrs.NOTHING:
        return REQUIRED
    value = field.default.factory() if isinstance(field.default, attrs.Factory) else field.default
    # A nested value's own defaults are listed under its class.
    return f"({type(value).__name__})" if attrs.has(type(value)) else to_data(value)


def stored_fields():
    """The defaults of every event by its type, and of every value in one by its class."""
    found, waiting = {}, list(EVENT_TYPES.values())
    while waiting:
        kind = waiting.pop()
        waiting += get_args(kind)
        if isinstance(kind, type) and attrs.has(kind):
            fields = attrs.fields(kind)
            found[getattr(kind, "TYPE", kind.__name__)] = {f.name: default_of(f) for f in fields}
            waiting += [field.type for field in fields]
    return found


def test_released_fields_keep_their_defaults_and_new_ones_have_one():
    now = stored_fields()
    for name, released in json.loads(RELEASED.read_text()).items():
        assert {field: now[name].get(field, "(gone)") for field in released} == released, name
        assert REQUIRED not in [now[name][field] for field in now[name].keys() - released], name
