"""What a run asked for and did not get: questions that nobody answered, and denied calls."""

from collections.abc import Sequence
from typing import Literal

from attrs import Factory, evolve

from playbill_events.base import Event
from playbill_events.classes import define, frozen
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.tools import PermissionDecided
from playbill_projections.text import WITHHELD, head_and_tail, one_line

MAX_TEXT = 1000


@frozen
class Unmet:
    """A question that nobody answered, or a call that was denied."""

    kind: Literal["question", "permission"]
    text: str
    """The question, or the call as a rule would name it."""
    by: str = "nobody"
    """Who denied the call: `nobody`, `rule`, `policy`, `hook`, `read-only`, or who answered."""

    @property
    def label(self) -> str:
        if self.kind == "question":
            return "Not answered"
        return _DENIED.get(self.by, f"Denied by {self.by}")


_DENIED = {
    "nobody": "Denied, as nobody answered",
    "rule": "Denied by a rule",
    "policy": "Denied by the policy",
    "hook": "Denied by a hook",
    "read-only": "Denied in read-only mode",
}


@define
class UnmetNeeds:
    """Lists each need once, and drops it if the run gets the same thing later."""

    needs: dict[str, Unmet] = Factory(dict)
    asked: dict[str, tuple[Unmet, ...]] = Factory(dict)
    """By open request, what goes unmet if it gets no answer."""

    @property
    def all(self) -> tuple[Unmet, ...]:
        return tuple(self.needs.values())

    def evolve(self, event: Event) -> None:
        match event:
            case PermissionDecided():
                need = Unmet("permission", event.subject, event.by)
                self._settle(need, event.call_id, met=event.granted)
            case RequestOpened(kind="question"):
                # A question's default is its answer for when nobody is there.
                prompts = (q.prompt for q in event.questions if q.default is None)
                self.asked[event.id] = tuple(
                    Unmet("question", head_and_tail(prompt, MAX_TEXT)) for prompt in prompts
                )
            case RequestOpened(kind="permission", call_id=""):
                # A step's own request is followed by no `PermissionDecided`.
                self.asked[event.id] = (Unmet("permission", event.questions[0].prompt),)
            case RequestAnswered():
                for need in self.asked.pop(event.id, ()):
                    met = need.kind == "question" or event.approved
                    self._settle(evolve(need, by=event.by), event.id, met=met)
            case RequestClosed():
                for number, need in enumerate(self.asked.pop(event.id, ())):
                    if event.reason != "withdrawn":
                        self._settle(need, f"{event.id} {number}", met=False)

    def _settle(self, need: Unmet, source: str, *, met: bool) -> None:
        # In an export without content, equal texts do not make two needs the same.
        key = f"{need.kind} {source if need.text == WITHHELD else need.text}"
        if met:
            self.needs.pop(key, None)
        else:
            self.needs[key] = need


def unmet_lines(unmet: Sequence[Unmet], most: int) -> list[str]:
    """A line for each, safe for a terminal. Questions come first, so that a cut keeps them."""
    ordered = sorted(unmet, key=lambda need: need.kind != "question")
    lines = [one_line(f"{need.label}: {need.text}", 500) for need in ordered[:most]]
    if len(unmet) > most:
        lines.append(f"And {len(unmet) - most:,} more; `show --json` has them all.")
    return lines
