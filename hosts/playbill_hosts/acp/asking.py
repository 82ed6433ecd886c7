"""Puts a run's requests to the editor: confirmations as permissions, questions as forms."""

from playbill_actors.protocol.frames import Reply
from playbill_events.base import Json
from playbill_events.requests import Question, RequestOpened
from playbill_hosts.acp.updates import Update, shown

_VERBS = {"permission": ("Allow", "Deny"), "gate": ("Approve", "Decline")}


def is_confirmation(request: RequestOpened) -> bool:
    return [question.kind for question in request.questions] == ["confirm"]


def permission_params(request: RequestOpened, call: Update | None) -> dict[str, Json]:
    """`call` is the tool call that asks. A gate has none, and stands for one itself."""
    yes, no = _VERBS.get(request.kind, ("Yes", "No"))
    options = [("allow_once", yes), ("reject_once", no)]
    if request.always:
        scope = f"Always allow {', '.join(request.always)} in this project"
        options.insert(1, ("allow_always", scope))
    call = call or {"toolCallId": request.id, "title": request.questions[0].prompt, "kind": "other"}
    return {
        "toolCall": call | {"status": "pending", "content": _preview(request, call)},
        "options": [{"optionId": kind, "name": name, "kind": kind} for kind, name in options],
    }


def permission_reply(request: RequestOpened, result: Json) -> Reply | None:
    """None if the editor cancelled. Whatever is not one of our own approvals is a refusal."""
    outcome = result.get("outcome") if isinstance(result, dict) else None
    outcome = outcome if isinstance(outcome, dict) else {}
    if outcome.get("outcome") == "cancelled":
        return None
    chosen = outcome.get("optionId") if outcome.get("outcome") == "selected" else None
    always = chosen == "allow_always" and bool(request.always)
    return Reply(request.id, always or chosen == "allow_once", always)


def form_params(request: RequestOpened) -> dict[str, Json]:
    questions = request.questions
    schema = {
        "type": "object",
        "properties": {question.id: _field(question) for question in questions},
        "required": [question.id for question in questions],
    }
    message = questions[0].prompt if len(questions) == 1 else "Playbill has some questions."
    message += f"\n{request.detail}" if request.detail else ""
    return {"mode": "form", "message": message, "requestedSchema": schema}


def form_reply(request: RequestOpened, result: Json) -> Reply | None:
    accepted = isinstance(result, dict) and result.get("action") == "accept"
    return Reply(request.id, result.get("content") or {}) if accepted else None


def _preview(request: RequestOpened, call: Update) -> list[Json]:
    arguments, places = call.get("rawInput", {}), call.get("locations")
    old, new = arguments.get("old"), arguments.get("new")
    if (
        places
        and isinstance(old, str)
        and isinstance(new, str)
        and not arguments.get("replace_all")
    ):
        return [{"type": "diff", "path": places[0]["path"], "oldText": old, "newText": new}]
    language = "diff" if call["kind"] == "edit" else ""
    return [shown(request.detail, language)] if request.detail else []


def _field(question: Question) -> dict[str, Json]:
    choice = {"type": "string", "enum": list(question.options)}
    shapes: dict[str, dict[str, Json]] = {
        "text": {"type": "string"},
        "confirm": {"type": "boolean"},
        "single": choice,
        "multi": {"type": "array", "items": choice},
    }
    default = {} if question.default is None else {"default": question.default}
    return shapes[question.kind] | {"title": question.prompt} | default
