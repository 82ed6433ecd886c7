"""Which repairs may cure a refused request, and in what order to try them.

The server's words only move a repair forward, so no wording needs to be known. The answer is
logged with the failure, so these patterns can change without a change of behaviour.
"""

import re
from collections.abc import Iterator, Sequence

from playbill_actors.config.built_in_tools import TOOL_NAMES
from playbill_actors.models.protocol import EmptyReply, ModelError, ModelRequest
from playbill_actors.models.repairing import answered, repaired
from playbill_events.messages import AssistantMessage, Message, ToolSpec
from playbill_events.repairs import Repair, RepairKind

MAX_TOOLS = 128
"""What Chat Completions takes."""

_AGAIN = Repair("again")
_SUMMARIES = (Repair("summary"),) * 3
"""Each shows the summariser less."""

_BAD_CALL = re.compile(
    "tool_use_failed|failed_generation|failed to call a function|tool call validation"
    "|(failed to parse|error parsing) tool call",
    re.I,
)
_IMAGE = r"image|\bvision|multi-?modal|pixel"
_HINTS: dict[RepairKind, str] = {
    "add-reasoning": "reasoning.content",
    "drop-reasoning": "reasoning|thinking|thought|signature",
    "roles": r"\broles?\b|alternat|call.?id",
    "schemas": r"schema|function.?declaration|\btools\W+\d",
    "tools": r"\btools\b",
    "old-images": _IMAGE,
    "new-images": _IMAGE,
    "images": _IMAGE,
}


def repairs_for(error: ModelError, request: ModelRequest, *, chat: bool) -> tuple[Repair, ...]:
    """`chat` says that the server speaks Chat Completions."""
    complaint, status = error.clues, error.status
    if isinstance(error, EmptyReply):
        return (_AGAIN, Repair("nudge")) if request.purpose == "turn" else ()
    if error.kind == "overflow" and not request.replies and _has_images(request.messages):
        # There is nothing to summarise yet.
        return (Repair("images"),)
    if not status or error.kind not in ("permanent", "transient"):
        return ()
    if _BAD_CALL.search(complaint):
        # The model wrote one bad call. The history is not at fault.
        return (_AGAIN,) * 5
    # Gateways and local servers also refuse with 404 and 500, which mostly mean something else.
    refused = error.kind == "permanent" and status != 404
    if request.purpose == "compact":
        return (_AGAIN, *_SUMMARIES) if refused else ()
    named = _named(complaint, repaired(request).tools)
    possible = [each for each in _possible(request, named, chat) if each not in request.repairs]

    def is_hinted(repair: Repair) -> bool:
        if named and repair.kind in ("schemas", "tools"):
            return True
        return re.search(_HINTS[repair.kind], complaint, re.I) is not None

    hinted = list(filter(is_hinted, possible))
    if not refused:
        return tuple(hinted) if status in (404, 500) else ()
    others = [repair for repair in possible if repair not in hinted]
    if not request.replies:
        return (*hinted, *others)
    # A fluke must not cost the history anything.
    return (*hinted, _AGAIN, *others, *_SUMMARIES)


def _possible(request: ModelRequest, named: tuple[str, ...], chat: bool) -> Iterator[Repair]:
    """The repairs that would change this request, those that lose least first."""
    messages, left_out = request.messages, {name for each in request.repairs for name in each.tools}
    tools = [tool for tool in request.tools if tool.name not in left_out]
    replies = [message for message in messages if isinstance(message, AssistantMessage)]
    own = [reply for reply in replies if reply.origin == request.model]
    if chat and replies:
        yield Repair("add-reasoning")
    if len(messages) > 1:
        yield Repair("roles")
    if any(reply.opaque or any(call.opaque for call in reply.calls) for reply in own):
        yield Repair("drop-reasoning")
    seen = answered(messages)
    old, new = _has_images(messages[:seen]), _has_images(messages[seen:])
    if old and new:
        yield from (Repair("old-images"), Repair("new-images"))
    if old or new:
        yield Repair("images")
    foreign = tuple(tool.name for tool in tools if _is_foreign(tool))
    if foreign and (excess := len(tools) - MAX_TOOLS) > 0:
        yield Repair("tools", foreign[-excess:])
    if foreign:
        yield Repair("schemas")
        yield from (Repair("tools", names) for names in dict.fromkeys([named, foreign]) if names)


def _has_images(messages: Sequence[Message]) -> bool:
    return any(not isinstance(each, AssistantMessage) and each.images for each in messages)


def _is_foreign(tool: ToolSpec) -> bool:
    return tool.name not in TOOL_NAMES


def _named(complaint: str, tools: Sequence[ToolSpec]) -> tuple[str, ...]:
    """The tools that a complaint points at, by name or by place."""
    words = set(re.findall(r"[\w-]+", complaint))
    places = re.findall(r"(?:tools|declarations)\W{1,3}(\d+)", complaint)
    return tuple(
        tool.name
        for place, tool in enumerate(tools)
        if _is_foreign(tool) and (tool.name in words or str(place) in places)
    )
