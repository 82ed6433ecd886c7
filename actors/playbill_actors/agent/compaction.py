"""When a conversation is summarised, what the summariser is shown, and what is kept."""

import json
from collections.abc import Iterator

from attrs import evolve

from playbill_actors.agent.conversation import CHARACTERS_PER_TOKEN, estimate
from playbill_actors.agent.state import AgentState
from playbill_actors.models.repairing import answered
from playbill_events.agent import ContextCompacted, ContextTrimmed, ModelReplied
from playbill_events.behaviour import Change
from playbill_events.messages import AssistantMessage, Message, ToolResult, UserMessage
from playbill_events.repairs import Repair, RequestRepaired
from playbill_projections.text import head_and_tail, one_line

FULL = 0.8
"""The share of the context window at which to compact; the rest is room for the reply."""

KEPT = 0.15

MAX_SUMMARIES = 3
"""After so many bad ones, an excerpt of the transcript stands in."""

SYSTEM = """\
You write hand-over notes. You are shown the transcript of a coding agent whose context is \
full; it will go on from your note alone. Cover, with exact names, paths and commands:
1. What was asked, and every constraint or preference stated.
2. What has been done and found, including what failed and why.
3. Which files were changed, and how.
4. What remains, and the very next step.
Report only what the transcript shows. Reply with the note and nothing else."""

_ASK_AGAIN = (
    "The transcript ends here. Your last note was empty or cut short. Write the note now, in at "
    "most {words} words."
)
_NO_SUMMARY = "No summary could be had, so here are the two ends of the transcript"
_UNSEEN = (
    "You have not seen the results of your last calls, because there was no room for them. The "
    "calls were made, so do not repeat one that changes something. Read what you still need in "
    "smaller parts, and less at a time"
)


def is_due(agent: AgentState) -> bool:
    assert agent.brief and agent.turn
    # A summary that is still too long can be summarised again, but a person's message cannot.
    shrinks = agent.compacted and agent.run.has(Change.COMPACTION_KEEPS_WHAT_IS_KNOWN)
    if agent.brief.delegated or len(agent.conversation.messages) < 2 - shrinks:
        return False
    if agent.turn.must_compact or (agent.turn.fault and agent.turn.fault.kind == "overflow"):
        return True
    grown = len(agent.conversation.messages) > agent.compacted_to
    used = agent.brief_tokens + agent.conversation.tokens
    limit = agent.brief.context_window * FULL
    return grown and agent.owes_reply and (used > limit or agent.trimming.is_outgrown(used, limit))


def trim_first(agent: AgentState) -> ContextTrimmed | None:
    """A request that is being repaired, or that a person wants summarised, is left as it is."""
    assert agent.brief and agent.turn
    brief, turn = agent.brief, agent.turn
    if brief.delegated or turn.must_compact or turn.ladder.model:
        return None
    if not agent.run.has(Change.OLD_OUTPUT_IS_TRIMMED):
        return None
    used = agent.brief_tokens + agent.conversation.tokens
    if agent.trimming.is_outgrown(used, brief.context_window * FULL):
        return None
    return agent.trimming.decide(used, brief.context_window, full=is_due(agent))


def summary_request(agent: AgentState) -> UserMessage:
    """The conversation as one text that fits the window, and half that after each refusal."""
    assert agent.brief and agent.turn
    turn, room = agent.turn, agent.brief.context_window * CHARACTERS_PER_TOKEN // 2
    # What a server's filter objects to has most likely come from a tool.
    story = _story(agent.conversation.messages, room, results=turn.ladder.summaries < 3)
    text = head_and_tail(story, min(room, len(story)) >> turn.overflows + turn.ladder.summaries)
    if turn.bad_summaries:
        text += "\n\n" + _ASK_AGAIN.format(words=1000 >> turn.bad_summaries)
    return UserMessage(text)


def after_summary(agent: AgentState, reply: ModelReplied) -> ContextCompacted | RequestRepaired:
    assert agent.brief and agent.turn
    summary, whole = reply.message.text, reply.stop == "end"
    if (whole and summary.strip()) or not agent.run.has(Change.BAD_SUMMARY_IS_ASKED_AGAIN):
        return _compacted(agent, "The summary", summary)
    if agent.turn.bad_summaries + 1 < MAX_SUMMARIES:
        return RequestRepaired((Repair("new-summary"),))
    story = _story(agent.conversation.messages, 2 * _room(agent))
    return evolve(_compacted(agent, _NO_SUMMARY, story), excerpt=True)


def _room(agent: AgentState) -> int:
    """It shrinks if the last compaction did not get the request taken."""
    assert agent.brief and agent.turn
    room = agent.brief.context_window * CHARACTERS_PER_TOKEN // 8
    if agent.run.has(Change.COMPACTION_KEEPS_WHAT_IS_KNOWN) and agent.turn.compactions:
        return min(room, max(room >> 2 * agent.turn.compactions, 1000))
    return room


def _compacted(agent: AgentState, title: str, summary: str) -> ContextCompacted:
    assert agent.brief and agent.turn
    messages, window, room = agent.conversation.messages, agent.brief.context_window, _room(agent)
    lead = "The conversation so far was summarised to free space."
    summary = f"{title}:\n{head_and_tail(summary, 2 * room)}"
    if not agent.run.has(Change.COMPACTION_KEEPS_WHAT_IS_KNOWN):
        request = f"The request being worked on:\n{head_and_tail(agent.task, room)}"
        allowance = 0 if agent.turn.overflows else int(window * KEPT)
        return ContextCompacted(f"{lead}\n\n{request}\n\n{summary}", _tail(messages, allowance))
    from playbill_actors.agent.carried import carried

    text = "\n\n".join([lead, *carried(agent, room), summary])
    seen, kept = answered(messages), 0
    if not agent.repairs.refused:
        # What the model has yet to see may take all the room that there is.
        free = int(window * FULL) - agent.brief_tokens - estimate(UserMessage(text))
        needed = sum(map(estimate, messages[max(seen - 1, 1) :])) if messages[seen:] else 0
        kept = _tail(messages, max(int(window * KEPT), needed if needed <= free else 0))
    unseen = _unseen(agent, messages[: len(messages) - kept], seen, room)
    return ContextCompacted("\n\n".join([text, *unseen]), kept)


def _unseen(agent: AgentState, dropped: list[Message], seen: int, room: int) -> Iterator[str]:
    """Tell of what is dropped before the model has seen it."""
    last = dropped[seen - 1] if 0 < seen < len(dropped) else None
    if isinstance(last, AssistantMessage) and last.calls:
        calls = (
            f"- {call.name} {one_line(json.dumps(call.arguments), 200)}" for call in last.calls
        )
        yield f"{_UNSEEN}:\n" + head_and_tail("\n".join(calls), room // 2)
    asked = tuple(agent.known.requests[-20:])
    news = [
        each.text
        for each in dropped[max(seen, 1) :]
        if isinstance(each, UserMessage) and not each.text.startswith(asked)
    ]
    if news:
        yield "Messages that you have not seen:\n" + head_and_tail("\n\n".join(news), room // 2)


def _story(messages: list[Message], room: int, *, results: bool = True) -> str:
    limit = max(room // len(messages), 1000)
    shown = (each for each in messages if results or not isinstance(each, ToolResult))
    return "\n\n".join(_narrate(message, limit) for message in shown)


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
