"""An open request as the page takes it: who asks, and all that an answer would cover."""

import json

from playbill_events.base import Json
from playbill_events.codec import decode, to_data
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.web.budgets import budget_data
from playbill_hosts.web.diffs import split_patch, verbatim
from playbill_hosts.web.entries import patch_in
from playbill_projections.entries import RequestEntry, ToolEntry, describe_answer
from playbill_projections.text import one_line, printable
from playbill_projections.view_snapshot import ViewSnapshot

PREVIEWED = 2000
"""A preview may leave part of a call out, if its arguments have more characters than this."""

_CLOSED = {
    "unanswered": "That request was closed, because nobody was there to answer it.",
    "cancelled": "That request was cancelled.",
    "withdrawn": "That request was withdrawn. If it is still needed, it is asked anew.",
}


def card_data(
    request: RequestOpened, snapshot: ViewSnapshot, run: dict[str, Json]
) -> dict[str, Json]:
    """`run` is the run's summary."""
    data: dict[str, Json] = to_data(request)
    for question in data["questions"]:
        question["prompt"] = printable(question["prompt"])
        question["labels"] = [printable(option) for option in question["options"]]
    detail = request.detail
    patch = split_patch(detail) if request.kind == "gate" else None
    for call in snapshot.unsettled if request.kind == "permission" else ():
        if isinstance(call, ToolEntry) and call.call_id == request.call_id:
            patch, detail = patch_in(call, detail), _whole(call, detail)
    return data | {
        "asker": one_line(snapshot.askers.get(request.id, ""), 200),
        "patch": patch,
        "detail": "" if patch else verbatim(detail),
        "budget": budget_data(request, snapshot, run),
        "seq": snapshot.seq,
    }


def _whole(call: ToolEntry, preview: str) -> str:
    """The preview, or else the arguments, if it may have left some of them out."""
    given = {k: v if isinstance(v, str) else json.dumps(v) for k, v in call.arguments.items()}
    if all(len(text) <= PREVIEWED or text in preview for text in given.values()):
        return preview
    return "\n\n".join(f"{name}:\n{text}" for name, text in given.items())


def what_became_of(store: Store, info: RunInfo, request_id: str, after: int) -> dict[str, Json]:
    """Whether the events after this one settled a request, and a sentence on that. It blocks."""
    settlements = (RequestAnswered.TYPE, RequestClosed.TYPE)
    for entry in (each for each in store.entries(info, after) if each.type in settlements):
        event = decode(info.id, entry, store.blob).event
        if isinstance(event, RequestAnswered) and event.id == request_id:
            settled = RequestEntry(0, "", "", RequestOpened(request_id, "question", ()), event)
            return {"settled": True, "words": f"Already answered: {describe_answer(settled)}."}
        if isinstance(event, RequestClosed) and event.id == request_id:
            return {"settled": True, "words": _CLOSED[event.reason]}
    return {"settled": False, "words": f"This run has no request {one_line(request_id, 40)}."}
