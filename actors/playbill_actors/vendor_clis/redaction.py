"""Keeping secrets out of replies."""

import json
import re
from collections.abc import Iterable, Mapping

from playbill_actors.secrets.names import MIN_DECLARED_LENGTH, MIN_LENGTH, is_surely_secret
from playbill_actors.secrets.replacing import any_of, placeholder, replace_tokens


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
            if len(value) >= (MIN_DECLARED_LENGTH if is_surely_secret(name) else MIN_LENGTH)
            # Raw output holds a value as JSON spells it.
            for form in (
                value,
                json.dumps(value)[1:-1],
                json.dumps(value, ensure_ascii=False)[1:-1],
            )
        }
        self._pattern = any_of(self._names)

    def text(self, text: str) -> str:
        return replace_tokens(self._pattern.sub(self._replace, text), self._name, doubtful=True)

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
        if isinstance(value, str) and value and is_surely_secret(key):
            self.found["secret-key", key] = None
            return placeholder(key)
        return self.value(value)

    def _replace(self, match: re.Match[str]) -> str:
        if (name := self._names.get(match[0])) is None:
            return match[0]
        self.found["env", name] = None
        return placeholder(name)

    def _name(self, kind: str, token: str) -> str:
        self.found["secret-value", "secret"] = None
        return "secret"
