"""Reads the event that set a workflow off. Its text decides only whether anything is done."""

from playbill_actors.forge.client import Post, is_label, login
from playbill_actors.forge.marks import kind_of
from playbill_events.base import Json
from playbill_events.classes import frozen

COMMAND = "/playbill"

_CHANGES = ("opened", "reopened", "synchronize", "synchronized", "ready_for_review")


@frozen
class Trigger:
    """`number` is 0 for an event that is about no issue or pull request, such as a push."""

    number: int = 0
    is_pull: bool = False
    sender: str = ""
    starts: bool = True
    """Whether it asks for work. Otherwise it can only wake a run that there is."""


def trigger_of(name: str, event: Json, label: str) -> Trigger | None:
    """None if the event is none of our business."""
    if not name.startswith(("issue", "pull_request")):
        return Trigger()
    subject, action = event.get("issue") or event["pull_request"], event.get("action")
    is_pull = "issue" not in event or bool(subject.get("pull_request"))
    if said := event.get("comment") or event.get("review"):
        body = said.get("body") or ""
        if action not in ("created", "submitted") or kind_of(Post("", "", body, "")):
            return None
        starts = body.split()[:1] == [COMMAND]
    elif not (
        is_label(event.get("label"), label)
        if action == "labeled"
        else is_pull and action in _CHANGES
    ):
        return None
    else:
        starts = True
    return Trigger(int(subject["number"]), is_pull, login(event["sender"]), starts)
