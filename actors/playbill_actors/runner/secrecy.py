"""Which placeholders a program's commands may turn back into secrets.

Only those that came with the program, its inputs, its flags or an answer, and tokens that one of
its own commands printed. Otherwise a model could name any secret in its reply, and have a later
command hand it over.
"""

import json
import re
from collections.abc import Container

from attrs import Factory

from playbill_actors.secrets.replacing import PLACEHOLDER, placeholder, respell
from playbill_actors.secrets.tokens import is_token_name
from playbill_events.base import Json
from playbill_events.classes import define
from playbill_events.requests import Question, RequestAnswered, RequestOpened

AGAIN = "This answer is sensitive, so it was not kept when the run stopped. It is needed again."


class Forgotten(Exception):
    """A step needs a sensitive answer that only an earlier process knew."""

    def __init__(self, question: Question) -> None:
        self.question = question


def names_in(data: Json) -> list[str]:
    text = data if isinstance(data, str) else json.dumps(data)
    return PLACEHOLDER.findall(text) if "[REDACTED:" in text else []


def tokens_in(text: str) -> list[str]:
    return list(filter(is_token_name, names_in(text)))


def disarm(data: Json, but: Container[str] = ()) -> Json:
    """Respell placeholders so that they stay text."""
    return respell(data, lambda name: placeholder(name) if name in but else f"[withheld:{name}]")


def disarmed_in(data: Json) -> list[str]:
    return re.findall(r"(?i)\[withheld:([\w.-]+)\]", json.dumps(data))


@define
class Secrecy:
    """The placeholders that the program may use, and the answers that must be asked again."""

    granted: set[str] = Factory(set)
    _questions: dict[str, Question] = Factory(dict)
    """For each sensitive answer, by the name in its placeholder."""
    _forgotten: set[str] = Factory(set)
    _renewed: dict[str, str] = Factory(dict)

    def grant(self, data: Json) -> None:
        self.granted.update(names_in(data))

    def hear(self, request: RequestOpened, answer: RequestAnswered) -> None:
        self.grant(answer.values)
        for question in request.questions:
            for name in names_in(answer.values.get(question.id)) if question.sensitive else ():
                for old in [old for old in self._forgotten if self._questions[old] == question]:
                    self._renewed[old] = name
                self._questions[name] = question
                self._renewed.pop(name, None)
                self._forgotten.discard(name)

    def forget(self) -> None:
        """A new process holds the run."""
        self._forgotten, self._renewed = set(self._questions), {}

    def current(self, data: Json) -> Json:
        """The data with the placeholders that this process knows. Raises Forgotten."""

        def spell(name: str) -> str:
            if name in self._forgotten and name not in self._renewed:
                raise Forgotten(self._questions[name])
            return placeholder(self._renewed.get(name, name))

        return respell(data, spell) if self._forgotten else data
