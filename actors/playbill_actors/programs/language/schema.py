"""The JSON Schema of a program file, for editors."""

from attrs import evolve

from playbill_actors.programs.language import keys
from playbill_actors.programs.language.model import StepForms
from playbill_events.base import Json


def _table(known: keys.Keys, **refined: Json) -> Json:
    properties = {
        name: {"description": key.help} | (refined.get(name) or _value(key))
        for name, key in known.items()
    }
    required = [name for name, key in known.items() if key.required]
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": required} if required else {})


def _value(key: keys.Key) -> Json:
    return _list_of(_table(key.each)) if key.each else key.shape.schema


def _list_of(item: Json) -> Json:
    return {"type": "array", "items": item, "minItems": 1}


def _one_or_more(known: keys.Keys) -> Json:
    return {"anyOf": [_table(known), _list_of(_table(known))]}


def program_schema(kinds: StepForms) -> Json:
    steps, budget = _list_of({"$ref": "#/definitions/step"}), _table(keys.BUDGET)
    known = dict(keys.STEP)
    for kind in kinds.values():
        known |= {name: evolve(key, required=False) for name, key in kind.keys.items()}
    step = _table(known, steps=steps, budget=budget)
    step["oneOf"] = [
        {"required": [name], "propertyNames": {"enum": [*keys.STEP, *kind.keys]}}
        for name, kind in kinds.items()
    ]
    an_input = {"anyOf": [_table(keys.INPUT), {"not": {"type": "object"}}]}
    program = _table(
        keys.PROGRAM,
        step=steps,
        budget=budget,
        inputs={"type": "object", "additionalProperties": an_input},
        project=_table(keys.PROJECT),
        health=_one_or_more(keys.HEALTH),
        abort=_one_or_more(keys.ABORT),
        report=_one_or_more(keys.REPORT),
    )
    heading = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Playbill program"}
    return heading | program | {"definitions": {"step": step}}
