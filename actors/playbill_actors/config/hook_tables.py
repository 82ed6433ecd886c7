"""Reads the `[[hook]]` tables of a settings file or a policy."""

import re
from pathlib import Path
from typing import Annotated

from playbill_actors.config.typed import Before, Misfit, Reader
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Hook, HookOwner, HookPoint
from playbill_projections.text import suggestion

MAX_HOOKS = 200
MAX_TIMEOUT = 86_400

CLAUDE_POINTS: dict[str, HookPoint] = {
    "PreToolUse": "before_tool",
    "PostToolUse": "after_tool",
    "PostToolUseFailure": "after_failure",
    "UserPromptSubmit": "message",
    "Stop": "turn_end",
    "SubagentStop": "subagent_end",
    "PreCompact": "before_compact",
    "SessionStart": "run_start",
    "SessionEnd": "run_end",
}
"""Claude Code's name for each point, which `on` also takes."""


def _command(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError('must be a command, such as "./scripts/guard.sh".')
    return text


def _pattern(text: str) -> str:
    try:
        re.compile("" if text == "*" else text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f'must be a regular expression, such as "Edit|Write": {error}.') from None
    return "" if text == "*" else text


def _seconds(number: float) -> float:
    if not 0 < number <= MAX_TIMEOUT:
        raise ValueError(f"must be a number of seconds, more than 0 and at most {MAX_TIMEOUT:,}.")
    return float(number)


Command = Annotated[str, _command]
Pattern = Annotated[str, _pattern]
Seconds = Annotated[float, _seconds]


@frozen
class _Table:
    on: Annotated[HookPoint, Before(lambda on: CLAUDE_POINTS.get(str(on), on))]
    run: Command
    match: Pattern = ""
    timeout: Seconds = 60.0

    def __attrs_post_init__(self) -> None:
        if self.match and self.on in ("message", "turn_end"):
            raise ValueError(f'"match" has nothing to match on "{self.on}". Leave it out.')


def read_hook_tables(tables: Json, path: Path, owner: HookOwner) -> tuple[Hook, ...]:
    """`tables` is the value of the key `hook`. Raises UsageError, naming the file and the key."""
    if not isinstance(tables, list):
        raise UsageError(f'{path}: "hook" must be tables that each begin with [[hook]].')
    if len(tables) > MAX_HOOKS:
        raise UsageError(f"{path} has more than the limit of {MAX_HOOKS} hooks. Remove some.")
    reader = Reader(suggest=suggestion)
    try:
        read = [reader.read(_Table, table, f"hook {n}") for n, table in enumerate(tables, 1)]
    except Misfit as misfit:
        raise UsageError(f"{path}, {misfit}") from None
    return tuple(Hook(t.on, t.run, t.match, t.timeout, str(path), owner) for t in read)
