"""The form that starts a run: what it asks for, and what it is told when that will not do."""

import json
import re

from playbill_actors.programs.language.model import Input
from playbill_actors.programs.language.values import as_text
from playbill_actors.protocol.wire import parse_command
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_hosts.api.serve_options import Described, ServeOptions
from playbill_projections.text import suggestion


def program_data(program: Described, served: ServeOptions) -> dict[str, Json]:
    given = served.options.values if program.name == served.program else {}
    inputs = [
        _input_data(each, given.get(each.name, each.default), each.name in program.counts)
        for each in program.inputs
    ]
    names = {each["name"] for each in inputs}
    unfilled = {each["name"] for each in inputs if each["required"]} - {"message"}
    return {
        "name": program.name,
        "description": program.description,
        "inputs": inputs,
        "takes_tasks": "message" in names and not (unfilled or program.converses),
    }


def _input_data(wanted: Input, default: Json, counts: bool) -> dict[str, Json]:
    if wanted.type == "json":
        hint = "" if default is None else json.dumps(default)
    else:
        hint = ", ".join(map(as_text, default if isinstance(default, list) else [default]))
    choices = ["true", "false"] if wanted.type == "boolean" else map(as_text, wanted.choices)
    return {
        "name": wanted.name,
        "description": wanted.description,
        "type": wanted.type,
        "required": default is None,
        "placeholder": "detected" if "{{" in hint else hint,
        "choices": list(choices),
        "least": 1 if counts else None,
    }


def check_order(served: ServeOptions, order: dict[str, Json]) -> tuple[str, str | None]:
    """The program and the message of an order to start a run. It blocks, and raises UsageError."""
    program, values = order.get("program", served.program), order.get("values", {})
    # Only names: a path would be trusted, and may be any file that a model has written.
    if program not in (known := served.programs()):
        raise UsageError(f"There is no such program. {suggestion(program[:100], list(known))}")
    for name in known[program].counts & values.keys():
        if re.fullmatch(r"\s*(-\d+|\+?0+)\s*", str(values[name])):
            raise UsageError(f'The input "{name}" must be 1 or more.')
    if not order.get("message", "").strip():
        return program, None
    return program, getattr(parse_command({"text": order["message"]}), "text", None)


def for_the_form(error: UsageError) -> UsageError:
    """A missing input is told with the option that gives it, which a form does not have."""
    advice = r"Give it by (-m TEXT|--set \S+=VALUE)"
    return type(error)(re.sub(advice, "Fill it in", str(error)))
