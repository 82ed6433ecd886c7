"""A request waits for an answer. Its events carry the path of the actor that asks."""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen

RequestKind: TypeAlias = Literal["question", "permission", "gate", "budget", "interrupted", "stuck"]

ANSWERS_FILE = "answers file"
"""The author of an answer that was given in advance."""


@frozen
class Question:
    """One thing that a request asks."""

    id: str
    prompt: str
    kind: Literal["text", "single", "multi", "confirm"] = "text"
    options: tuple[str, ...] = ()
    sensitive: bool = False
    default: Json = None


@stored_as("request.opened")
@frozen
class RequestOpened(Event):
    """A permission or a gate has one `confirm` question.

    An interrupted step has one `single` question, with the options retry, skip and fail. So has an
    agent that is stuck, with continue and stop.
    """

    id: str
    kind: RequestKind
    questions: tuple[Question, ...]
    parks: bool = False
    """With nobody to answer, the run waits, whatever its `when_asked` says."""
    step: str = ""
    """The id of the step that asks, as written in the program."""
    call_id: str = ""
    detail: str = ""
    """The exact command or diff in question."""
    always: tuple[str, ...] = ()
    """For a permission, the allow rules that would grant it from now on."""
    option: str = ""
    """For a budget, the command-line option that raises it, such as `--max-calls`."""
    policy: str = ""
    """For a budget that no option can raise, the file of the policy that sets it."""


@stored_as("request.answered")
@frozen
class RequestAnswered(Event):
    """Someone, or an option that stands for them, answered a request."""

    id: str
    values: dict[str, Json] = Factory(dict)
    """By question id. A sensitive answer is a placeholder."""
    by: str = ""
    evidence: str = ""
    reason: str = ""

    @property
    def approved(self) -> bool:
        return bool(self.values) and all(value is True for value in self.values.values())


@stored_as("request.closed")
@frozen
class RequestClosed(Event):
    """No answer came: nobody was there, whoever was there left, or it is to be asked anew."""

    id: str
    reason: Literal["unanswered", "cancelled", "withdrawn"]


Settlement: TypeAlias = RequestAnswered | RequestClosed
