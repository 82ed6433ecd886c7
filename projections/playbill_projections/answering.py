"""The command that answers an open request."""

import re
import shlex
from collections.abc import Sequence

from playbill_events.requests import Question, RequestOpened
from playbill_projections.text import one_line

BATCH_COST = "--batch-cost"
"""The option of a request for the budget that the runs of a batch share."""


def can_be_raised(request: RequestOpened) -> bool:
    """Whether it is for a budget that the person can enlarge."""
    return request.kind == "budget" and not request.policy


def how_to_raise(option: str, policy: str) -> str:
    """What follows the command that goes on with a run which has stopped on a budget."""
    if policy:
        return f" # once the policy {one_line(policy, 400)} allows more"
    return f"{option or '--max-cost'} LARGER"


def how_to_answer(run_id: str, request: RequestOpened, pending: Sequence[RequestOpened]) -> str:
    """The arguments of `playbill`; none for a secret, which `answer` does not take."""
    if any(question.sensitive for question in request.questions):
        return ""
    others = [other for other in pending if other.id != request.id]
    taken = {name for o in others for name in (o.id, o.step, *(q.id for q in o.questions))}

    def pair(question: Question) -> str:
        if request.kind == "question":
            if question.id not in taken and re.fullmatch(r"[^-=\s]([^=]*[^=\s])?", question.id):
                return f"{shlex.quote(question.id)}=VALUE"
            whole = len(request.questions) == 1
            return f"{shlex.quote(request.id if whole else f'{request.id}.{question.id}')}=VALUE"
        by_step = request.step and request.step not in taken and request.kind != "permission"
        name = request.step if by_step else request.id
        if question.kind == "confirm":
            return f"{name}=true"
        return f"{name}={question.options[0]}  # or {', '.join(question.options[1:])}"

    return f"answer {run_id} {' '.join(map(pair, request.questions))}"
