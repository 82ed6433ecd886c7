"""What a transcript is made of. Text is verbatim: whoever shows it makes it safe."""

import json
from typing import Literal, TypeAlias

from attrs import Factory, evolve

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.messages import ToolCategory
from playbill_events.requests import RequestAnswered, RequestOpened, Settlement
from playbill_events.tools import Found, PermissionDecided
from playbill_projections.marks import mark_of
from playbill_projections.text import count, one_line, spell_answer

CallStatus: TypeAlias = Literal[
    "pending", "asking", "running",
    "ok", "error", "timeout", "cancelled", "unknown", "denied", "invalid",
]  # fmt: skip


@frozen
class _Placed:
    """Where in the log an entry stands."""

    seq: int
    """The event that began the entry. The calls of one reply share it."""
    time: str
    actor: str


@frozen
class UserEntry(_Placed):
    """Something that an agent was told."""

    text: str
    origin: Literal["person", "prompt"] = "person"
    """A `prompt` came from a step, a parent agent, a trigger or the code that started the run."""
    source: str = ""
    images: int = 0
    typed: str = ""
    """With files `attached`, the text without them."""
    attached: tuple[str, ...] = ()
    kind: Literal["user"] = "user"


@frozen
class AssistantEntry(_Placed):
    """A model's reply, without its calls."""

    text: str = ""
    thinking: str = ""
    state: Literal["streaming", "done", "cut"] = "done"
    """A `cut` reply never arrived whole, and the model is not shown it again."""
    kind: Literal["assistant"] = "assistant"


@frozen
class ToolEntry(_Placed):
    """A tool call, or a step's own command or call, from its start to its result."""

    call_id: str
    name: str
    arguments: dict[str, Json] = Factory(dict)
    status: CallStatus = "pending"
    """A command that exits with any code but 0 is an `error`."""
    preview: str = ""
    """The command or diff that a person would be shown."""
    permission: PermissionDecided | None = None
    output: str = ""
    """What the model was told; while the call runs, the end of what it has printed."""
    exit_code: int | None = None
    category: ToolCategory = "other"
    found: Found | None = None
    kind: Literal["tool"] = "tool"


@frozen
class RequestEntry(_Placed):
    """A permission for a known call has no entry of its own: its ToolEntry shows it."""

    request: RequestOpened
    settlement: Settlement | None = None
    kind: Literal["request"] = "request"


@frozen
class StepEntry(_Placed):
    """A step began or ended; `actor` is its path."""

    status: str
    """`started`, `repeated`, or how it ended."""
    detail: str = ""
    kind: Literal["step"] = "step"


@frozen
class NoticeEntry(_Placed):
    """A remark of Playbill's own."""

    text: str
    topic: Literal["note", "retry", "compaction", "turn", "run", "files", "outro"] = "note"
    level: Literal["info", "warning", "error"] = "info"
    detail: str = ""
    """More than is worth showing at first, such as a summary or a traceback."""
    kind: Literal["notice"] = "notice"


Entry: TypeAlias = UserEntry | AssistantEntry | ToolEntry | RequestEntry | StepEntry | NoticeEntry
Key: TypeAlias = tuple[int, str]

_SUBJECTS = ("command", "pattern", "path", "file_path", "name", "prompt", "query", "url")


def key_of(entry: Entry) -> Key:
    """What stays the same as an entry changes."""
    return entry.seq, entry.call_id if isinstance(entry, ToolEntry) else entry.kind


def as_it_stands(entry: Entry, run_status: str) -> Entry:
    """A crash logs nothing, so whoever knows of one passes the entries through here."""
    if run_status == "crashed" and isinstance(entry, ToolEntry):
        return evolve(entry, status=stopped_status(entry, "unknown"))
    if run_status == "crashed" and isinstance(entry, AssistantEntry) and entry.state == "streaming":
        return evolve(entry, state="cut")
    return entry


def stopped_status(call: ToolEntry, cut_short: CallStatus) -> CallStatus:
    """Once its run has stopped. A call that only waits for a person or an agent loses no work."""
    if call.status != "running":
        return call.status
    return "pending" if call.category in ("query", "delegate") else cut_short


def call_outcome(call: ToolEntry) -> str:
    """Words for a call that has not gone well; none for any other."""
    if call.status == "error" and call.exit_code:
        return f"exit {call.exit_code}"
    mark = mark_of(call.status)
    return mark.words if mark.tone in ("bad", "warn") else ""


def describe_permission(call: ToolEntry) -> str:
    """To stand after `call_outcome`, whose word it does not repeat."""
    if not (given := call.permission):
        return ""
    verdict = "" if call.status == "denied" and not given.granted else "denied "
    return f"{'allowed ' if given.granted else verdict}by {one_line(given.by)}"


def call_subject(arguments: dict[str, Json], width: int = 100) -> str:
    """What a call is about, on one safe line."""
    key = next((key for key in _SUBJECTS if isinstance(arguments.get(key), str)), None)
    if key == "pattern" and isinstance(place := arguments.get("path"), str):
        return one_line(f"{arguments[key]} in {place}", width)
    if key:
        return one_line(arguments[key], width)
    for plural, noun in (("questions", "question"), ("tasks", "task")):
        if isinstance(items := arguments.get(plural), list):
            return count(len(items), noun)
    return one_line(json.dumps(arguments, ensure_ascii=False), width) if arguments else ""


def describe_call(name: str, arguments: dict[str, Json], width: int = 100) -> str:
    """A call on one safe line, such as `shell pytest -q`."""
    return one_line(f"{name} {call_subject(arguments, width)}", width)


def describe_answer(entry: RequestEntry, question: str | None = None) -> str:
    """How a request, or one question of it, was settled, on one safe line."""
    settlement = entry.settlement
    if settlement is None:
        return f"waiting for {'a larger budget' if entry.request.kind == 'budget' else 'an answer'}"
    if not isinstance(settlement, RequestAnswered):
        return settlement.reason
    said = "; ".join(
        spell_answer(v) for key, v in settlement.values.items() if question in (None, key)
    )
    reason = f": {settlement.reason}" if settlement.reason else ""
    return one_line(f"{said}{reason}" + (f" ({settlement.by})" if settlement.by else ""), 400)
