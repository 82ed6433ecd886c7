"""The file format of `script/FILE`: model turns as JSON or TOML."""

import json
import re
from pathlib import Path
from typing import NoReturn, get_args

from attrs import frozen

from playbill_actors.config.reading import parse_json, parse_toml, read_text, suggestion
from playbill_actors.models.draft import tool_call
from playbill_events.agent import Stop
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.messages import ToolCall, Usage

MAX_BYTES = 256 * 1024 * 1024
FAULTS = ["auth", "rate-limit", "overflow", "transient", "permanent"]
_NOUNS: dict[type, str] = {str: "text", list: "a list", dict: "a table (a JSON object)"}
_COUNTS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]


@frozen
class Fault:
    kind: Json
    message: str
    retry_after: float | None


@frozen
class Turn:
    text: str = ""
    thinking: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = "end"
    usage: Usage | None = None
    delay: float = 0.0
    errors: tuple[Fault, ...] = ()
    """One for each attempt that fails before the reply is given."""
    error: Fault | None = None
    """Every attempt fails with this."""


@frozen
class Section:
    turns: tuple[Turn, ...]
    path: str = "*"
    prompt: str = ""

    def serves(self, agent: str, prompt: str) -> bool:
        # Paths hold brackets, as in `upgrade[3]/agent`, so fnmatch would misread them.
        pattern = re.escape(self.path).replace(r"\*", ".*").replace(r"\?", ".")
        return self.prompt in prompt and bool(re.fullmatch(f"(?:{pattern})(?:/agent)?", agent))


@frozen
class Script:
    sections: tuple[Section, ...]
    pace: float
    compact: str
    context_window: int | None


def load_script(path: Path) -> Script:
    """Raises UsageError that names the place of the first mistake."""
    parse = parse_toml if path.suffix.lower() == ".toml" else parse_json
    data = parse(read_text(path, MAX_BYTES), path)
    top = _Table(
        {"turns": data} if isinstance(data, list) else data,
        str(path),
        ["description", "turns", "agents", "pace", "compact", "context_window"],
    )
    sections = [
        Section(_turns(table), table.text("path", "*"), table.text("prompt"))
        for table in top.tables("agents", "agent", ["path", "prompt", "turns"])
    ]
    if "turns" in top.data:
        sections.append(Section(_turns(top)))
    if not sections:
        top.fail('there are no turns. Add "turns", such as ["Hello."].')
    return Script(
        tuple(sections),
        top.number("pace") or 0.0,
        top.text("compact", "The work so far went as scripted."),
        int(top.number("context_window") or 0) or None,
    )


class _Table:
    def __init__(self, data: Json, place: str, keys: list[str]) -> None:
        self.data, self.place = data, place
        if not isinstance(data, dict):
            self.fail(f"expected {_NOUNS[dict]} with any of: {', '.join(keys)}.")
        for key in data:
            if key not in keys:
                self.fail(f"unknown key {json.dumps(key)}. {suggestion(key, keys)}")

    def fail(self, problem: str) -> NoReturn:
        raise UsageError(f"{self.place}: {problem}")

    def get(self, key: str, kind: type, default: Json) -> Json:
        value = self.data.get(key)
        if value is not None and not isinstance(value, kind):
            self.fail(f'"{key}" must be {_NOUNS[kind]}.')
        return default if value is None else value

    def text(self, key: str, default: str = "") -> str:
        return str(self.get(key, str, default))

    def choice(self, key: str, choices: list[str], default: str) -> Json:
        if (value := self.text(key, default)) not in choices:
            self.fail(f"unknown {key} {json.dumps(value)}. {suggestion(value, choices)}")
        return value

    def number(self, key: str) -> float | None:
        if (value := self.data.get(key)) is None:
            return None
        if type(value) not in (int, float) or not 0 <= value < 1e15:
            self.fail(f'"{key}" must be a number, zero or more.')
        return float(value)

    def table(self, data: Json, name: str, keys: list[str]) -> "_Table":
        """Bare text stands for a table with only the first of `keys`."""
        data = {keys[0]: data} if isinstance(data, str) else data
        return _Table(data, f"{self.place}, {name}", keys)

    def tables(self, key: str, noun: str, keys: list[str]) -> list["_Table"]:
        items = enumerate(self.get(key, list, []), 1)
        return [self.table(item, f"{noun} {number}", keys) for number, item in items]


def _turns(holder: _Table) -> tuple[Turn, ...]:
    keys = ["text", "thinking", "calls", "stop", "usage", "delay", "errors", "error"]
    return tuple(map(_turn, holder.tables("turns", "turn", keys)))


def _turn(turn: _Table) -> Turn:
    fault_keys = ["kind", "message", "retry_after"]
    error = turn.data.get("error")
    return Turn(
        turn.text("text"),
        turn.text("thinking"),
        tuple(map(_call, turn.tables("calls", "call", ["name", "arguments", "id"]))),
        turn.choice("stop", [stop for stop in get_args(Stop) if stop != "partial"], "end"),
        _usage(turn),
        turn.number("delay") or 0.0,
        tuple(map(_fault, turn.tables("errors", "error", fault_keys))),
        None if error is None else _fault(turn.table(error, "error", fault_keys)),
    )


def _call(call: _Table) -> ToolCall:
    if not call.text("name"):
        call.fail('a call needs a "name", such as "read_file".')
    arguments = call.data.get("arguments")
    if not isinstance(arguments, str):
        # TOML has dates, which no model could send.
        arguments = json.dumps(call.get("arguments", dict, {}), default=str)
    return tool_call(call.text("id"), call.text("name"), arguments)


def _fault(fault: _Table) -> Fault:
    kind = fault.choice("kind", FAULTS, "permanent")
    return Fault(
        kind, fault.text("message", f"A scripted {kind} error."), fault.number("retry_after")
    )


def _usage(turn: _Table) -> Usage | None:
    if (data := turn.get("usage", dict, None)) is None:
        return None
    usage = turn.table(data, "usage", [*_COUNTS, "cost"])
    sent, received, read, written = (int(usage.number(key) or 0) for key in _COUNTS)
    return Usage(sent, received, read, written, usage.number("cost") or 0.0)
