"""The keys of a program file, in tables that both the parser and the JSON Schema read.

The keys of each kind of step are with that kind, in `runner/kinds/`.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_projections.text import suggestion

MAX_STEPS = 1000
MAX_DEPTH = 16
MAX_PROGRAMS = 100
MAX_FILE_BYTES = 1024 * 1024
MAX_ITEMS = 10_000
MAX_PARALLEL = 256
MAX_ATTEMPTS = 1000
MAX_TRIES = 32
NAME = "^[A-Za-z0-9_][A-Za-z0-9_-]{0,63}$"


@frozen
class Shape:
    """A kind of value: in words, for an error, and as a JSON Schema."""

    words: str
    schema: Json
    read: Callable[[Json], Json] = lambda value: value
    """Gives one form to a value that can be written in several."""

    def fits(self, value: Json) -> bool:
        return _fits(self.schema, value)


@frozen
class Key:
    """One key of a table: the shape of its value, and a line of help for editors."""

    shape: Shape
    help: str
    required: bool = False
    each: "Keys | None" = None
    """For a list of tables, the keys of each."""


Keys = Mapping[str, Key]


@frozen
class FilePlace:
    """Where in a file an error is."""

    text: str

    def __truediv__(self, part: str) -> "FilePlace":
        return FilePlace(f"{self.text}, {part}")

    def error(self, message: str) -> UsageError:
        return UsageError(f"{self.text}: {message}".rstrip())

    def table(self, table: Json, known: Keys) -> dict[str, Json]:
        """The table, once its keys and the shapes of its values are right."""
        if not isinstance(table, dict):
            raise self.error("this must be a table.")
        for name, value in table.items():
            if name not in known:
                raise self.error(f'unknown key "{name}". {suggestion(name, list(known))}')
            if not known[name].shape.fits(value):
                raise self.error(f'"{name}" must be {known[name].shape.words}.')
        for name, key in known.items():
            if key.required and name not in table:
                raise self.error(f'the key "{name}" is missing.')
        return table


def values(table: Mapping[str, Json], known: Keys) -> dict[str, Json]:
    """What a checked table has under these keys."""
    return {name: key.shape.read(table[name]) for name, key in known.items() if name in table}


def texts(value: Json) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value or ())


def _spelled(value: Json) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def unknown(name: str, known: Iterable[str], what: str) -> str:
    """What is wrong with a name, and the nearest right one. Empty if the name is known."""
    known = list(known)
    return "" if name in known else f'{what} "{name}". {suggestion(name, known)}'


_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


def _fits(schema: Json, value: Json) -> bool:
    """The few keywords that the shapes below use: importing jsonschema would slow every start."""
    if "anyOf" in schema:
        return any(_fits(choice, value) for choice in schema["anyOf"])
    if "enum" in schema:
        return value in schema["enum"]
    if "type" in schema and type(value) not in _TYPES[schema["type"]]:
        return False
    if isinstance(value, list):
        sized = schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", math.inf)
        return sized and all(_fits(schema.get("items", {}), item) for item in value)
    if isinstance(value, dict):
        return all(_fits(schema.get("additionalProperties", {}), item) for item in value.values())
    if isinstance(value, str):
        return bool(re.search(schema.get("pattern", "").replace("$", r"\Z"), value))
    low, high = schema.get("minimum", -math.inf), schema.get("maximum", math.inf)
    return bool(low <= value <= high and value > schema.get("exclusiveMinimum", -math.inf))


def either(words: str, *choices: Json) -> Shape:
    return Shape(words, {"anyOf": list(choices)})


def one_of(*words: str) -> Shape:
    return Shape("one of " + ", ".join(f'"{word}"' for word in words), {"enum": list(words)})


def _count(most: int) -> Shape:
    number = {"type": "integer", "minimum": 1, "maximum": most}
    return either(f"a whole number from 1 to {most}, or a template", number, TEMPLATE)


_STRING, _BOOLEAN, _TABLE = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_FILLED = {"type": "string", "pattern": r"\S"}
TEMPLATE = {"type": "string", "pattern": r"\{\{"}
_STRINGS = {"type": "array", "items": _STRING}
_SCALAR = {"anyOf": [_STRING, {"type": "number"}, _BOOLEAN]}

ANY = Shape("a value", {})
TEXT = Shape("text", _STRING)
FILLED = Shape("text that is not empty", _FILLED)
FLAG = Shape("true or false", _BOOLEAN)
TEXTS = Shape("a list of texts", {"anyOf": [_STRINGS, _STRING]}, texts)
TABLE = Shape("a table", _TABLE)
TABLES = Shape(
    "a list of tables that is not empty", {"type": "array", "items": _TABLE, "minItems": 1}
)
TABLE_OR_TABLES = either("a table or a list of tables", _TABLE, TABLES.schema)
ID = Shape('a name of at most 64 letters, digits, "_" and "-"', {"type": "string", "pattern": NAME})
EXPRESSION = Shape("an expression", {"anyOf": [_FILLED, _BOOLEAN]}, _spelled)
POSITIVE = Shape("a number above 0", {"type": "number", "exclusiveMinimum": 0})
WHOLE = Shape("a whole number above 0", {"type": "integer", "minimum": 1})
TRIES = either(
    f"a whole number from 1 to {MAX_TRIES}, a template, or a list of at most so many models",
    *_count(MAX_TRIES).schema["anyOf"],
    {**_STRINGS, "minItems": 1, "maxItems": MAX_TRIES},
)
_VARIABLES = Shape(
    "a table of texts",
    {"type": "object", "additionalProperties": _SCALAR},
    lambda table: {name: _spelled(value) for name, value in table.items()},
)

BUDGET: Keys = {
    "calls": Key(WHOLE, "Model calls."),
    "tokens": Key(WHOLE, "Input and output tokens."),
    "cost": Key(POSITIVE, "US dollars."),
    "seconds": Key(POSITIVE, "Time."),
}

AGENT_OPTIONS: Keys = {
    "model": Key(TEXT, "BACKEND/NAME. If empty, the run's model."),
    "base_url": Key(TEXT, "Where to reach that model."),
    "effort": Key(TEXT, "Reasoning effort, such as low or high. If empty, the run's."),
    "role": Key(TEXT, "Who the agent is, in place of the system prompt's first sentence."),
    "rules": Key(TEXTS, "Standing rules, added to the system prompt."),
    "allow": Key(TEXTS, "Permission rules that grant, such as edit_file(src/**)."),
    "deny": Key(TEXTS, "Permission rules that refuse. They beat every grant."),
    "tools": Key(TEXTS, "Names or globs of the only tools on offer."),
    "without": Key(TEXTS, "Names or globs of tools to leave out."),
    "read_only": Key(FLAG, "Refuse whatever could change something."),
    "budget": Key(TABLE, "Limits for each agent. At one, the run waits."),
}

IDEMPOTENT = Key(FLAG, "A resume may repeat it after a crash, without asking.")

STEP: Keys = {
    "id": Key(ID, "The step's name in templates, logs and answers."),
    "title": Key(TEXT, "What views show in place of the id."),
    "when": Key(EXPRESSION, "Skip the step unless this is true."),
    "always": Key(FLAG, "Also do the step after a failure, which it can read as `failure`."),
    "again": Key(FLAG, "A resume after a success goes on from this step of the top program."),
    "for_each": Key(
        either("an expression or a list", _FILLED, {"type": "array"}),
        "Do the step once for each item.",
    ),
    "parallel": Key(_count(MAX_PARALLEL), "How many items are in work at once."),
    "keep_going": Key(FLAG, "Try every item, even after one has failed."),
    "worktree": Key(
        either("true, false or a template", _BOOLEAN, TEMPLATE),
        "Give each item a git worktree of its own, and merge it back.",
    ),
    "env": Key(_VARIABLES, "Environment variables for the step's commands."),
    "dir": Key(TEXT, "The folder to work in, relative to the workspace."),
    "sandbox": Key(FLAG, "Commands may write only in the workspace, and have no network."),
    "until": Key(FILLED, "Repeat the step until this command exits with 0."),
    "until_expr": Key(EXPRESSION, "Repeat the step until this is true."),
    "attempts": Key(_count(MAX_ATTEMPTS), "How often to try before failing. Default: 3."),
    "timeout": Key(POSITIVE, "Seconds for each of the step's own commands, calls and checks."),
}

INPUT: Keys = {
    "type": Key(
        one_of("string", "integer", "number", "boolean", "list", "json"),
        "Default: the type of the default, else string.",
    ),
    "description": Key(TEXT, "What it is for."),
    "default": Key(ANY, "Without one, the input is required. It may be a template."),
    "required": Key(FLAG, "False makes an input with no default optional."),
    "choices": Key(Shape("a list", {"type": "array", "minItems": 1}), "The only values allowed."),
}

HEALTH: Keys = {
    "run": Key(FILLED, "A command that must exit with 0.", True),
    "message": Key(TEXT, "What to tell the person if it does not."),
    "when": STEP["when"],
    "timeout": Key(POSITIVE, "Seconds. Default: 60."),
}

ABORT: Keys = {
    "match": Key(FILLED, "Words that the agent's abort marker contains.", True),
    "message": Key(FILLED, "What to tell the person.", True),
}

REPORT: Keys = {
    "name": Key(
        Shape("a plain file name", {"type": "string", "pattern": r"^\w[\w.-]*$"}),
        "Its file name in Playbill's own folder. Default: report.md.",
    ),
    "text": Key(TEXT, "Its content.", True),
    "file": Key(TEXT, "A path in the workspace to write it to instead."),
}

PROJECT: Keys = {
    "language": Key(TEXT, "Such as python."),
    "framework": Key(TEXT, "Such as django."),
    "package_manager": Key(TEXT, "Such as uv."),
    "test_command": Key(TEXT, "Such as pytest -q."),
}

PROGRAM: Keys = {
    "description": Key(TEXT, "One line for `playbill programs`."),
    "tags": Key(TEXTS, "Recorded with each run."),
    "inputs": Key(TABLE, "What `--set` may give."),
    "outputs": Key(TABLE, "What the program gives to its caller."),
    "requires": Key(TEXTS, "Programs that run first, once in a run."),
    "health": Key(TABLE_OR_TABLES, "Commands that must succeed before any model is called."),
    "abort": Key(TABLE_OR_TABLES, "Messages for the reasons why an agent may give up."),
    "project": Key(TABLE, "Values in place of what is detected."),
    "report": Key(TABLE_OR_TABLES, "Files to write when the run ends."),
    "outro": Key(TEXT, "Last words after a success."),
    "step": Key(TABLES, "The steps, in order.", True),
    **AGENT_OPTIONS,
}
