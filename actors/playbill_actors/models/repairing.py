"""What each repair does to a request. These are pure functions."""

from collections.abc import Callable, Iterator, Sequence
from hashlib import sha256

from attrs import evolve

from playbill_actors.models.protocol import ModelRequest
from playbill_events.messages import AssistantMessage, Image, Message, ToolResult, UserMessage
from playbill_events.repairs import Repair, RepairKind

_NO_IMAGE = (
    "[An image was left out here, because the model's server refused the request with it. It may "
    "be too large, or one too many. If you need it, try a smaller copy.]"
)
_NUDGE = "Your reply held neither an answer nor a tool call. Make the next call, or answer."


def repaired(request: ModelRequest) -> ModelRequest:
    """The request as it is sent."""
    if not (repairs := request.repairs + request.trial):
        return request
    kinds = {repair.kind for repair in repairs}
    left_out = {name for repair in repairs for name in repair.tools}
    tools = [tool for tool in request.tools if tool.name not in left_out]
    if "schemas" in kinds:
        from playbill_actors.models.plain_schemas import plain_schema

        tools = [evolve(tool, parameters=plain_schema(tool.parameters)) for tool in tools]
    messages = edited(request.messages, repairs)
    if "roles" in kinds:
        messages = _in_strict_order(messages)
    if "drop-reasoning" in kinds:
        messages = list(map(_without_reasoning, messages))
    if "add-reasoning" in kinds:
        messages = [_with_reasoning(message, request.model) for message in messages]
    return evolve(request, tools=tuple(tools), messages=messages)


def edited(messages: Sequence[Message], repairs: Sequence[Repair]) -> list[Message]:
    """The conversation after those repairs that are among `EDITS`."""
    result = list(messages)
    for repair in repairs:
        if edit := EDITS.get(repair.kind):
            result = edit(result, answered(result))
    return result


def answered(messages: Sequence[Message]) -> int:
    """How many messages there are up to the model's last reply. It has not seen the others."""
    places = range(len(messages), 0, -1)
    return next((n for n in places if isinstance(messages[n - 1], AssistantMessage)), 0)


def _without_images(messages: list[Message]) -> list[Message]:
    return [
        message
        if isinstance(message, AssistantMessage) or not message.images
        else evolve(message, text=f"{message.text}\n{_NO_IMAGE}".lstrip(), images=())
        for message in messages
    ]


EDITS: dict[RepairKind, Callable[[list[Message], int], list[Message]]] = {
    "old-images": lambda messages, n: _without_images(messages[:n]) + messages[n:],
    "new-images": lambda messages, n: messages[:n] + _without_images(messages[n:]),
    "images": lambda messages, n: _without_images(messages),
    "nudge": lambda messages, n: [*messages, UserMessage(_NUDGE)],
}
"""Repairs that change the messages so far, once. So a later image is shown as usual."""

STANDING: frozenset[RepairKind] = frozenset(
    {"add-reasoning", "drop-reasoning", "roles", "schemas", "tools"}
)
"""Repairs that suit a request to its server, and so go with every later call to that model."""


def _without_reasoning(message: Message) -> Message:
    # A dialect sends opaque fields only to the model that made them.
    return evolve(message, origin="") if isinstance(message, AssistantMessage) else message


def _with_reasoning(message: Message, model: str) -> Message:
    if not isinstance(message, AssistantMessage):
        return message
    if message.origin != model:
        calls = tuple(evolve(call, opaque=None) for call in message.calls)
        message = AssistantMessage(message.text, calls, origin=model)
    # Some servers take an empty field for a missing one.
    field = {"reasoning_content": message.thinking or " "}
    return evolve(message, opaque=field | (message.opaque or {}))


def _in_strict_order(messages: list[Message]) -> list[Message]:
    """User and model take turns, and only the model speaks after a result."""
    result: list[Message] = []
    for message in _with_images_apart(messages):
        match result[-1] if result else None, message:
            case UserMessage() as last, UserMessage(text, images):
                result[-1] = UserMessage(f"{last.text}\n\n{text}", last.images + images)
                continue
            case ToolResult(), UserMessage():
                result.append(AssistantMessage("I have the results."))
            case AssistantMessage(), AssistantMessage():
                result.append(UserMessage("Go on."))
        result.append(_with_short_ids(message))
    return result


def _with_images_apart(messages: list[Message]) -> Iterator[Message]:
    """Chat Completions shows the images of results in a message of the user's."""
    images: tuple[Image, ...] = ()
    for message, following in zip(messages, [*messages[1:], None], strict=True):
        if isinstance(message, ToolResult) and message.images:
            images, message = images + message.images, evolve(message, images=())
        yield message
        if images and not isinstance(following, ToolResult):
            yield UserMessage("The images from those results.", images)
            images = ()


def _with_short_ids(message: Message) -> Message:
    if isinstance(message, ToolResult):
        return evolve(message, call_id=_short(message.call_id))
    if isinstance(message, AssistantMessage):
        return evolve(message, calls=tuple(evolve(c, id=_short(c.id)) for c in message.calls))
    return message


def _short(call_id: str) -> str:
    """Mistral's models take exactly nine letters or digits."""
    return sha256(call_id.encode(errors="replace")).hexdigest()[:9]
