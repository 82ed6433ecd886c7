"""How each entry of a transcript looks, folded and unfolded."""

import json
import re

from rich.text import Text

from playbill_actors.agent.signals import MARKED_LINE, AgentSignals
from playbill_hosts.dashboard.lines import (
    Line,
    clip,
    diff,
    diff_counts,
    fill,
    indent,
    is_diff,
    prose,
    span,
    verbatim,
)
from playbill_hosts.dashboard.markdown import markdown
from playbill_hosts.dashboard.palette import Palette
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
)
from playbill_projections.text import as_redrawn, count, cut, fence_for, head_and_tail, one_line

FOLDED = 16_000
UNFOLDED = 100_000
"""Characters shown of one text. The log keeps the rest."""
_QUIET = {"read", "search", "query", "plan", "fetch"}
_TROUBLE = {"error", "timeout", "cancelled", "unknown", "denied", "invalid"}


def card(entry: Entry, width: int, palette: Palette, unfolded: bool) -> list[Line]:
    match entry:
        case UserEntry():
            return _user(entry, width, palette, unfolded)
        case AssistantEntry():
            return _assistant(entry, width, palette, unfolded)
        case ToolEntry():
            return _tool(entry, width, palette, unfolded)
        case RequestEntry():
            return _request(entry, width, palette, unfolded)
        case StepEntry():
            return _step(entry, width, palette)
        case NoticeEntry():
            return _notice(entry, width, palette, unfolded)


def _head(lines: list[Line], most: int | None, palette: Palette) -> list[Line]:
    if most is None or len(lines) <= most + 1:
        return lines
    return [*lines[:most], [span("… more", f"italic {palette.muted}")]]


def _user(entry: UserEntry, width: int, palette: Palette, unfolded: bool) -> list[Line]:
    typed = entry.origin == "person"
    ink = palette.text if typed else palette.muted
    attached = () if unfolded else entry.attached
    said = entry.typed if attached else entry.text
    lines = prose(said.strip(), width - 3, ink, UNFOLDED if unfolded else 3000)
    lines = _head(lines, None if unfolded else 10 if typed else 3, palette)
    for path in attached[:10]:
        lines.append([span(one_line(f"+ {path}", width - 3), palette.link)])
    if typed and entry.source not in ("", "dashboard"):
        lines.append([span(one_line(f"from {entry.source}", width - 3), f"italic {palette.muted}")])
    if entry.images:
        lines.append([span(f"[{count(entry.images, 'image')}]", palette.link)])
    sign = span("❯ ", f"bold {palette.accent if typed else palette.muted}")
    return [fill(line, width, f"on {palette.shade}") for line in indent(lines, sign)]


def _assistant(entry: AssistantEntry, width: int, palette: Palette, unfolded: bool) -> list[Line]:
    streaming, aside = entry.state == "streaming", f"italic {palette.muted}"
    lines: list[Line] = []
    if entry.thinking and unfolded:
        lines = prose(entry.thinking.strip(), width - 2, aside)
    elif entry.thinking and streaming and not entry.text:
        lines = prose(entry.thinking[-600:].strip(), width - 2, aside)[-3:]
    elif entry.thinking:
        lines = [clip(Text.assemble((f"Thought: {one_line(entry.thinking)}", aside)), width - 2)]
    text = _fence_json(entry.text, streaming)
    if streaming and len(text) > FOLDED:
        # Cutting in strides keeps the cached blocks in use while the reply grows.
        text = "… " + text[(len(text) // 4000 - 3) * 4000 :]
    elif not streaming:
        text = head_and_tail(text, UNFOLDED if unfolded else FOLDED)
    *pieces, rest = MARKED_LINE.split(text)
    for before, marker, words in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True):
        lines += markdown(before, width - 2, palette) if before.strip() else []
        lines += _signal(marker, words.strip(), width - 2, palette)
    lines += markdown(rest, width - 2, palette, streaming=streaming)
    if entry.state == "cut":
        lines.append([span("(cut short)", aside)])
    return indent(lines, span("  "))


def _fence_json(text: str, streaming: bool) -> str:
    """An answer under a schema is JSON, which Markdown would garble."""
    if not re.match(r'\s*(\[\s*)?\{\s*"', text) or len(text) > FOLDED:
        return text
    try:
        text = json.dumps(json.loads(text), indent=2, ensure_ascii=False)
    except (ValueError, RecursionError):
        if not streaming:
            return text
    return f"{fence_for(text)}json\n{text}"


def _signal(marker: str, words: str, width: int, palette: Palette) -> list[Line]:
    glyph, colour = {
        AgentSignals.STATUS: ("·", palette.muted),
        AgentSignals.TASK: ("✓", palette.good),
        AgentSignals.NOTICE: ("!", palette.warn),
        AgentSignals.ABORT: ("✗", palette.bad),
    }[AgentSignals(marker)]
    return indent(prose(words, width - 2, colour), span(f"{glyph} ", f"bold {colour}"))


def _tool(entry: ToolEntry, width: int, palette: Palette, unfolded: bool) -> list[Line]:
    glyph, colour = palette.mark(entry.status)
    outcome = _outcome(entry, palette)
    title = Text.assemble(
        (f"{glyph} ", colour),
        (one_line(entry.name, 40), "bold"),
        (f" {call_subject(entry.arguments, 300)}", palette.link),
    )
    head = clip(title, width - outcome.cell_len) + clip(outcome, width)
    inner = width - 4
    body = _whole(entry, inner, palette) if unfolded else _gist(entry, inner, palette)
    bar = span("  │ ", palette.faint)
    return [head, *indent(body, bar, bar)]


def _outcome(entry: ToolEntry, palette: Palette) -> Text:
    if words := call_outcome(entry):
        return Text.assemble((f"  {words}", palette.mark(entry.status)[1]))
    if is_diff(entry.preview):
        added, removed = diff_counts(entry.preview)
        return Text.assemble((f"  +{added}", palette.good), (f" -{removed}", palette.bad))
    if entry.status == "ok" and (found := _found(entry)):
        return Text.assemble((f"  {found}", palette.muted))
    return Text()


def _found(entry: ToolEntry) -> str:
    """How much a read or a search turned up."""
    if (found := entry.found) and found.count:
        return count(found.count, found.unit) + " and more" * found.more
    return "nothing found" if found and entry.category == "search" else ""


def _task_at_hand(entry: ToolEntry, width: int, palette: Palette) -> list[Line]:
    """The side pane has the whole list, but a narrow screen has no side pane."""
    tasks = entry.arguments.get("tasks")
    for number, task in enumerate(tasks if isinstance(tasks, list) else (), 1):
        if isinstance(task, dict) and task.get("status") == "in_progress" and task.get("text"):
            now = one_line(f"{number}. {task['text']}", 300)
            return [clip(Text.assemble((now, palette.muted)), width)]
    return []


def _gist(entry: ToolEntry, width: int, palette: Palette) -> list[Line]:
    if is_diff(entry.preview) and entry.status not in (*_TROUBLE, "asking"):
        start = "\n".join(entry.preview[:FOLDED].split("\n")[:20])
        return _head(diff(start, width, palette, longest=300), 12, palette)
    if entry.category == "plan" and entry.status == "ok":
        return _task_at_hand(entry, width, palette)
    output = entry.output.rstrip()
    if not output or (entry.category in _QUIET and entry.status not in _TROUBLE):
        return []
    # Five lines take no more room than four and a count.
    kept = 5 if output.count("\n") == 4 else 4
    lines = [as_redrawn(line) for line in output[-4000:].split("\n")[-kept:]]
    lines = [re.sub(r"(?<=\S)  +", "  ", line) if len(line) > width else line for line in lines]
    most = 3 if entry.status in _TROUBLE and not entry.exit_code else 1
    shown = [
        row
        for line in lines
        for row in verbatim(cut(line, most * width), width, palette.muted)[:most]
    ]
    if (hidden := output.count("\n") + 1 - len(lines)) > 0:
        # Of a running call only the end is held, so a count would be too low.
        words = "earlier lines" if entry.status == "running" else count(hidden, "earlier line")
        shown.insert(0, [span(f"… {words}", f"italic {palette.muted}")])
    return shown


def _whole(entry: ToolEntry, width: int, palette: Palette) -> list[Line]:
    if is_diff(entry.preview):
        lines = diff(head_and_tail(entry.preview, UNFOLDED), width, palette)
    else:
        given = entry.preview or json.dumps(entry.arguments, ensure_ascii=False)
        lines = verbatim(head_and_tail(given, FOLDED), width, palette.link)
    if decided := entry.permission:
        verb = "Allowed" if decided.granted else "Denied"
        why = f": {decided.reason}" if decided.reason else ""
        lines += prose(f"{verb} by {decided.by}{why}", width, f"italic {palette.muted}")
    if entry.output.strip():
        lines += verbatim(head_and_tail(entry.output, UNFOLDED), width, palette.muted)
    return lines


def _request(entry: RequestEntry, width: int, palette: Palette, unfolded: bool) -> list[Line]:
    request = entry.request
    lines: list[Line] = []
    for question in request.questions:
        lines += prose(question.prompt, width - 2, "bold", 3000)
        if entry.settlement or question is request.questions[-1]:
            colour = palette.link if entry.settlement else palette.warn
            said = prose(describe_answer(entry, question.id), width - 4, colour)
            lines += indent(said, span("↳ ", palette.muted))
    if unfolded and request.detail:
        lines += verbatim(head_and_tail(request.detail, FOLDED), width - 2, palette.muted)
    return indent(lines, span("? ", f"bold {palette.warn}"))


def _step(entry: StepEntry, width: int, palette: Palette) -> list[Line]:
    glyph, colour = palette.mark(entry.status)
    opens = entry.status in ("started", "repeated")
    words = entry.detail or ("" if opens else "done" if entry.status == "success" else entry.status)
    title = Text.assemble(
        (f"{glyph} ", colour),
        (one_line(entry.actor), f"bold {colour}" if opens else colour),
        (f"  {one_line(words, 200)}" if words else "", palette.muted),
    )
    if opens:
        title.append(" " + "─" * max(width - title.cell_len - 1, 0), palette.faint)
    elif entry.status == "failed" and title.cell_len > width:
        why = indent(prose(entry.detail, width - 2, palette.muted, 2000), span("  "))
        return [clip(title[: len(one_line(entry.actor)) + 2], width), *why]
    return [clip(title, width)]


def _notice(entry: NoticeEntry, width: int, palette: Palette, unfolded: bool) -> list[Line]:
    if entry.topic == "outro":
        return indent(markdown(head_and_tail(entry.text, FOLDED), width - 2, palette), span("  "))
    glyph, colour = {
        "info": ("·", palette.muted),
        "warning": ("!", palette.warn),
        "error": ("✗", palette.bad),
    }[entry.level]
    lines = prose(entry.text.rstrip(), width - 2, colour, UNFOLDED if unfolded else 6000)
    if entry.detail and unfolded:
        lines += prose(entry.detail.rstrip(), width - 2, palette.muted)
    return indent(lines, span(f"{glyph} ", f"bold {colour}"))
