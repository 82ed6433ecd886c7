"""Turns the values that a caller gives into a program's typed inputs."""

import json
import math
from collections.abc import Mapping

from playbill_actors.programs.language.model import Input, Program
from playbill_actors.programs.language.templates import fill, is_template
from playbill_actors.programs.language.values import Context, TemplateError, as_data, as_text
from playbill_events.base import Json
from playbill_projections.text import one_line

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "list": "a list, as JSON or with commas",
    "json": "JSON",
}


class InputError(Exception):
    """A value does not suit its input, or there is none."""


def convert(wanted: Input, value: Json) -> Json:
    """The value in the input's type. Text is read as the command line would give it."""
    try:
        typed = as_data(_typed(wanted.type, value))
    except (ValueError, LookupError, RecursionError, TemplateError):
        raise _unsuited(wanted, _WORDS[wanted.type], value) from None
    for part in typed if wanted.type == "list" else [typed]:
        if wanted.choices and part not in wanted.choices:
            raise _unsuited(wanted, f"one of {', '.join(map(as_text, wanted.choices))}", part)
    return typed


def _unsuited(wanted: Input, words: str, value: Json) -> InputError:
    return InputError(f'the input "{wanted.name}" must be {words}, not {one_line(repr(value), 60)}')


def _typed(kind: str, value: Json) -> Json:
    if kind == "string":
        if isinstance(value, list | dict):
            raise ValueError
        return as_text(value)
    if kind == "json":
        return json.loads(value) if isinstance(value, str) else value
    if kind == "list":
        return _list(value)
    text = as_text(value).strip()
    if kind == "boolean":
        return _TRUTH[text.lower()]
    if kind == "integer" or text.lstrip("+-").isdigit():
        return int(text)
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number


def _list(value: Json) -> list[Json]:
    if isinstance(value, str):
        text = value.strip()
        if text.startswith("[") and text.endswith("]"):
            return _list(json.loads(text))
        parts = text.splitlines() if "\n" in text else text.split(",")
        return [part.strip() for part in parts if part.strip()]
    if not isinstance(value, list):
        raise ValueError
    return value


def missing(wanted: Input, *, top: bool) -> InputError:
    about = f" ({wanted.description.rstrip('.')})" if wanted.description else ""
    flag = "-m TEXT" if wanted.name == "message" else f"--set {wanted.name}=VALUE"
    cause = "is required" if wanted.default is None else "could not be detected"
    how = flag if top else '"with"'
    return InputError(f'the input "{wanted.name}"{about} {cause}. Give it by {how}')


def resolve(
    program: Program, given: Mapping[str, Json], context: Context, *, top: bool
) -> dict[str, Json]:
    """Every input's value. A default may read the project, and the inputs before it."""
    inputs: dict[str, Json] = {}
    for name, wanted in program.inputs.items():
        value = given.get(name)
        if value is None:
            value = fill(wanted.default, {**context, "inputs": inputs})
            undetected = value == "" and is_template(wanted.default) and "project" in wanted.default
            if value is None or undetected:
                raise missing(wanted, top=top)
            if value == "":
                inputs[name] = [] if wanted.type == "list" else value
                continue
        inputs[name] = convert(wanted, value)
    return inputs
