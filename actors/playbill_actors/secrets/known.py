"""Known secrets, and their removal from text before the model, the log or the hash sees it."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cache
from pathlib import Path
from typing import Literal, get_origin

import attrs

from playbill_actors.config.reading import encoding_of
from playbill_actors.secrets import replacing, tokens, weak
from playbill_actors.secrets.assignments import Assignment, secrets_of
from playbill_actors.secrets.names import MIN_DECLARED_LENGTH, MIN_LENGTH
from playbill_actors.secrets.replacing import PLACEHOLDER, placeholder
from playbill_events.base import Blob, Json
from playbill_events.messages import Image, ToolCall
from playbill_events.settings import Hook, Policy

__all__ = ["PLACEHOLDER", "Secrets", "placeholder"]

_SURROGATE = re.compile("[\ud800-\udfff]")

_OWN_FIELDS = ("workspace", "origin", "model", "uid", "parent_uid", "parent_hash", "digest")
"""Fields of events that a secret can match only by chance, and that a run cannot do without."""


@cache
def _text_fields(cls: type[attrs.AttrsInstance]) -> list[str]:
    fields = () if cls in (Blob, Image) else attrs.fields(cls)
    names = (field.name for field in fields if get_origin(field.type) is not Literal)
    return [name for name in names if name not in _OWN_FIELDS]


class Secrets:
    """The secrets of one run: those that it has learned, and any token of a well-known shape."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}
        """By the name in a placeholder."""
        self._hidden: dict[str, str] = {}
        """Each text that is sought, and what takes its place."""
        self._escaped: list[str] = []
        self._pattern: re.Pattern[str] | None = None
        self._weighed: set[Assignment] = set()
        self._weak: set[str] = set()
        self._typed: set[str] = set()
        """The names of tokens and weak passwords that a model has itself spelled out."""
        self.workspace = ""
        """What stands in this path or this project is no secret, and is not hidden there."""
        self.withheld: set[str] = set()
        """Playbill's own keys and tokens, which no agent may have written to a file."""
        self.offered: set[str] = set()
        """The secrets that a person, a provider or a .env file gave for the work itself."""

    def add(self, name: str, value: str, *, min_length: int = MIN_LENGTH) -> str:
        """Remember a secret and return its placeholder. A short one is not sought in text."""
        mark = placeholder(self._named(name, value))
        if len(value) >= min_length:
            self._seek(value, mark)
        return mark

    def withhold(self, name: str, value: str) -> None:
        """Remember a key or a token that is for Playbill's own use."""
        self.add(name, value)
        self.withheld.add(value)

    def _named(self, name: str, value: str) -> str:
        stem = name = re.sub(r"[^\w.-]", "_", name) or "secret"
        number = 1
        while self._values.setdefault(name, value) != value:
            number += 1
            name = f"{stem}.{number}"
        return name

    def _seek(self, text: str, replacement: str) -> None:
        if text not in self._hidden and not PLACEHOLDER.search(text):
            self._hidden[text], self._pattern = replacement, None
            self._escaped.append(json.dumps(text, ensure_ascii=False)[1:-1])

    def renew(self, name: str, value: str) -> str:
        """Have a placeholder stand for a new value from now on. The old one stays a secret."""
        self._values.pop(re.sub(r"[^\w.-]", "_", name), None)
        return self.add(name, value)

    def learn(self, variables: Mapping[str, str | None]) -> None:
        """Remember the secret-looking values of an environment."""
        given = (
            Assignment(name, text, f"{name}={text}") for name, text in variables.items() if text
        )
        self.weigh(secret for each in given for secret in secrets_of(each))

    def weigh(self, candidates: Iterable[Assignment]) -> None:
        """Remember these secrets. A weak one is sought only where it is given as a password."""
        new = [
            each
            for each in dict.fromkeys(candidates)
            if each not in self._weighed and (each.declared or not self._is_ordinary(each.value))
        ]
        self._weighed.update(new)
        public = self._public([each for each in new if not each.declared])
        for each in new:
            if each.declared:
                self.add(each.name, each.value, min_length=MIN_DECLARED_LENGTH)
            elif each.value in self._hidden:
                # A second name for one value adds no placeholder, but a program may use it.
                if not each.name.startswith("url."):
                    self._named(each.name, each.value)
            elif each.value not in public and not weak.is_one_word(each.value):
                self.add(each.name, each.value)
            elif each.spelling and each.spelling not in public:
                self._weak.add(name := self._named(each.name, each.value))
                before, _, after = each.spelling.rpartition(each.value)
                self._seek(each.spelling, before + placeholder(name) + after)

    def _is_ordinary(self, value: str) -> bool:
        if len(value) < MIN_LENGTH or weak.is_stand_in(value) or value in self.workspace:
            return True
        return "/" in value and os.path.exists(os.path.join(self.workspace, value))

    def _public(self, candidates: list[Assignment]) -> set[str]:
        """Those of their values and spellings that the project shows to all who have it."""
        lines = [each for each in candidates if each.value.isprintable()]
        lines = [each for each in lines if not tokens.may_hold_token(each.value)]
        if not (lines and os.path.isabs(self.workspace)):
            return set()
        # A generated key that someone has committed is still worth hiding.
        made_up = [each for each in lines if weak.is_made_up(each.value)]
        texts = {text for each in made_up for text in (each.value, each.spelling)}
        return weak.standing_in(
            Path(self.workspace),
            {each.value for each in lines},
            {text for text in texts if text and text.isprintable()},
        )

    def learn_tokens(self, text: str) -> None:
        """Know the tokens of this text even out of their place, as one line of a key is."""
        for kind, start, end in tokens.find_tokens(text):
            self.add(tokens.token_name(kind, text[start:end]), text[start:end])

    def value_of(self, name: str) -> str | None:
        return self._values.get(name)

    def is_secret(self, name: str) -> bool:
        """Whether a placeholder stands for a secret, though maybe one of an earlier process."""
        return name in self._values or name == replacing.ERASED or tokens.is_token_name(name)

    def reveal(self, text: str) -> str:
        """Put real values in place of the placeholders that this process knows."""
        return PLACEHOLDER.sub(lambda match: self._values.get(match[1], match[0]), text)

    def as_typed(self, call: ToolCall) -> ToolCall:
        """A logged call with what the model spelled out put back, such as a test's made-up key."""

        def spell(name: str) -> str:
            return self.reveal(placeholder(name)) if name in self._typed else placeholder(name)

        if not self._typed:
            return call
        return attrs.evolve(call, arguments=replacing.respell(call.arguments, spell))

    def redact(self, text: str) -> str:
        """Replace secrets, and lone surrogates, which no UTF-8 consumer accepts."""
        if not text.isascii():
            text = _SURROGATE.sub("\ufffd", text)
        if any(value in text for value in self._hidden):
            text = self._sought().sub(lambda match: self._hidden.get(match[0], match[0]), text)
        return replacing.replace_tokens(text, self._name_token)

    def _sought(self) -> re.Pattern[str]:
        self._pattern = self._pattern or replacing.any_of(self._hidden)
        return self._pattern

    def _name_token(self, kind: str, token: str) -> str:
        self._values[name := tokens.token_name(kind, token)] = token
        return name

    def redact_data(self, data: Json) -> Json:
        """Plain data or an event. An event keeps its form, whatever word a secret is."""
        if isinstance(data, Policy):
            # Else anyone could lift a rule by calling a word of it a secret.
            return attrs.evolve(data, hooks=self.redact_data(data.hooks))
        if isinstance(data, Hook) and data.owner == "policy":
            return attrs.evolve(data, run=self.redact(data.run))
        if attrs.has(cls := type(data)):
            clean = {name: self.redact_data(getattr(data, name)) for name in _text_fields(cls)}
            if isinstance(data, ToolCall):
                self._note_typed(data.arguments, clean["arguments"])
            return attrs.evolve(data, **clean)
        if isinstance(data, str) and not isinstance(data, Enum):
            return self.redact(data)
        if isinstance(data, dict):
            return {self.redact_data(key): self.redact_data(item) for key, item in data.items()}
        if isinstance(data, list | tuple):
            items = [self.redact_data(item) for item in data]
            return tuple(items) if isinstance(data, tuple) else items
        return data

    def _note_typed(self, raw: Json, clean: Json) -> None:
        before, after = (set(PLACEHOLDER.findall(str(data))) for data in (raw, clean))
        self._typed.update(n for n in after - before if n in self._weak or tokens.is_token_name(n))

    def found_in(self, content: str | bytes) -> bool:
        if isinstance(content, bytes):
            is_wide = encoding_of(content) == "utf-16"
            if is_wide and self.found_in(content.decode("utf-16", "replace")):
                return True
            known = any(text.encode(errors="surrogateescape") in content for text in self._hidden)
            return known or tokens.holds_token(content.decode("latin-1"))
        return any(text in content for text in self._hidden) or tokens.holds_token(content)

    def taints_json(self, text: str) -> bool:
        """Whether `redact_data` might change the data that this JSON text holds."""
        if not text.isascii() and _SURROGATE.search(text):
            return True
        return any(escaped in text for escaped in self._escaped) or tokens.may_hold_token(text)

    def split_stream(self, text: str) -> tuple[str, str]:
        """Redacted text that is safe to pass on, and the tail that may be the start of a secret.

        Put the tail in front of the next piece; at the end of the stream, `redact` it.
        """
        cut = len(text)
        for value in self._hidden:
            start = text.find(value[0], max(len(text) - len(value) + 1, 0))
            while start != -1 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            cut = cut if start == -1 else min(cut, start)
        cut = tokens.safe_cut(text, cut)
        if cut < len(text) and any(value in text for value in self._hidden):
            # The tail of one whole secret can look like the start of another.
            spans = (match.span() for match in self._sought().finditer(text))
            cut = next((start for start, end in spans if start < cut < end), cut)
        return self.redact(text[:cut]), text[cut:]
