"""The words of an event that a search looks through, and how they are compared and quoted."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeAlias

from playbill_events.base import Blob, Event, Json
from playbill_projections.text import printable

if TYPE_CHECKING:
    from playbill_projections.changes import Load

Parts: TypeAlias = Callable[[Any], Json]

# By name, so that comparing a text does not cost the definition of every event.
_PARTS: dict[str, tuple[str, Parts]] = {
    "agent.prompted": ("request", lambda event: event.text),
    "input.received": ("message", lambda event: event.text),
    "prompt.expanded": ("request", lambda event: [event.texts, event.error]),
    "agent.told": ("note", lambda event: event.text),
    "model.replied": ("reply", lambda event: [event.message.text, event.message.thinking]),
    "model.failed": ("error", lambda event: event.message),
    "tool.started": ("call", lambda event: [event.name, event.arguments]),
    "tool.finished": ("output", lambda event: [event.output, event.full]),
    "tool.refused": ("refusal", lambda event: event.output),
    "permission.decided": ("denial", lambda event: "" if event.granted else event.subject),
    "job.ended": ("output", lambda event: event.full),
    "command.started": ("command", lambda event: event.command),
    "command.finished": ("output", lambda event: event.output),
    "call.started": ("call", lambda event: [event.target, event.arguments]),
    "call.finished": ("output", lambda event: [event.value, event.error]),
    "request.opened": ("question", lambda event: [each.prompt for each in event.questions]),
    "request.answered": ("answer", lambda event: [event.values, event.reason]),
    "report.started": ("report", lambda event: event.text),
    "landing.checked": ("output", lambda event: [event.command, event.output]),
    "landing.refused": ("refusal", lambda event: event.reason),
    "run.noted": ("note", lambda event: event.text),
    "actor.crashed": ("error", lambda event: [event.error, event.traceback]),
    "run.finished": ("end", lambda event: [event.reason, event.failure and event.failure.message]),
}
_COLOURS = re.compile(r"\x1b\[[0-?]*[ -/]*[mK]")
_BEFORE, _AFTER = 40, 100


def kind_of(event: Event) -> str:
    """One word for what the event's text is."""
    return _PARTS[event.TYPE][0]


def words_of(event: Event, load: "Load") -> str:
    """Empty for most types. Streamed pieces have none, since a later event holds the whole."""
    found = _PARTS.get(event.TYPE)
    return tidied(" ".join(_strings(found[1](event), load))) if found else ""


def _strings(value: Json, load: "Load") -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Blob):
        yield load(value.id).decode(errors="replace")
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item, load)
    elif type(value) in (int, float):
        yield str(value)


def tidied(text: str) -> str:
    """On one line, with single blanks and no colours, and fit for either database."""
    text = _COLOURS.sub("", text).replace("\0", " ").encode(errors="replace").decode()
    return " ".join(unicodedata.normalize("NFC", text).split())


def excerpt(words: str, wanted: str) -> str | None:
    """The first place where tidied words hold a case-folded text, with some words around it."""
    folded = words.casefold()
    if (start := folded.find(wanted)) < 0:
        return None
    if len(folded) != len(words):
        # Some letters fold to two, as ß does.
        start = [at for at, letter in enumerate(words) for _ in letter.casefold()][start]
    first, last = max(start - _BEFORE, 0), start + len(wanted) + _AFTER
    return "…" * bool(first) + printable(words[first:last]) + "…" * (last < len(words))
