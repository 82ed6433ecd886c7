"""The file format of `script/FILE`: model turns as JSON or TOML."""

import json
import re
from pathlib import Path
from typing import Annotated, Literal

from playbill_actors.config.reading import parse_json, parse_toml, read_text
from playbill_actors.config.typed import Before, Misfit, Reader
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_projections.text import suggestion

MAX_BYTES = 256 * 1024 * 1024
_READER = Reader(suggest=suggestion)


def _amount(number: float) -> float:
    if not 0 <= number < 1e15:
        raise ValueError("must be a number, zero or more.")
    return float(number)


def _bare(key: str) -> Before:
    """Bare text stands for a table with only this key."""
    return Before(lambda value: {key: value} if isinstance(value, str) else value)


def _as_sent(arguments: Json) -> str:
    if not isinstance(arguments, str | dict):
        raise ValueError("must be a table (a JSON object).")
    # TOML has dates, which no model could send.
    return arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)


_Amount = Annotated[float, _amount]
_Count = Annotated[float, _amount, int]


@frozen
class ScriptedFault:
    """An error that the model's server is to report."""

    kind: Literal["auth", "rate-limit", "overflow", "transient", "permanent"] = "permanent"
    message: str | None = None
    retry_after: _Amount | None = None


@frozen
class ScriptedCall:
    """A tool call. Arguments given as text are sent as they are, so they may be broken."""

    name: str = ""
    arguments: Annotated[str, Before(_as_sent)] = ""
    id: str = ""

    def __attrs_post_init__(self) -> None:
        if not self.name:
            raise ValueError('a call needs a "name", such as "read_file".')


@frozen
class ScriptedUsage:
    """The tokens and the cost to report, in place of an estimate."""

    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_tokens: _Count = 0
    cache_write_tokens: _Count = 0
    cost: _Amount = 0.0


@frozen
class ScriptedTurn:
    """One reply of the model."""

    text: str = ""
    thinking: str = ""
    calls: tuple[Annotated[ScriptedCall, _bare("name")], ...] = ()
    stop: Literal["end", "length", "refusal"] = "end"
    usage: ScriptedUsage | None = None
    delay: _Amount = 0.0
    errors: tuple[Annotated[ScriptedFault, _bare("kind")], ...] = ()
    """One for each attempt that fails before the reply is given."""
    error: Annotated[ScriptedFault, _bare("kind")] | None = None
    """Every attempt fails with this."""


@frozen
class ScriptedAgent:
    """The turns of the agents whose path matches `path` and whose prompt holds `prompt`."""

    path: str = "*"
    prompt: str = ""
    turns: tuple[Annotated[ScriptedTurn, _bare("text")], ...] = ()

    def serves(self, agent: str, prompt: str) -> bool:
        # Paths hold brackets, as in `upgrade[3]/agent`, so fnmatch would misread them.
        pattern = re.escape(self.path).replace(r"\*", ".*").replace(r"\?", ".")
        return self.prompt in prompt and bool(re.fullmatch(f"(?:{pattern})(?:/agent)?", agent))


@frozen
class ScriptFile:
    """A whole script. `turns` serve any agent that none of `agents` does."""

    description: Json = None
    turns: tuple[Annotated[ScriptedTurn, _bare("text")], ...] = ()
    agents: tuple[Annotated[ScriptedAgent, _bare("path")], ...] = ()
    pace: _Amount = 0.0
    compact: str = "The work so far went as scripted."
    context_window: _Amount = 0


def load_script(path: Path) -> ScriptFile:
    """Raises UsageError that names the place of the first mistake."""
    parse = parse_toml if path.suffix.lower() == ".toml" else parse_json
    data = parse(read_text(path, MAX_BYTES), path)
    data = {"turns": data} if isinstance(data, list) else data
    if not isinstance(data, dict):
        raise UsageError(f'{path}: expected a table (a JSON object) with "turns", or a list.')
    try:
        script = _READER.read(ScriptFile, data, str(path))
    except Misfit as misfit:
        raise UsageError(str(misfit)) from None
    if not script.agents and "turns" not in data:
        raise UsageError(f'{path}: there are no turns. Add "turns", such as ["Hello."].')
    return script
