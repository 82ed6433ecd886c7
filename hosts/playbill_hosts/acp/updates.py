"""A run's events as ACP session updates. Loading a session and living it use this same fold."""

import os
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import TypeAlias

from attrs import Factory, evolve

from playbill_events import agent, program, run, tools
from playbill_events.base import Event, Json, Record
from playbill_events.classes import define
from playbill_events.effects import COMMAND
from playbill_events.erasure import TextErased
from playbill_events.files import FileChange, FilesChanged, FileVersion
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.messages import ToolCall
from playbill_events.repairs import RequestRepaired
from playbill_hosts.acp.content import fenced, text_block
from playbill_projections.activity import Activity
from playbill_projections.commands import CLEARED, describe_expansion
from playbill_projections.effects import Effects
from playbill_projections.entries import describe_call
from playbill_projections.erasure import describe_erasure
from playbill_projections.hooks import describe_hook
from playbill_projections.landing import LANDING_TOLD, describe_landing
from playbill_projections.repairs import describe_repair, describe_trim
from playbill_projections.steps import StepTree
from playbill_projections.text import one_line
from playbill_projections.usage import UsageState
from playbill_projections.waits import WAIT_ENDS, countdown, describe_outage, seconds_left

Update: TypeAlias = dict[str, Json]

EDITOR = "editor"
MAX_DIFF = 512 * 1024
MAX_DIFFS = 50
PRINTED = 8000
_KINDS = {"run": "execute", "query": "other", "plan": "think", "delegate": "think"}
"""ACP's words for the categories that it does not name as we do."""
_STEP_STATUS = {"pending": "pending", "running": "in_progress", "waiting": "in_progress"}


def chunk(text: str, kind: str = "agent_message") -> Update:
    return {"sessionUpdate": f"{kind}_chunk", "content": text_block(text)}


def shown(text: str, language: str = "") -> dict[str, Json]:
    """Text as a tool call's content."""
    return {"type": "content", "content": text_block(fenced(text, language))}


@define
class _ShownCall:
    """What the editor has been told of one tool call."""

    call: ToolCall
    fields: Update
    printed: str = ""
    diffs: list[Json] = Factory(list)


@define
class Updates:
    """Given each event in order, says what the editor is to be told of it."""

    blob: Callable[[str], bytes]
    activity: Activity = Factory(Activity)
    last_turn: agent.TurnFinished | None = None
    last_stop: agent.Stop = "end"
    _steps: StepTree = Factory(StepTree)
    _calls: dict[str, _ShownCall] = Factory(dict)
    _effects: Effects = Factory(Effects)
    _agents: UsageState = Factory(UsageState)
    _streamed: dict[str, tuple[int, int]] = Factory(dict)
    _compacting: set[str] = Factory(set)
    _faults: dict[str, str] = Factory(dict)
    _waits: dict[str, tuple[str, agent.ModelWaiting]] = Factory(dict)
    """By agent, with the id of the call that stands for the wait."""

    def call_fields(self, call_id: str) -> Update | None:
        """How an open call was announced."""
        return self._calls[call_id].fields if call_id in self._calls else None

    def of(self, record: Record, *, history: bool) -> list[Update]:
        """Fold the record. Outside `history`, what was typed in the editor is not sent back."""
        said = self._said(record.event, history)
        self.activity.evolve(record)
        self._steps.evolve(record)
        self._agents.evolve(record)
        echo = [chunk(said, "user_message")] if said else []
        return [
            *echo,
            *self._talk(record),
            *self._wait(record),
            *self._work(record),
            *self._plan(record),
        ]

    def countdowns(self, now: datetime) -> list[Update]:
        """A new title for each wait that is under way."""
        return [
            _change(call_id, title=one_line(countdown(wait, seconds_left(wait, now)), 300))
            for call_id, wait in self._waits.values()
        ]

    def _wait(self, record: Record) -> Iterator[Update]:
        """A wait for the model is shown as a call, which an editor can redraw."""
        event, actor = record.event, record.actor
        if isinstance(event, WAIT_ENDS) and actor in self._waits:
            call_id, wait = self._waits.pop(actor)
            yield _change(call_id, status="completed", title=one_line(f"Waited for {wait.model}"))
        match event:
            case agent.ModelFailed():
                self._faults[actor] = event.message
            case agent.ModelWaiting():
                self._waits[actor] = (call_id := f"wait-{record.seq}", event)
                yield {
                    "sessionUpdate": "tool_call",
                    "toolCallId": call_id,
                    "title": one_line(countdown(event, event.seconds), 300),
                    "kind": "other",
                    "status": "in_progress",
                    "content": [shown(f"{self._faults.get(actor, '')}\nSend /retry to try now.")],
                }
            case agent.ModelSwitched():
                yield chunk(f"\n\n{describe_outage(event)}\n\n")

    def _said(self, event: Event, history: bool) -> str:
        if isinstance(event, program.ProgramLoaded) and history:
            return str(event.inputs.get("message", ""))
        if isinstance(event, agent.InputTaken):
            taken = self.activity.run.inputs[event.id]
            if taken.is_message and (history or taken.source != EDITOR):
                return taken.text
        return ""

    def _talk(self, record: Record) -> Iterator[Update]:
        actor = record.actor
        quiet = actor in self._agents.subagents or actor in self._compacting
        match event := record.event:
            case agent.ModelCalled():
                compacts = event.purpose == "compact"
                (self._compacting.add if compacts else self._compacting.discard)(actor)
                if any(self._streamed.pop(actor, ())):
                    yield chunk("\n\n")
            case agent.ModelStreamed() if not quiet:
                thought, said = self._streamed.get(actor, (0, 0))
                self._streamed[actor] = thought + len(event.thinking), said + len(event.text)
                yield from _pieces(event.thinking, event.text)
            case agent.ModelReplied() if not quiet:
                thought, said = self._streamed.pop(actor, (0, 0))
                self.last_stop = event.stop
                yield from _pieces(event.message.thinking[thought:], event.message.text[said:])
                yield from self._usage(actor, event)
            case agent.TurnFinished() if actor not in self._agents.subagents:
                self.last_turn = event
                self._streamed.pop(actor, None)
            case agent.ContextCompacted() if actor not in self._agents.subagents:
                yield chunk("\n\nCompacted the conversation.\n\n")
            case agent.ContextTrimmed() if actor not in self._agents.subagents:
                yield chunk(f"\n\n{describe_trim(event)}\n\n")
            case agent.PromptExpanded(error=""):
                yield chunk(f"{describe_expansion(event)}\n\n")
            case agent.ContextCleared():
                yield chunk(f"{CLEARED}\n\n")
            case RequestRepaired():
                yield chunk(f"\n\n{describe_repair(event)}\n\n")
            case HookStarted() | HookFinished() if said_of_hook := describe_hook(event):
                yield chunk(f"\n\n{said_of_hook}\n\n")
            case TextErased():
                yield chunk(f"{describe_erasure(event.by, event.events, event.files)}\n\n")
            case _ if isinstance(event, LANDING_TOLD):
                yield chunk(f"{describe_landing(event)}\n\n")
            case run.RunNoted():
                yield chunk(
                    fenced(event.text) + "\n" if "\n" in event.text else f"{event.text}\n\n"
                )
            case run.RunFinished(outcome="waiting" | "aborted") if event.reason:
                yield chunk(f"\n\nThe run stopped ({event.outcome}): {event.reason}\n\n")
            case run.ProgramFinished() if event.outro:
                yield chunk(f"\n\n{event.outro}\n")

    def _usage(self, actor: str, event: agent.ModelReplied) -> Iterator[Update]:
        used, cost = event.usage.input_tokens, self.activity.run.usage.cost
        if used and actor in self._agents.windows:
            yield {
                "sessionUpdate": "usage_update",
                "used": used + event.usage.output_tokens,
                "size": self._agents.windows[actor],
                **({} if cost is None else {"cost": {"amount": cost, "currency": "USD"}}),
            }

    def _work(self, record: Record) -> Iterator[Update]:
        running = self._effects.open.get(COMMAND.key(record.actor, record.event))
        self._effects.evolve(record)
        command = f"command-{running.record.seq}" if running else ""
        match event := record.event:
            case agent.ModelReplied():
                for call in event.message.calls:
                    yield self._open(call, "pending")
            case agent.PromptExpanded():
                yield from (self._open(call, "pending") for call in event.calls)
            case tools.ToolStarted() if event.call_id in self._calls:
                yield _change(event.call_id, status="in_progress")
            case tools.ToolStarted():
                typed = ToolCall(event.call_id, event.name, event.arguments, category="run")
                yield self._open(typed, "in_progress")
            case HookFinished() if event.arguments is not None and event.subject in self._calls:
                was = self._calls[event.subject]
                was.fields |= self._fields(evolve(was.call, arguments=event.arguments))
                yield {"sessionUpdate": "tool_call_update"} | was.fields
            case program.CommandStarted():
                command = f"command-{record.seq}"
                step = ToolCall(command, "run", {"command": event.command}, category="run")
                yield self._open(step, "in_progress")
            case tools.ToolPrinted():
                yield from self._print(event.call_id, event.text)
            case program.CommandPrinted():
                yield from self._print(command, event.text)
            case FilesChanged(cause="effect") if cause := self._calls.get(event.call_id or command):
                cause.diffs += filter(None, map(self._diff, event.changes[:MAX_DIFFS]))
            case tools.ToolFinished() | tools.ToolRefused():
                yield from self._close(event.call_id, event.status == "ok", event.output)
            case program.CommandFinished():
                yield from self._close(command, event.exit_code == 0, event.output)

    def _open(self, call: ToolCall, status: str) -> Update:
        self._calls[call.id] = _ShownCall(call, fields := self._fields(call))
        return {"sessionUpdate": "tool_call", "status": status} | fields

    def _fields(self, call: ToolCall) -> Update:
        path = call.arguments.get("path")
        return {
            "toolCallId": call.id,
            "title": describe_call(call.name, call.arguments),
            "kind": _KINDS.get(call.category, call.category),
            "rawInput": call.arguments,
            "locations": [{"path": self._absolute(path)}] if isinstance(path, str) else [],
        }

    def _print(self, call_id: str, text: str) -> Iterator[Update]:
        if call := self._calls.get(call_id):
            call.printed = (call.printed + text)[-PRINTED:]
            yield _change(call_id, content=[shown(call.printed)])

    def _close(self, call_id: str, worked: bool, output: str) -> Iterator[Update]:
        if call := self._calls.pop(call_id, None):
            content = [*call.diffs, *([shown(output)] if output.strip() else [])]
            yield _change(call_id, status="completed" if worked else "failed", content=content)

    def _diff(self, change: FileChange) -> Json:
        old, new = self._text(change.before), self._text(change.after)
        if old is None or new is None:
            return None
        path = self._absolute(change.path)
        return {"type": "diff", "path": path, "oldText": change.before and old, "newText": new}

    def _text(self, version: FileVersion | None) -> str | None:
        if version is None:
            return ""
        if version.content is None or version.content.size > MAX_DIFF:
            return None
        content = self.blob(version.content.id)
        return None if b"\0" in content else content.decode(errors="replace")

    def _absolute(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.activity.run.settings.workspace, path))

    def _plan(self, record: Record) -> Iterator[Update]:
        event, steps = record.event, self._steps.roots
        if isinstance(event, tools.TasksUpdated) and record.actor not in self._agents.subagents:
            items: list[tuple[str, str]] = [(task.text, task.status) for task in event.tasks]
        elif isinstance(event, program.StepStarted | program.StepFinished) and len(steps) > 1:
            items = [(s.label, _STEP_STATUS.get(s.status, "completed")) for s in steps.values()]
        else:
            return
        entries = [{"content": text, "priority": "medium", "status": s} for text, s in items]
        yield {"sessionUpdate": "plan", "entries": entries}


def _pieces(thinking: str, text: str) -> Iterator[Update]:
    if thinking:
        yield chunk(thinking, "agent_thought")
    if text:
        yield chunk(text)


def _change(call_id: str, **fields: Json) -> Update:
    return {"sessionUpdate": "tool_call_update", "toolCallId": call_id} | fields
