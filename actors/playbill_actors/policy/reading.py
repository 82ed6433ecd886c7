"""Reads one policy file."""

import math
import os
import stat
from pathlib import Path
from typing import Annotated

from playbill_actors.config.hook_tables import read_hook_tables
from playbill_actors.config.reading import parse_toml, read_text
from playbill_actors.config.rule_check import check_standing_rule
from playbill_actors.config.typed import Before, Misfit, Reader
from playbill_actors.policy.locating import SYSTEM, VARIABLE
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, cannot, quoted
from playbill_events.settings import Budget, Policy
from playbill_projections.text import suggestion

MAX_BYTES = 256 * 1024


def _rule(text: str) -> str:
    try:
        check_standing_rule(text)
    except UsageError as error:
        raise ValueError(f"is wrong. {error}") from None
    return text.strip()


def _glob(text: str) -> str:
    if text != text.strip() or not ("/" in text.rstrip("/") or "*" in text):
        raise ValueError(f'must be BACKEND/NAME, as in "anthropic/*", and not {quoted(text[:80])}.')
    return text


def _ceiling(number: float) -> float:
    if not 0 < number < math.inf or number > 1e15:
        raise ValueError("must be more than 0, and at most 1e15.")
    return number


@frozen
class _File:
    deny: tuple[Annotated[str, _rule], ...] = ()
    sandbox: bool = False
    models: tuple[Annotated[str, _glob], ...] = ("*",)
    max_calls: Annotated[int, _ceiling] = 0
    max_tokens: Annotated[int, _ceiling] = 0
    max_cost: Annotated[float, _ceiling] = 0
    timeout: Annotated[float, _ceiling] = 0
    hook: Annotated[str, Before(lambda tables: "")] = ""
    """`read_hook_tables` checks it."""


def read_policy(path: Path) -> Policy:
    """Raises UsageError, which names the file and the key."""
    try:
        return _policy(parse_toml(_text(path), path), path)
    except UsageError as error:
        whose = "this machine's policy" if path == SYSTEM else f"the policy that {VARIABLE} names"
        raise UsageError(f"{error} It is {whose}, so nothing runs until it is mended.") from None


def _text(path: Path) -> str:
    try:
        str(path).encode()
        mode = path.stat().st_mode
    except ValueError:
        raise UsageError(f"The path {str(path)!a} is not UTF-8 text.") from None
    except OSError as error:
        if isinstance(error, FileNotFoundError) and os.path.islink(path):
            raise UsageError(f"{path} is a link that leads nowhere. Point it at a file.") from None
        raise UsageError(cannot(f"read {path}", error)) from None
    # A pipe would block, and could be read only once.
    if not stat.S_ISREG(mode):
        raise UsageError(f"{path} is {'a folder, ' * stat.S_ISDIR(mode)}not a regular file.")
    return read_text(path, MAX_BYTES)


def _policy(data: dict[str, Json], path: Path) -> Policy:
    try:
        read = Reader(suggest=suggestion).read(_File, data, str(path))
    except Misfit as misfit:
        raise UsageError(str(misfit)) from None
    cost, seconds = float(read.max_cost), float(read.timeout)
    return Policy(
        str(path),
        tuple(dict.fromkeys(read.deny)),
        read.sandbox,
        read.models,
        Budget(read.max_calls or None, read.max_tokens or None, cost or None, seconds or None),
        read_hook_tables(data.get("hook", []), path, "policy"),
    )
