"""What a hook is given: Claude Code's JSON on its input, and a transcript in Claude Code's form."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from attrs import Factory

from playbill_actors.config.hook_tables import CLAUDE_POINTS
from playbill_actors.hooks.claude_terms import input_of, names_of, response_of
from playbill_actors.hooks.rounds import Round
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.messages import AssistantMessage, Message, ToolResult, UserMessage
from playbill_events.settings import AgentSpec, Rules

_EVENTS = {point: name for name, point in CLAUDE_POINTS.items()}


@frozen
class Occasion:
    """Where a hook runs, and for whom."""

    actor: str
    round: Round
    messages: Sequence[Message] = ()
    spec: AgentSpec = AgentSpec()
    has_refused: bool = False
    more: dict[str, Json] = Factory(dict)


def payload(context: RunContext, occasion: Occasion, transcript: Path) -> dict[str, Json]:
    run, spec, directory = context.run, occasion.spec, context.folder(occasion.spec.dir)
    rules, reached = run.settings.rules + spec.rules, occasion.round
    data: dict[str, Json] = {
        "session_id": run.uid,
        "run_id": run.id,
        "transcript_path": str(transcript),
        "cwd": str(directory),
        "permission_mode": _permission_mode(rules),
        "hook_event_name": _EVENTS[reached.on],
    }
    if spec.parent:
        data |= {"agent_id": occasion.actor.rpartition("/")[2], "agent_type": spec.name}
    if reached.call:
        call = context.secrets.as_typed(reached.call)
        given = input_of(call, directory, context.environ.get("HOME", ""))
        data |= {"tool_name": names_of(call)[0], "tool_input": given, "tool_use_id": call.id}
        if reached.result and reached.on == "after_tool":
            data["tool_response"] = response_of(call, given, reached.result)
        elif reached.result:
            data |= {"error": reached.result.output, "is_interrupt": False}
    ending = {"stop_hook_active": occasion.has_refused, "last_assistant_message": reached.text}
    own: dict[str, dict[str, Json]] = {
        "message": {"prompt": reached.text},
        "turn_end": ending,
        "subagent_end": ending | {"agent_transcript_path": str(transcript)},
        "before_compact": {"trigger": reached.subject, "custom_instructions": ""},
        "run_start": {"source": reached.subject},
        "run_end": {"reason": reached.subject},
    }
    return data | own.get(reached.on, {}) | occasion.more


def _permission_mode(rules: Rules) -> str:
    if rules.read_only:
        return "plan"
    return "bypassPermissions" if rules.yes else "acceptEdits" if rules.accept_edits else "default"


def transcript_lines(context: RunContext, occasion: Occasion) -> Iterator[str]:
    """The conversation as the model has it, one message a line."""
    directory = context.folder(occasion.spec.dir)
    shared = {"sessionId": context.run.uid, "cwd": str(directory)}
    for message in occasion.messages:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        said = {"role": role, "content": _content(message, directory)}
        line = {"type": role, "isSidechain": bool(occasion.spec.parent), "message": said}
        yield json.dumps(line | shared, ensure_ascii=False, separators=(",", ":")) + "\n"


def _content(message: Message, directory: Path) -> Json:
    match message:
        case UserMessage(text):
            return text
        case ToolResult(call_id, _, text, is_error):
            result = {"tool_use_id": call_id, "content": text, "is_error": is_error}
            return [{"type": "tool_result", **result}]
        case AssistantMessage(text, calls):
            uses = [
                {"type": "tool_use", "id": c.id, "name": names_of(c)[0]}
                | {"input": input_of(c, directory)}
                for c in calls
            ]
            return [*([{"type": "text", "text": text}] if text else []), *uses]
