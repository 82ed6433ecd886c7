"""Every question, gate and permission of a run, with who decided it."""

from collections.abc import Iterator

from playbill_events.base import Record
from playbill_events.classes import frozen
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.tools import PermissionDecided
from playbill_projections.text import spell_answer

DECIDING_TYPES = frozenset(
    cls.TYPE for cls in (RequestOpened, RequestAnswered, RequestClosed, PermissionDecided)
)


@frozen
class Decision:
    """A request or a permission, and how it was settled."""

    seq: int
    time: str
    actor: str
    kind: str
    """A request's kind, or `request` where the event that opened it was left out."""
    subject: str
    outcome: str
    """`approved`, `declined`, `answered`, `pending`, or why it closed with no answer."""
    by: str = ""
    answer: str = ""
    """What was answered, or the reason or rule that came with a yes or no."""
    evidence: str = ""


class Decisions:
    """A permission that a person was asked for is one decision, though it has two endings."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[Record, RequestOpened]] = {}
        self._answered: set[str] = set()

    def evolve(self, record: Record) -> Decision | None:
        event = record.event
        if isinstance(event, PermissionDecided):
            return self._permission(record, event)
        if isinstance(event, RequestOpened):
            self._open[event.id] = (record, event)
        elif isinstance(event, RequestAnswered | RequestClosed):
            return self._settlement(record, event)
        return None

    def pending(self) -> Iterator[Decision]:
        for record, request in self._open.values():
            yield Decision(*_place(record), request.kind, _subject(request), "pending")

    def _permission(self, record: Record, event: PermissionDecided) -> Decision | None:
        if event.call_id in self._answered:
            self._answered.remove(event.call_id)
            return None
        outcome = "approved" if event.granted else "declined"
        place = _place(record)
        return Decision(*place, "permission", event.subject, outcome, event.by, event.reason)

    def _settlement(
        self, record: Record, event: RequestAnswered | RequestClosed
    ) -> Decision | None:
        _, request = self._open.pop(event.id, (None, None))
        about = (request.kind, _subject(request)) if request else ("request", event.id)
        permission = request is not None and request.kind == "permission"
        if isinstance(event, RequestClosed):
            if permission and event.reason == "unanswered":
                return None  # The denial that follows says so, and names the flag that allows it.
            return Decision(*_place(record), *about, event.reason)
        if request and permission:
            self._answered.add(request.call_id)
        values = event.values.values()
        if about[0] != "question" and all(isinstance(value, bool) for value in values):
            outcome, answer = "approved" if event.approved else "declined", event.reason
        else:
            outcome, answer = "answered", "; ".join(map(spell_answer, values))
        return Decision(*_place(record), *about, outcome, event.by, answer, event.evidence)


def _place(record: Record) -> tuple[int, str, str]:
    return record.seq, record.time, record.actor


def _subject(request: RequestOpened) -> str:
    return " ".join(question.prompt for question in request.questions)
