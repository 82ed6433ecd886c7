"""Holds a reply against its request. A late, double or ill-typed one is refused."""

from collections.abc import Mapping

from playbill_actors.config.rule_check import read_grants
from playbill_actors.protocol.frames import Reply
from playbill_actors.protocol.port import Refused
from playbill_actors.secrets.known import Secrets
from playbill_events.base import Json
from playbill_events.errors import UsageError, quoted
from playbill_events.requests import Question, RequestAnswered, RequestOpened
from playbill_projections.run_state import Pending, RunState
from playbill_projections.text import suggestion

SHORTEST_SENSITIVE = 4
"""A shorter sensitive answer is kept from the log, but is not sought in other text."""


def find_request(run: RunState, request_id: str | None) -> Pending:
    if request_id is None:
        found = [p for p in run.pending.values() if p.request.kind in ("permission", "gate")]
        if len(found) != 1:
            raise Refused(f"{len(found)} confirmations are open, not one. Reply with an id.")
        return found[0]
    if request_id not in run.pending:
        known = ", ".join(run.pending) or "none"
        raise Refused(f"The request {quoted(request_id)} is not open. Open requests: {known}.")
    return run.pending[request_id]


def granted_for_good(run: RunState, reply: Reply) -> tuple[str, ...]:
    """The allow rules that a reply adds by saying "always". Raises Refused."""
    rules = find_request(run, reply.id).request.always
    if not (rules and reply.always) or reply.answer in (False, {"allow": False}):
        return ()
    try:
        return rules if reply.rules in ("", ", ".join(rules)) else read_grants(reply.rules)
    except UsageError as error:
        raise Refused(str(error)) from None


def accept(request: RequestOpened, reply: Reply, by: str, secrets: Secrets) -> RequestAnswered:
    if request.kind == "budget":
        raise Refused("A budget is not answered. Resume with a larger one, such as --max-calls.")
    given = reply.answer
    if isinstance(given, bool) and request.kind != "question":
        given = {request.questions[0].id: given}
    if not isinstance(given, Mapping):
        raise Refused(f"Answer {request.id} with an object of question ids and values.")
    known = [question.id for question in request.questions]
    for key in given:
        if key not in known:
            raise Refused(
                f"{request.id} has no question {quoted(key)}. {suggestion(str(key), known)}"
            )
    values = {q.id: _checked(request, q, given.get(q.id, q.default)) for q in request.questions}
    for question in request.questions:
        if question.sensitive and values[question.id]:
            secret = str(values[question.id])
            values[question.id] = secrets.add(question.id, secret, min_length=SHORTEST_SENSITIVE)
            secrets.offered.add(secret)
    return RequestAnswered(request.id, values, by, reply.evidence, reply.reason)


def _checked(request: RequestOpened, question: Question, value: Json) -> Json:
    options = question.options
    if request.kind == "interrupted" and isinstance(value, bool):
        value = "retry" if value else "skip"
    if request.kind == "stuck" and isinstance(value, bool):
        value = "continue" if value else "stop"
    match question.kind:
        case "confirm":
            fits, wanted = isinstance(value, bool), "true or false"
        case "text":
            fits, wanted = isinstance(value, str), "text"
        case "single":
            fits, wanted = isinstance(value, str) and value in options, "one of"
        case "multi":
            fits = isinstance(value, list | tuple) and all(item in options for item in value)
            value, wanted = list(dict.fromkeys(value)) if fits else value, "a list, from"
    if not fits:
        problem = "needs an answer:" if value is None else "takes"
        choices = f" {', '.join(options)}" if question.kind in ("single", "multi") else ""
        raise Refused(f"The question {quoted(question.id)} {problem} {wanted}{choices}.")
    return value


def scripted(request: RequestOpened, answers: Mapping[str, Json]) -> Reply | None:
    """The reply that values by request, step or question id make, if they cover the request."""
    questions = request.questions
    whole = next((answers[key] for key in (request.id, request.step) if key in answers), None)
    if isinstance(whole, Mapping):
        given = dict(whole)
    elif whole is not None and len(questions) == 1:
        given = {questions[0].id: whole}
    elif request.kind in ("question", "stuck"):
        given = {q.id: answers[q.id] for q in questions if q.id in answers}
    else:
        given = {}
    if not given or any(q.id not in given and q.default is None for q in questions):
        return None
    by_id = {question.id: question for question in questions}
    loose = {key: from_text(by_id[key], v) if key in by_id else v for key, v in given.items()}
    return Reply(request.id, loose)


def from_text(question: Question, value: Json) -> Json:
    """A value as typed on a command line or in a file, in the type that its question takes."""
    if question.kind in ("text", "single") and type(value) in (int, float):
        return str(value)
    if not isinstance(value, str) or question.kind == "text" or value in question.options:
        return [value] if question.kind == "multi" and isinstance(value, str) else value
    if question.kind == "multi":
        return [item.strip() for item in value.split(",") if item.strip()]
    words = {"true": True, "yes": True, "false": False, "no": False}
    return words.get(value.strip().lower(), value)
