"""Explains a logged decision that differs from the replayed one by a secret alone.

A word can stand in early events and become a secret only later. A decision that repeats it is then
logged with a placeholder, and the log does not say for what.
"""

import json

from playbill_actors.secrets.known import PLACEHOLDER
from playbill_events.base import Event, Json
from playbill_events.codec import event_json


class LateSecrets:
    """What a placeholder may stand for: one word, or a text that an earlier event holds."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self._texts: list[str] = []

    def redacts_to(self, decided: Json, logged: Json) -> bool:
        if isinstance(decided, dict) and isinstance(logged, dict):
            return self.redacts_to([*map(list, decided.items())], [*map(list, logged.items())])
        if isinstance(decided, list) and isinstance(logged, list):
            return len(decided) == len(logged) and all(map(self.redacts_to, decided, logged))
        if isinstance(decided, str) and isinstance(logged, str):
            return decided == logged or self._text_redacts_to(decided, logged)
        return type(decided) is type(logged) and bool(decided == logged)

    def _text_redacts_to(self, decided: str, logged: str) -> bool:
        first, *rest = PLACEHOLDER.split(logged)[::2]
        places = {len(first)} if decided.startswith(first) else set()
        for found, following in zip(PLACEHOLDER.finditer(logged), rest, strict=True):
            places = {
                end + len(following)
                for start in places
                for end in self._ends(decided, start, found[0], following)
            }
        return len(decided) in places

    def _ends(self, decided: str, start: int, placeholder: str, following: str) -> list[int]:
        """Where what the placeholder stands for may end."""
        if decided.startswith(placeholder, start):
            end = start + len(placeholder)
            return [end] if decided.startswith(following, end) else []
        ends, end = [], start
        while (end := decided.find(following, end + 1)) != -1:
            if not self._may_be_secret(decided[start:end]):
                break
            ends.append(end)
        return ends

    def _may_be_secret(self, text: str) -> bool:
        if PLACEHOLDER.search(text):
            return False
        if text.split() == [text]:
            return True
        self._texts += map(event_json, self.events[len(self._texts) :])
        spelled = json.dumps(text, ensure_ascii=False)[1:-1]
        return any(spelled in each for each in self._texts)
