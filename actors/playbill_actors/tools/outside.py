"""What the tools of MCP servers and tools in Python share: their code is not ours."""

import json

from attrs import evolve

from playbill_actors.config.reading import IMAGE_TYPES
from playbill_actors.tools.output import clipped
from playbill_actors.tools.protocol import ToolContext, ToolOutcome
from playbill_actors.tools.read_file import MAX_IMAGE
from playbill_events.messages import Image, ToolCall
from playbill_events.tools import Access, ToolInspected, ToolStatus
from playbill_projections.text import head_and_tail

MAX_IMAGES = 8


def inspect_use(call: ToolCall) -> ToolInspected:
    """A call that may do anything: it is judged by the tool's name, and every file is watched."""
    preview = head_and_tail(json.dumps(call.arguments, indent=2, ensure_ascii=False), 20_000)
    return ToolInspected(call.id, "write", (Access("use"),), preview)


def can_show(image: Image) -> bool:
    return image.media_type in IMAGE_TYPES and len(image.data) * 3 <= MAX_IMAGE * 4


def outcome_of(
    context: ToolContext, text: str, images: list[Image], status: ToolStatus = "ok"
) -> ToolOutcome:
    text = text or ("(see the image)" if images else "(no output)")
    return evolve(clipped(context, text, status), images=tuple(images[:MAX_IMAGES]))
