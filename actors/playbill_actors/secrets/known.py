"""Known secrets, and their removal from text before the model, the log or the hash sees it."""

import json
import re
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import Literal, get_origin

import attrs

from playbill_events.base import Blob, Json
from playbill_events.messages import Image

MIN_LENGTH = 8
"""A shorter value is no secret unless declared one: it would match too much ordinary text."""

PLACEHOLDER = re.compile(r"\[REDACTED:([\w.-]+)\]")

_SECRET_NAME = re.compile(
    r"(?:^|_)(?:KEY|APIKEY|TOKEN|SECRET|PASS|PASSWD|PASSPHRASE|CREDENTIALS?|AUTH|PAT|DSN)S?(?:_|$)"
    r"|PASSWORD|SECRET|TOKEN$",
    re.IGNORECASE,
)
_PUBLIC_NAME = re.compile(
    r"_(?:FILE|PATH|DIR|SOCK|URL|URI|HOST|NAME|USER|TYPE|METHOD)$|^GIT_CONFIG_KEY_", re.IGNORECASE
)
_SECRET_VALUE = re.compile(r"(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|xox[bap]-|AKIA|AIza)\S{12,}")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
_SURROGATE = re.compile("[\ud800-\udfff]")
_STAND_INS = frozenset(
    {"password", "postgres", "postgresql", "changeme", "development", "production", "localhost"}
    | {"placeholder", "disabled", "required", "optional", "undefined", "anonymous", "database"}
)
"""What a development set-up has in place of a secret. Were it one, no code could use the word."""

_OWN_FIELDS = ("workspace", "origin", "model", "uid", "parent_uid", "parent_hash", "digest")
"""Fields of events that a secret can match only by chance, and that a run cannot do without."""


@cache
def _text_fields(cls: type[attrs.AttrsInstance]) -> list[str]:
    fields = () if cls in (Blob, Image) else attrs.fields(cls)
    names = (field.name for field in fields if get_origin(field.type) is not Literal)
    return [name for name in names if name not in _OWN_FIELDS]


def placeholder(name: str) -> str:
    return f"[REDACTED:{name}]"


class Secrets:
    """The secrets of one run."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._escaped: list[str] = []
        self._pattern: re.Pattern[str] | None = None
        self.workspace = ""
        """What is part of this path is not learned: a password is often the project's name."""

    def add(self, name: str, value: str, *, min_length: int = MIN_LENGTH) -> str:
        """Remember a secret and return its placeholder. A short one is not sought in text."""
        stem = name = re.sub(r"[^\w.-]", "_", name) or "secret"
        number = 1
        while self._values.setdefault(name, value) != value:
            number += 1
            name = f"{stem}.{number}"
        if len(value) >= min_length and value not in self._names and not PLACEHOLDER.search(value):
            self._names[value] = name
            self._escaped.append(json.dumps(value, ensure_ascii=False)[1:-1])
            longest_first = sorted(self._names, key=len, reverse=True)
            # Matching placeholders too keeps a second pass from redacting inside one.
            choices = [PLACEHOLDER.pattern, *map(re.escape, longest_first)]
            self._pattern = re.compile("|".join(choices))
        return placeholder(name)

    def renew(self, name: str, value: str) -> str:
        """Have a placeholder stand for a new value from now on. The old one stays a secret."""
        self._values.pop(re.sub(r"[^\w.-]", "_", name), None)
        return self.add(name, value)

    def learn(self, variables: Mapping[str, str | None]) -> None:
        """Remember the secret-looking values of an environment."""
        for name, value in variables.items():
            if not value or self._is_ordinary(value):
                continue
            named = _SECRET_NAME.search(name) and not _PUBLIC_NAME.search(name)
            if named or _SECRET_VALUE.match(value):
                self.add(name, value)
            elif (found := _URL_PASSWORD.search(value)) and not self._is_ordinary(found[1]):
                self.add(f"{name}.password", found[1])

    def _is_ordinary(self, value: str) -> bool:
        return len(value) < MIN_LENGTH or value.lower() in _STAND_INS or value in self.workspace

    def value_of(self, name: str) -> str | None:
        return self._values.get(name)

    def reveal(self, text: str) -> str:
        """Put real values in place of the placeholders that this process knows."""
        return PLACEHOLDER.sub(lambda match: self._values.get(match[1], match[0]), text)

    def redact(self, text: str) -> str:
        """Replace secrets, and lone surrogates, which no UTF-8 consumer accepts."""
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", text)
        if self._pattern is None or not self.found_in(text):
            return text
        return self._pattern.sub(self._replace, text)

    def _replace(self, match: re.Match[str]) -> str:
        name = self._names.get(match[0])
        return match[0] if name is None else placeholder(name)

    def redact_data(self, data: Json) -> Json:
        """Plain data or an event. An event keeps its form, whatever word a secret is."""
        if attrs.has(cls := type(data)):
            clean = {name: self.redact_data(getattr(data, name)) for name in _text_fields(cls)}
            return attrs.evolve(data, **clean)
        if isinstance(data, str) and not isinstance(data, Enum):
            return self.redact(data)
        if isinstance(data, dict):
            return {self.redact_data(key): self.redact_data(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            items = [self.redact_data(item) for item in data]
            return tuple(items) if isinstance(data, tuple) else items
        return data

    def found_in(self, content: str | bytes) -> bool:
        if isinstance(content, bytes):
            return any(value.encode(errors="surrogateescape") in content for value in self._names)
        return any(value in content for value in self._names)

    def taints_json(self, text: str) -> bool:
        """Whether `redact_data` might change the data that this JSON text holds."""
        if not text.isascii() and _SURROGATE.search(text):
            return True
        return any(escaped in text for escaped in self._escaped)

    def split_stream(self, text: str) -> tuple[str, str]:
        """Redacted text that is safe to pass on, and the tail that may be the start of a secret.

        Put the tail in front of the next piece; at the end of the stream, `redact` it.
        """
        cut = len(text)
        for value in self._names:
            start = text.find(value[0], max(len(text) - len(value) + 1, 0))
            while start != -1 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            cut = cut if start == -1 else min(cut, start)
        if self._pattern and cut < len(text):
            # The tail of one whole secret can look like the start of another.
            spans = (match.span() for match in self._pattern.finditer(text))
            cut = next((start for start, end in spans if start < cut < end), cut)
        return self.redact(text[:cut]), text[cut:]
