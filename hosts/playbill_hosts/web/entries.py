"""A transcript's entries as the page takes them. Their states and words are the projection's."""

from collections.abc import Iterable, Iterator
from functools import cache

from attrs import evolve
from markdown_it import MarkdownIt

from playbill_events.base import Json
from playbill_hosts.web.diffs import split_patch
from playbill_projections.entries import (
    AssistantEntry,
    Entry,
    NoticeEntry,
    RequestEntry,
    StepEntry,
    ToolEntry,
    UserEntry,
    as_it_stands,
    call_outcome,
    call_subject,
    describe_answer,
    describe_permission,
    key_of,
)
from playbill_projections.text import as_redrawn, head_and_tail, printable

TEXT = 60_000
"""Characters shown of any one text, but for a request: what is approved is shown whole."""
_ECHO = 20
"""A shorter reason is as quickly read again as referred to."""


def key_text(entry: Entry) -> str:
    return "{}:{}".format(*key_of(entry))


def as_shown(entries: Iterable[Entry], run_status: str) -> Iterator[Entry]:
    """A failure ends a call, a turn, a step and the run. Its reason is given only once."""
    said = ""
    for entry in (as_it_stands(each, run_status) for each in entries):
        if isinstance(entry, StepEntry) and entry.status == "failed":
            rest, said = _less(entry.detail, said)
            entry = evolve(entry, detail=rest)
        elif isinstance(entry, NoticeEntry) and entry.level != "info":
            rest, said = _less(entry.text, said)
            if entry.topic in ("turn", "run") and entry.level == "error":
                entry = evolve(entry, text=rest or "The turn failed.")
        else:
            said = ""
        yield entry


def _less(text: str, said: str) -> tuple[str, str]:
    """The text without the reason that was just given, and the reason as it now stands."""
    for reason in (said, said.partition("): ")[2]):
        if len(reason) >= _ECHO and reason in text:
            rest = text.replace(reason, "").strip(" :.")
            return rest and f"{rest}.", text if text.startswith(reason) else said
    return text, text


def entry_data(entry: Entry) -> dict[str, Json]:
    place = {"key": key_text(entry), "seq": entry.seq, "kind": entry.kind}
    return place | {"actor": _safe(entry.actor)} | _content(entry)


def _content(entry: Entry) -> dict[str, Json]:
    match entry:
        case UserEntry():
            return {
                "text": _safe(entry.typed if entry.attached else entry.text),
                "attached": [_safe(path) for path in entry.attached],
                "origin": entry.origin,
                "source": _safe(entry.source),
                "images": entry.images,
            }
        case AssistantEntry():
            html = _markdown().render(_safe(entry.text))
            return {"html": html, "thinking": _safe(entry.thinking), "state": entry.state}
        case ToolEntry():
            patch = patch_in(entry, entry.preview)
            return {
                "name": _safe(entry.name),
                "subject": call_subject(entry.arguments, 200),
                "status": entry.status,
                "outcome": call_outcome(entry),
                "permission": describe_permission(entry),
                "patch": patch,
                "preview": "" if patch else _safe(entry.preview),
                "output": _safe("\n".join(map(as_redrawn, entry.output.split("\n")))),
            }
        case RequestEntry():
            pairs = [
                (_safe(question.prompt), describe_answer(entry, question.id))
                for question in entry.request.questions
            ]
            # An open request has its card. A budget is never answered: a notice tells of it.
            return {"answers": pairs if entry.settlement and entry.request.kind != "budget" else []}
        case StepEntry():
            return {"status": entry.status, "detail": _safe(entry.detail)}
        case NoticeEntry():
            words = {"text": _safe(entry.text), "detail": _safe(entry.detail)}
            return words | {"topic": entry.topic, "level": entry.level}


def patch_in(call: ToolEntry, preview: str) -> dict[str, Json] | None:
    """Only an edit's preview is a diff: a command that looks like one must be read as it is.

    So must a preview that was cut short, whose counts and line numbers would be wrong.
    """
    patch = split_patch(preview) if call.category == "edit" and preview.startswith("--- ") else None
    return None if patch and patch["notes"] else patch


def _safe(text: str) -> str:
    return printable(head_and_tail(text, TEXT))


@cache
def _markdown() -> MarkdownIt:
    # An image would have the browser fetch an address of the model's choosing.
    return MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
