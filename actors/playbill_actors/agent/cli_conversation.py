"""The conversation that a vendor CLI keeps for an agent, and what the CLI does in one call."""

from attrs import Factory

from playbill_events.classes import define
from playbill_events.settings import Binding
from playbill_events.tools import ToolFinished, ToolRefused, ToolStarted
from playbill_projections.text import head_and_tail


@define
class CliConversation:
    """It stays empty for an agent whose model is behind an API."""

    seen: int = 0
    """How many of the agent's messages the CLI has."""
    calls: dict[str, ToolStarted] = Factory(dict)
    """The CLI's own tool calls that have not ended."""
    _link: tuple[Binding, str, str] | None = None
    """The binding and the place in which the conversation is valid, and the CLI's name for it."""
    _story: list[str] = Factory(list)

    def link(self, binding: Binding, place: str, name: str) -> None:
        self._link = binding, place, name

    def unlink(self) -> None:
        self._link = None

    def name_in(self, binding: Binding, place: str) -> str | None:
        return self._link[2] if self._link and self._link[:2] == (binding, place) else None

    def said(self, text: str) -> None:
        self._story.append(text)

    def end_call(self, event: ToolFinished | ToolRefused) -> ToolStarted | None:
        """Returns the call's start, if it had one."""
        began = self.calls.pop(event.call_id, None)
        call = head_and_tail(f"{event.name} {began.arguments if began else ''}", 500)
        self._story.append(f"[{call}: {event.status}]\n{head_and_tail(event.output, 2000)}")
        return began

    def take_story(self) -> str:
        """What the CLI has said and done, as plain text, which any other model can go on from."""
        story, self._story = "\n\n".join(filter(None, self._story)), []
        return story
