"""When a conversation is summarised, what the summariser is shown, and what is kept."""

import json

from playbill_actors.agent.conversation import CHARACTERS_PER_TOKEN, estimate
from playbill_actors.agent.state import AgentState
from playbill_events.agent import ContextCompacted
from playbill_events.messages import AssistantMessage, Message, ToolResult, UserMessage
from playbill_projections.text import head_and_tail

FULL = 0.8
"""The share of the context window at which to compact; the rest is room for the reply."""

KEPT = 0.15

SYSTEM = """\
You write hand-over notes. You are shown the transcript of a coding agent whose context is \
full; it will go on from your note alone. Cover, with exact names, paths and commands:
1. What was asked, and every constraint or preference stated.
2. What has been done and found, including what failed and why.
3. Which files were changed, and how.
4. What remains, and the very next step.
Report only what the transcript shows. Reply with the note and nothing else."""


def is_due(agent: AgentState) -> bool:
    assert agent.brief and agent.turn
    if agent.brief.delegated or len(agent.conversation.messages) < 2:
        return False
    if agent.turn.must_compact or (agent.turn.fault and agent.turn.fault.kind == "overflow"):
        return True
    grown = len(agent.conversation.messages) > agent.compacted_to
    used = agent.brief_tokens + agent.conversation.tokens
    return grown and agent.owes_reply and used > agent.brief.context_window * FULL


def summary_request(agent: AgentState) -> UserMessage:
    """The conversation as one text that fits the window, and half that after each overflow."""
    assert agent.brief and agent.turn
    messages = agent.conversation.messages
    room = agent.brief.context_window * CHARACTERS_PER_TOKEN // 2
    parts = [_narrate(message, max(room // len(messages), 1000)) for message in messages]
    story = "\n\n".join(parts)
    return UserMessage(head_and_tail(story, min(room, len(story)) >> agent.turn.overflows))


def compacted(agent: AgentState, summary: str) -> ContextCompacted:
    assert agent.brief and agent.turn
    room = agent.brief.context_window * CHARACTERS_PER_TOKEN // 8
    text = (
        "The conversation so far was summarised to free space.\n\n"
        f"The request being worked on:\n{head_and_tail(agent.task, room)}\n\n"
        f"The summary:\n{head_and_tail(summary, 2 * room)}"
    )
    allowance = 0 if agent.turn.overflows else int(agent.brief.context_window * KEPT)
    return ContextCompacted(text, _tail(agent.conversation.messages, allowance))


def _tail(messages: list[Message], allowance: int) -> int:
    """How many of the last messages fit, never parting a result from its call."""
    kept = 0
    for count, message in enumerate(reversed(messages[1:]), 1):
        allowance -= estimate(message)
        if allowance < 0:
            break
        if not isinstance(message, ToolResult):
            kept = count
    return kept


def _narrate(message: Message, limit: int) -> str:
    match message:
        case UserMessage(text):
            return f"USER:\n{text}"
        case AssistantMessage(text, calls):
            made = [f"{call.name} {json.dumps(call.arguments)}" for call in calls]
            return "\n".join(["AGENT:", text, *(head_and_tail(call, limit) for call in made)])
        case ToolResult(_, name, text):
            return f"RESULT OF {name}:\n{head_and_tail(text, limit)}"
