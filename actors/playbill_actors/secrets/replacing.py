"""Replacing secrets in text. `vendor_clis` uses it too, so it imports nothing of the log."""

import re
from collections.abc import Callable, Iterable

from playbill_actors.secrets.tokens import find_tokens

MIN_LENGTH = 8
"""A shorter value is no secret unless declared one: it would match too much ordinary text."""

MIN_DECLARED_LENGTH = 4

PLACEHOLDER = re.compile(r"\[REDACTED:([\w.-]+)\]")


def placeholder(name: str) -> str:
    return f"[REDACTED:{name}]"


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
