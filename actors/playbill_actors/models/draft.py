"""What every back end needs to put a reply together: tool calls, and a guess at usage."""

import json
import math

from playbill_actors.config.reading import refuse_number
from playbill_actors.models.protocol import ModelRequest
from playbill_events.base import Json
from playbill_events.messages import AssistantMessage, Message, ToolCall, Usage

CHARACTERS_A_TOKEN = 4
MAX_DEPTH = 100


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else refuse_number(text)


# Small models put raw line breaks in strings. NaN would make the history invalid JSON.
_decode = json.JSONDecoder(strict=False, parse_constant=refuse_number, parse_float=_finite).decode


def tool_call(call_id: str, name: str, arguments: str, opaque: Json = None) -> ToolCall:
    """Empty arguments mean none. Any others that are no JSON object are kept as `broken`."""
    try:
        parsed = _decode(arguments) if arguments.strip() not in ("", "null") else {}
    except (ValueError, RecursionError):
        parsed = None
    if isinstance(parsed, dict) and not _too_deep(parsed, MAX_DEPTH):
        return ToolCall(call_id, name, parsed, opaque=opaque)
    return ToolCall(call_id, name, {}, arguments, opaque)


def _too_deep(value: Json, allowed: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return allowed == 0 or any(_too_deep(item, allowed - 1) for item in items)


class Gauge:
    """Guesses usage where no server reports it, so that budgets and compaction still work."""

    def __init__(self) -> None:
        self._counted: list[Message] = []
        self._size = 0

    def estimate(self, request: ModelRequest, reply: AssistantMessage) -> Usage:
        messages = list(request.messages)
        if messages[: len(self._counted)] != self._counted:
            self._counted, self._size = [], 0
        self._size += sum(map(_characters, messages[len(self._counted) :]))
        self._counted = messages
        sent = self._size + len(request.system)
        received = _characters(reply) + len(reply.thinking)
        return Usage(-(-sent // CHARACTERS_A_TOKEN), -(-received // CHARACTERS_A_TOKEN))


def _characters(message: Message) -> int:
    calls = message.calls if isinstance(message, AssistantMessage) else ()
    return len(message.text) + sum(len(call.name) + len(str(call.arguments)) for call in calls)
