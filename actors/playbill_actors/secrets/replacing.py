"""Replacing secrets in text. `vendor_clis` uses it too, so it imports nothing of the log."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from playbill_actors.secrets.tokens import find_tokens

PLACEHOLDER = re.compile(r"\[REDACTED:([\w.-]+)\]")
ERASED = "erased"
"""The name in the placeholder that `erase` leaves."""


def placeholder(name: str) -> str:
    return f"[REDACTED:{name}]"


def respell(data: Any, spell: Callable[[str], str]) -> Any:
    """Text or JSON data, with each placeholder replaced by what `spell` makes of its name."""
    if isinstance(data, str):
        return PLACEHOLDER.sub(lambda found: spell(found[1]), data)
    if isinstance(data, dict):
        return {respell(key, spell): respell(item, spell) for key, item in data.items()}
    return [respell(item, spell) for item in data] if isinstance(data, list | tuple) else data


def any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Placeholders match too, which keeps a second pass from redacting inside one."""
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile("|".join([PLACEHOLDER.pattern, *map(re.escape, longest_first)]))


def replace_tokens(text: str, name: Callable[[str, str], str], *, doubtful: bool = False) -> str:
    """Put a placeholder for each token, under the `name` of its kind and its text."""
    pieces, done = [], 0
    for kind, start, end in find_tokens(text, doubtful=doubtful):
        pieces += [text[done:start], placeholder(name(kind, text[start:end]))]
        done = end
    return "".join(pieces) + text[done:]
