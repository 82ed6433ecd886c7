"""A transcript's entries as HTML."""

from playbill_events.base import Json
from playbill_projections.entries import (
    AssistantEntry,
    Entry,
    NoticeEntry,
    RequestEntry,
    StepEntry,
    ToolEntry,
    UserEntry,
    call_outcome,
    call_subject,
    describe_answer,
    describe_permission,
)
from playbill_projections.exports.markup import badge, block, folded, safe, tone
from playbill_projections.exports.subject import to_json
from playbill_projections.text import count

_PROMPT_LINES = 10


def entry_html(entry: Entry) -> str:
    match entry:
        case ToolEntry():
            body = _tool(entry)
        case AssistantEntry():
            label = "Model" if entry.state == "done" else "Model (cut short)"
            body = _who(label, entry) + folded("Thinking", block(entry.thinking, "prose"))
            body += block(entry.text, "prose")
        case UserEntry():
            body = _who("Prompt" if entry.origin == "prompt" else "Person", entry)
            body += _opening_first(entry.text)
            body += f"<small>With {count(entry.images, 'image')}.</small>" if entry.images else ""
        case RequestEntry():
            asked = "\n".join(question.prompt for question in entry.request.questions)
            body = _who(entry.request.kind.capitalize(), entry) + block(asked, "prose")
            body += folded("Detail", block(entry.request.detail))
            body += f"<p><b>{safe(describe_answer(entry))}</b></p>"
        case StepEntry():
            body = f"<b>{safe(entry.actor)}</b> {badge(entry.status)} {safe(entry.detail)}"
        case NoticeEntry():
            body = block(entry.text, f"prose {tone(entry.level)}")
            body += folded("Detail", block(entry.detail))
    place = f"<time>{safe(entry.time[11:19])}<small>#{entry.seq}</small></time>"
    return f'<article class="{entry.kind}">{place}<div>{body}</div></article>\n'


def _who(label: str, entry: Entry) -> str:
    return f"<h4>{safe(label)} <small>{safe(entry.actor)}</small></h4>"


def _opening_first(text: str) -> str:
    """A long prompt mostly quotes output, which would bury the conversation."""
    opening, _, rest = text.partition("\n\n")
    if rest.count("\n") < _PROMPT_LINES:
        return block(text, "prose")
    more = count(rest.count("\n") + 1, "more line")
    return block(opening, "prose") + folded(f"<small>{more}</small>", block(rest))


def _tool(entry: ToolEntry) -> str:
    marks = badge(entry.status, call_outcome(entry))
    if entry.permission:
        marks += f" <small>{safe(describe_permission(entry))}</small>"
    subject = safe(call_subject(entry.arguments))
    summary = f"<b>{safe(entry.name)}</b> <code>{subject}</code> {marks}"
    arguments = "\n".join(f"{name}: {_spell(value)}" for name, value in entry.arguments.items())
    body = f"<small>{safe(entry.actor)}</small>{block(arguments, 'given')}{block(entry.output)}"
    return folded(summary, body)


def _spell(value: Json) -> str:
    return value if isinstance(value, str) else to_json(value)
