"""Keeping secrets out of replies."""

import json
import re
from collections.abc import Iterable, Mapping

MIN_LENGTH = 8
MIN_SECRET_LENGTH = 4

_SECRET_NAME = re.compile(
    r"(?:(?:api|access|secret|private)[_-]?key|_key|token|secret|passw(?:or)?d|credentials?"
    r"|authorization)$",
    re.IGNORECASE,
)
_SECRET_SHAPE = (
    r"(?<![\w-])(?:sk-[\w-]{12,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|xox[abprs]-[\w-]{10,}"
    r"|AIza[\w-]{20,}|AKIA[A-Z0-9]{16})|(?<=Bearer )[\w.~+/=-]{16,}"
)


def placeholder(key: str) -> str:
    return f"[REDACTED:{key}]"


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


class Redactor:
    """Replaces the values of these variables, and text shaped like a well-known kind of key.

    Short values are left alone: replacing every "1" would ruin the text and hide nothing.
    `found` holds a (kind, key) pair for each thing that was replaced.
    """

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        self.found: dict[tuple[str, str], None] = {}
        self._names = {
            form: name
            for name, value in variables
            if len(value) >= (MIN_SECRET_LENGTH if is_secret_name(name) else MIN_LENGTH)
            # Raw output holds a value as JSON spells it.
            for form in (
                value,
                json.dumps(value)[1:-1],
                json.dumps(value, ensure_ascii=False)[1:-1],
            )
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, longest_first), _SECRET_SHAPE]))

    def text(self, text: str) -> str:
        return self._pattern.sub(self._replace, text)

    def value(self, value: object) -> object:
        """A copy of a JSON value with its text redacted, as is any field named like a secret."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, Mapping):
            return {self.text(key): self._field(key, item) for key, item in value.items()}
        return value

    def _field(self, key: str, value: object) -> object:
        if isinstance(value, str) and value and is_secret_name(key):
            self.found["secret-key", key] = None
            return placeholder(key)
        return self.value(value)

    def _replace(self, match: re.Match[str]) -> str:
        name = self._names.get(match[0])
        self.found[("env", name) if name else ("secret-value", "secret")] = None
        return placeholder(name or "secret")
