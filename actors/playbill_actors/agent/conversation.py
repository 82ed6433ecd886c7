"""The messages that a model sees, with a running digest and an estimate of their size."""

import json
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import takewhile
from operator import is_

from attrs import Factory

from playbill_events.agent import AgentBriefed
from playbill_events.classes import define
from playbill_events.messages import AssistantMessage, Message, ToolResult, UserMessage

CHARACTERS_PER_TOKEN = 3
"""Low on purpose: code is dense, and compacting early is cheaper than overflowing."""

IMAGE_TOKENS = 1500


@define
class Conversation:
    """The messages that an agent's next model call is shown."""

    messages: list[Message] = Factory(list)
    digests: list[str] = Factory(lambda: [""])
    """Of no message, of the first, and so on. They are chained, so each message is hashed once."""
    tokens: int = 0
    """The last size that the model reported, and an estimate of what came after."""
    sizes: list[int] = Factory(list)
    """The estimate of each message."""

    @classmethod
    def of(cls, messages: Iterable[Message]) -> "Conversation":
        conversation = cls()
        for message in messages:
            conversation.add(message)
        return conversation

    @property
    def digest(self) -> str:
        """Only deciding a call asks for it, so a fold that just reads the log hashes nothing."""
        for message in self.messages[len(self.digests) - 1 :]:
            self.digests.append(chained(self.digests[-1], _canonical(message)))
        return self.digests[-1]

    def copy(self) -> "Conversation":
        return Conversation([*self.messages], [*self.digests], self.tokens, [*self.sizes])

    def changed_to(self, messages: Sequence[Message]) -> "Conversation":
        """As `of`, but the messages before the first change are not hashed or sized again."""
        same = sum(takewhile(bool, map(is_, self.messages, messages)))
        kept, sizes = self.messages[:same], self.sizes[:same]
        conversation = Conversation(kept, self.digests[: same + 1], sum(sizes), sizes)
        for message in messages[same:]:
            conversation.add(message)
        return conversation

    def add(self, message: Message) -> None:
        self.messages.append(message)
        self.sizes.append(size := estimate(message))
        self.tokens += size


def chained(digest: str, value: object) -> str:
    return _digest(digest + json.dumps(value))


@define
class BriefMeasure:
    """One for all the agents of a run. In a stored fan-out they have one brief between them."""

    _brief: AgentBriefed | None = None
    _found: tuple[str, int] = ("", 0)

    def of(self, brief: AgentBriefed) -> tuple[str, int]:
        """Its digest, and an estimate of its tokens."""
        if brief is not self._brief:
            tools = [(tool.name, tool.description, tool.parameters) for tool in brief.tools]
            text = brief.system + json.dumps(tools)
            self._brief, self._found = brief, (_digest(text), len(text) // CHARACTERS_PER_TOKEN)
        return self._found


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]


def estimate(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        size = len(message.text)
        for call in message.calls:
            size += len(str(call.arguments))
        return size // CHARACTERS_PER_TOKEN + 4
    return len(message.text) // CHARACTERS_PER_TOKEN + IMAGE_TOKENS * len(message.images) + 4


def _canonical(message: Message) -> object:
    # Spelled out, so that a field added to a message leaves old digests as they were.
    match message:
        case UserMessage(text, images):
            return "user", text, [image.data for image in images]
        case AssistantMessage(text, calls, thinking, opaque):
            made = [(call.id, call.name, call.arguments, call.opaque) for call in calls]
            return "assistant", text, made, thinking, opaque
        case ToolResult(call_id, _, text, is_error, images):
            return "tool", call_id, text, is_error, [image.data for image in images]
