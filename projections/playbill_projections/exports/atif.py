"""The Agent Trajectory Interchange Format, version 1.8, which evaluation tools read.

The run is one trajectory, whose steps name their actor. Each subagent is embedded as its own.
"""

import re
from collections.abc import Iterator, Sequence

from attrs import Factory

from playbill_events import agent as agents
from playbill_events.base import Json, Record
from playbill_events.classes import define
from playbill_events.messages import ToolCall, Usage
from playbill_events.program import CommandFinished
from playbill_events.repairs import RequestRepaired
from playbill_events.run import InputReceived, RunFinished, RunResumed, RunStarted
from playbill_events.tools import ToolFinished, ToolRefused
from playbill_projections.commands import CLEARED
from playbill_projections.effects import Effects, Ended
from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.exports.subject import Piece, Subject, to_json
from playbill_projections.repairs import describe_repair, describe_trim

SCHEMA = "ATIF-v1.8"
_CONSTANT = re.compile(r'("(?:[^"\\]|\\.)*")|-?Infinity|NaN')


@define
class _Trajectory:
    """The totals of the run's trajectory, or of a subagent's."""

    section: int
    name: str
    steps: int = 0
    usage: Usage = Usage()
    model: str | None = None
    tools: dict[str, Json] = Factory(dict)
    system: dict[str, int] = Factory(dict)


@define
class _Turn:
    """An agent's step, held until each of its calls has a result."""

    actor: str
    step: dict[str, Json]
    awaited: int


def render(subject: Subject) -> Iterator[Piece]:
    writer = _Writer(subject)
    yield writer.opening(writer.root, subject.uid)
    for record in subject.records:
        yield from writer.evolve(record)
    yield from writer.close()


class _Writer:
    """Turns events into the steps of their trajectories."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.root = _Trajectory(0, "playbill")
        self._subagents: dict[str, _Trajectory] = {}
        self._turns: dict[str, _Turn] = {}
        self._inputs: dict[str, InputReceived] = {}
        self._compacting: set[str] = set()
        self._decisions, self._effects = Decisions(), Effects()
        self._version, self._about = "unknown", {"program": "", "status": subject.unfinished}

    def opening(self, trajectory: _Trajectory, identity: str) -> Piece:
        fields = {"schema_version": SCHEMA, "session_id": self._subject.id}
        text = to_json(fields | {"trajectory_id": identity})[:-1]
        return trajectory.section, f'{"," * (trajectory.section > 1)}{text},"steps":['

    def evolve(self, record: Record) -> Iterator[Piece]:
        actor, effect = record.actor, self._effects.evolve(record)
        if (decision := self._decisions.evolve(record)) and decision.kind != "permission":
            yield self._decided(record, decision)
        match event := record.event:
            case agents.ModelCalled(purpose="compact"):
                self._compacting.add(actor)
            case agents.ModelCalled():
                self._compacting.discard(actor)
            case agents.ModelReplied():
                yield from self._reply(record, event)
            case ToolFinished() | ToolRefused():
                yield from self._result(event)
            case agents.AgentPrompted():
                if event.spec.parent and actor not in self._subagents:
                    child = _Trajectory(len(self._subagents) + 1, event.spec.name or "subagent")
                    self._subagents[actor] = child
                    yield self.opening(child, actor)
                if event.text:
                    yield self._write(actor, _step(record, "user", event.text))
            case agents.AgentBriefed():
                yield from self._brief(record, event)
            case RequestRepaired(repairs, kept):
                more = {"repairs": [repair.kind for repair in repairs], "kept": kept}
                yield self._write(actor, _step(record, "system", describe_repair(event), **more))
            case agents.ContextTrimmed(calls):
                step = _step(record, "system", describe_trim(event), trimmed=list(calls))
                yield self._write(actor, step)
            case agents.PromptExpanded(error=""):
                yield from self._expand(record, event)
            case agents.ContextCleared():
                yield self._write(actor, _step(record, "system", CLEARED))
            case agents.AgentTold():
                yield self._write(actor, _step(record, "user", event.text, told=event.why))
            case InputReceived(mode="submit" | "inject"):
                self._inputs[event.id] = event
            case agents.InputTaken() if taken := self._inputs.pop(event.id, None):
                yield self._write(actor, _step(record, "user", taken.text))
            case CommandFinished() if isinstance(effect, Ended):
                said = f"The program ran: {effect.began.aim[1] if effect.began else ''}"
                step = _step(record, "system", said, status=event.status, exit_code=event.exit_code)
                step["observation"] = {"results": [{"content": event.output}]}
                yield self._write(actor, step)
            case RunStarted():
                self._version, self._about["program"] = event.version, event.program
            case RunFinished():
                self._about["status"] = event.outcome.value
            case RunResumed():
                self._about["status"] = self._subject.unfinished

    def _of(self, actor: str) -> _Trajectory:
        return self._subagents.get(actor, self.root)

    def _write(self, actor: str, step: dict[str, Json]) -> Piece:
        trajectory = self._of(actor)
        trajectory.steps += 1
        text = _strict(to_json({"step_id": trajectory.steps} | step))
        return trajectory.section, f"{',' * (trajectory.steps > 1)}\n{text}"

    def _decided(self, record: Record, decision: Decision) -> Piece:
        more = {"request": decision.kind, "by": decision.by}
        step = _step(record, "system", decision.subject, **more)
        step["observation"] = {"results": [{"content": decision.answer or decision.outcome}]}
        return self._write(record.actor, step)

    def _brief(self, record: Record, brief: agents.AgentBriefed) -> Iterator[Piece]:
        trajectory = self._of(record.actor)
        for tool in brief.tools:
            described = {"description": tool.description, "parameters": tool.parameters}
            trajectory.tools[tool.name] = {"name": tool.name} | described
        if brief.system and trajectory.system.get(record.actor) != hash(brief.system):
            trajectory.system[record.actor] = hash(brief.system)
            yield self._write(record.actor, _step(record, "system", brief.system))

    def _reply(self, record: Record, reply: agents.ModelReplied) -> Iterator[Piece]:
        message, used, trajectory = reply.message, reply.usage, self._of(record.actor)
        trajectory.usage += used
        trajectory.model = trajectory.model or message.origin or None
        more = {"compaction": True} if record.actor in self._compacting else {}
        step = _step(record, "agent", message.text, **more)
        step["model_name"] = message.origin or None
        step["metrics"] = {
            "prompt_tokens": used.input_tokens,
            "completion_tokens": used.output_tokens,
            "cached_tokens": used.cache_read_tokens,
            "cost_usd": used.cost,
        }
        if message.thinking:
            step["reasoning_content"] = message.thinking
        if not message.calls or more:
            yield self._write(record.actor, step)
            return
        self._await_results(record.actor, step, message.calls)

    def _await_results(self, actor: str, step: dict[str, Json], calls: Sequence[ToolCall]) -> None:
        step["tool_calls"] = list(map(_call, calls))
        step["observation"] = {"results": []}
        turn = _Turn(actor, step, len(calls))
        self._turns.update((call.id, turn) for call in calls)

    def _expand(self, record: Record, event: agents.PromptExpanded) -> Iterator[Piece]:
        """ATIF has calls only in an agent's step, so a command's get one of their own."""
        yield self._write(record.actor, _step(record, "user", event.outline, command=event.name))
        if event.calls:
            step = _step(record, "agent", "", command=event.name)
            self._await_results(record.actor, step, event.calls)

    def _result(self, event: ToolFinished | ToolRefused) -> Iterator[Piece]:
        if (turn := self._turns.pop(event.call_id, None)) is None:
            return
        result: dict[str, Json] = {"source_call_id": event.call_id, "content": event.output}
        result["extra"] = {"status": event.status}
        if (child := f"{turn.actor}/{event.call_id}") in self._subagents:
            result["subagent_trajectory_ref"] = [{"trajectory_id": child}]
        turn.step["observation"]["results"].append(result)
        turn.awaited -= 1
        if not turn.awaited:
            yield self._write(turn.actor, turn.step)

    def close(self) -> Iterator[Piece]:
        for turn in {id(turn): turn for turn in self._turns.values()}.values():
            yield self._write(turn.actor, turn.step)
        for actor, trajectory in {"": self.root, **self._subagents}.items():
            if not trajectory.steps:
                yield self._write(actor, {"source": "system", "message": "Nothing happened."})
            yield trajectory.section, f"\n],{_strict(to_json(self._ending(trajectory)))[1:-1]}"
            yield trajectory.section, "}" if actor else ',"subagent_trajectories":['
        yield len(self._subagents) + 1, f'],"extra":{to_json(self._about)}}}\n'

    def _ending(self, trajectory: _Trajectory) -> dict[str, Json]:
        used = trajectory.usage
        tools = [{"type": "function", "function": tool} for tool in trajectory.tools.values()]
        return {
            "agent": {
                "name": trajectory.name,
                "version": self._version,
                "model_name": trajectory.model,
                "tool_definitions": tools,
            },
            "final_metrics": {
                "total_prompt_tokens": used.input_tokens,
                "total_completion_tokens": used.output_tokens,
                "total_cached_tokens": used.cache_read_tokens,
                "total_cost_usd": used.cost,
                "total_steps": trajectory.steps,
            },
        }


def _step(record: Record, source: str, message: str, **extra: Json) -> dict[str, Json]:
    place = {"seq": record.seq, "actor": record.actor}
    return {"timestamp": record.time, "source": source, "message": message, "extra": place | extra}


def _call(call: ToolCall) -> dict[str, Json]:
    data = {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
    return data if call.broken is None else data | {"extra": {"raw_arguments": call.broken}}


def _strict(text: str) -> str:
    """A model may send NaN in its arguments, which strict JSON parsers refuse."""
    if "NaN" not in text and "Infinity" not in text:
        return text
    return _CONSTANT.sub(lambda match: match[1] or "null", text)
