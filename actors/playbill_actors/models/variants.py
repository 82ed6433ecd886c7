"""Where a cloud or a shipped gateway departs from the protocol that it speaks."""

from collections.abc import Callable

from playbill_actors.models.anthropic_messages import Messages
from playbill_actors.models.dialect import Dialect, ReplyReader
from playbill_actors.models.openai_chat import Chat, ChatReader
from playbill_actors.models.protocol import ModelRequest
from playbill_events.base import Json
from playbill_events.messages import AssistantMessage
from playbill_events.repairs import Repair


class VertexMessages(Messages):
    """The model is named in the address, and the version in the body."""

    def headers(self, key: str | None, bearer: bool | None) -> dict[str, str]:
        return {}

    def opening(self) -> dict[str, Json]:
        return {"anthropic_version": "vertex-2023-10-16", "stream": True}


class VertexChat(Chat):
    """A model's name begins with its publisher's."""

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name.removeprefix("google/"), url)

    def options(self, request: ModelRequest) -> dict[str, Json]:
        model = self.name if "/" in self.name else f"google/{self.name}"
        return super().options(request) | {"model": model}


class OpenRouter(Chat):
    """Claude caches a prompt only when asked to."""

    OPTIONAL = Chat.OPTIONAL | {"prompt caching": "cache_control"}

    def effort(self, level: str) -> dict[str, Json]:
        return {"reasoning": {"effort": level}}

    def options(self, request: ModelRequest) -> dict[str, Json]:
        cached = request.purpose == "turn" and "prompt caching" not in self.refused
        mark = {"cache_control": {"type": "ephemeral"}}
        return super().options(request) | (mark if cached and "anthropic/" in self.name else {})


class DeepSeek(Chat):
    """Thinking has a switch of its own, and every earlier reply must come back with some."""

    REPAIRS = (Repair("add-reasoning"),)

    def effort(self, level: str) -> dict[str, Json]:
        if level == "none":
            return {"thinking": {"type": "disabled"}}
        return {"thinking": {"type": "enabled"}, "reasoning_effort": level}


class Mistral(Chat):
    """It is strict about roles, ids and unknown fields, and its thinking is part of the content."""

    REPAIRS = (Repair("roles"),)

    def __init__(self, name: str, url: str) -> None:
        super().__init__(name, url)
        self.refused.add("stream_options")

    def reader(self, stream: Callable[[str, str], None]) -> ReplyReader:
        return _MistralReader(stream)

    def assistant(self, message: AssistantMessage) -> Json:
        item = super().assistant(message)
        if item.pop("thought", False):
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": message.thinking}]}
            said = [{"type": "text", "text": message.text}] if message.text else []
            item["content"] = [thought, *said]
        return item


class _MistralReader(ChatReader):
    def opaque(self) -> Json:
        return {"thought": True} if any(self.thinking) else None


VARIANTS: dict[tuple[str, str], type[Dialect]] = {
    ("vertex", "messages"): VertexMessages,
    ("vertex", "chat"): VertexChat,
    ("openrouter", "chat"): OpenRouter,
    ("deepseek", "chat"): DeepSeek,
    ("mistral", "chat"): Mistral,
}
"""By vendor and dialect."""
