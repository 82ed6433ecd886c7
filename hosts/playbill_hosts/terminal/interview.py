"""Puts a request to a person in plain words, a question at a time, and reads what they type."""

from attrs import Factory

from playbill_actors.config.rule_check import read_grants
from playbill_actors.protocol.frames import Reply
from playbill_actors.protocol.port import Refused
from playbill_events.base import Json
from playbill_events.classes import define
from playbill_events.errors import UsageError
from playbill_events.requests import Question, RequestOpened
from playbill_projections.text import spell_answer

_CONFIRMATIONS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_HEADINGS = {"permission": "Permission", "gate": "Approval", "budget": "Budget", "stuck": "Stuck"}


@define
class Interview:
    """One request, and the answers that it has been given so far."""

    request: RequestOpened
    _answers: dict[str, Json] = Factory(dict)

    @property
    def question(self) -> Question:
        return self.request.questions[len(self._answers)]

    def lines(self) -> list[str]:
        """The next question, with its choices and how to answer. Not yet safe for a terminal."""
        request, question = self.request, self.question
        heading = _HEADINGS.get(request.kind, "Question")
        if len(request.questions) > 1:
            heading += f" {len(self._answers) + 1} of {len(request.questions)}"
        told = self._answers or f"({request.detail})" in question.prompt
        detail = [] if told else [f"  {line}" for line in request.detail.splitlines()]
        options = [f"{number}. {option}" for number, option in enumerate(question.options, 1)]
        return [f"{heading}: {question.prompt}", *detail, *options, self._advice()]

    def take(self, text: str) -> Reply | None:
        """The reply, once this was the last answer. Raises Refused for what is no answer."""
        question, text = self.question, text.strip()
        always, reason, (word, _, rules) = False, "", text.partition(" ")
        if self.request.always and word.lower() in ("a", "always") and rules:
            try:
                read_grants(rules)
            except UsageError as error:
                raise Refused(str(error)) from None
            return Reply(self.request.id, {question.id: True}, always=True, rules=rules)
        if not text and question.default is not None:
            value = question.default
        elif question.kind == "confirm":
            value, always, reason = self._confirm(text)
        elif question.kind == "single":
            value = self._pick(text)
        elif question.kind == "multi":
            words = [text] if text in question.options else text.split(",")
            value = list(dict.fromkeys(self._pick(word) for word in words if word.strip()))
        elif not (value := text):
            raise Refused(self._advice())
        answers = self._answers | {question.id: value}
        if len(answers) < len(self.request.questions):
            self._answers = answers
            return None
        return Reply(self.request.id, answers, always, reason)

    def _confirm(self, text: str) -> tuple[bool, bool, str]:
        word, _, reason = text.replace(",", " ", 1).partition(" ")
        word, reason = word.lower(), reason.strip()
        if word in ("a", "always") and self.request.always and not reason:
            return True, True, ""
        # "yes, but only the first" is no consent to the whole.
        if word not in _CONFIRMATIONS or (reason and _CONFIRMATIONS[word]):
            raise Refused(self._advice())
        return _CONFIRMATIONS[word], False, reason

    def _pick(self, word: str) -> str:
        options, word = self.question.options, word.strip()
        by_number = {str(number): option for number, option in enumerate(options, 1)}
        by_name = {option.lower(): option for option in options}
        if word in options:
            return word
        if found := by_number.get(word) or by_name.get(word.lower()):
            return found
        raise Refused(self._advice())

    def _advice(self) -> str:
        question = self.question
        advice = {
            "text": "Type your answer.",
            "single": "Type a number or a name.",
            "multi": "Type numbers or names, with commas between them.",
            "confirm": "Type yes or no. A reason may follow no.",
        }[question.kind]
        if self.request.always:
            advice += f" Type always to allow {', '.join(self.request.always)} from now on."
            advice += " A rule of your own may follow always."
        if question.default is not None and not question.sensitive:
            advice += f" An empty line means {spell_answer(question.default)}."
        return advice
