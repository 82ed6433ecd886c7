"""A run as OpenTelemetry spans, by the GenAI conventions, in OTLP's JSON encoding.

Ids come from the run's uid and sequence numbers, so exporting again gives the same spans.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import sha256
from json.encoder import encode_basestring_ascii as quoted

from attrs import Factory

from playbill_events import agent, hooks, program, run, tools
from playbill_events.base import Json, Record
from playbill_events.classes import define
from playbill_events.effects import COMMAND, WENT_WELL, StepEffect
from playbill_events.messages import AssistantMessage
from playbill_events.repairs import RequestRepaired
from playbill_events.tries import AgentReplaced
from playbill_projections.effects import Began, Effects, Ended
from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.exports.subject import Subject, to_json
from playbill_projections.steps import parent_path

_INTERNAL, _CLIENT = 1, 3
_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_PROVIDERS = {"openai-responses": "openai", "gemini": "gcp.gemini"}
_FINISH_REASONS = {"length": "length", "refusal": "content_filter"}

Attributes = dict[str, str | int | float | list[str] | None]


@define
class _Span:
    """A span that has begun."""

    id: str
    parent: str
    name: str
    start: str
    attributes: Attributes = Factory(dict)
    kind: int = _INTERNAL


def spans(subject: Subject) -> Iterator[str]:
    """Each span as JSON when it ends, so the run's own comes last."""
    tracer = _Tracer(subject)
    for record in subject.records:
        yield from tracer.evolve(record)
    yield from tracer.close()


class _Tracer:
    """Begins and ends spans as events come."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._trace = sha256(subject.uid.encode()).hexdigest()[:32]
        self._salt = int(self._trace[:16], 16)
        self._root = _Span(self._span_id(1), "", "invoke_workflow", "")
        self._open: dict[tuple[str, str], _Span] = {}
        self._steps: dict[str, str] = {}
        self._heard: dict[str, list[Json]] = {}
        self._inputs: dict[str, str] = {}
        self._decisions, self._effects = Decisions(), Effects()
        self._time, self._status, self._why = "", subject.unfinished, ""

    def _span_id(self, seq: int) -> str:
        return f"{self._salt ^ seq:016x}"

    def evolve(self, record: Record) -> Iterator[str]:
        actor, self._time = record.actor, record.time
        if decision := self._decisions.evolve(record):
            yield self._decided(record, decision)
        match self._effects.evolve(record):
            case Began(StepEffect() as kind) as began:
                name, detail = began.aim
                span = self._begin(record, (kind.name, actor), f"{kind.name} {name}")
                if kind is COMMAND:
                    span.attributes["process.command_line"] = self._content(detail)
            case Ended(kind, _, program.CommandFinished(status, code)):
                fault = "exit" if code else _fault(status)
                yield from self._end(kind.name, actor, fault, more={"process.exit.code": code})
            case Ended(StepEffect() as kind, _, result):
                yield from self._end(kind.name, actor, _fault(result.status), kind.output(result))
        match event := record.event:
            case agent.ModelCalled():
                self._chat(record, event.model).attributes["playbill.attempt"] = event.attempt
            case agent.ModelReplied():
                yield from self._reply(record, event)
            case tools.ToolStarted():
                arguments = {"gen_ai.tool.call.arguments": self._content(event.arguments)}
                self._tool(record, event.call_id, event.name).attributes.update(arguments)
            case tools.ToolFinished() | tools.ToolRefused():
                yield from self._result(record, event)
            case hooks.HookStarted(on, command):
                span = self._begin(record, ("hook", actor), f"hook {on}")
                span.attributes["process.command_line"] = self._content(command)
            case hooks.HookFinished(status=ended, exit_code=exit_code, failure=failure):
                said: Attributes = {"process.exit.code": exit_code}
                said["playbill.hook.verdict"] = event.verdict or None
                fault = (_fault(ended) or "exit") if failure else ""
                yield from self._end("hook", actor, fault, failure, said)
            case agent.ModelFailed():
                yield from self._end("model", actor, event.kind, event.message)
            case agent.AgentPrompted():
                yield from self._end("agent", actor, "interrupted")
                self._prompt(record, event)
            case RequestRepaired(repairs, kept):
                span = self._begin(record, ("repair", actor), f"repair {repairs[-1].kind}")
                span.attributes["playbill.repairs"] = [repair.kind for repair in repairs]
                yield from self._end("repair", actor, more={"playbill.kept": kept})
            case agent.PromptExpanded(error=""):
                self._hear(actor, "user", {"type": "text", "content": event.outline})
            case agent.AgentTold():
                self._hear(actor, "user", {"type": "text", "content": event.text})
            case run.InputReceived(mode="submit" | "inject"):
                self._inputs[event.id] = event.text
            case agent.InputTaken() if event.id in self._inputs:
                self._hear(actor, "user", {"type": "text", "content": self._inputs.pop(event.id)})
            case agent.AgentFinished():
                yield from self._end("agent", actor, _fault(event.status), event.error)
            case AgentReplaced():
                yield from self._end("agent", actor)
            case program.StepStarted():
                yield from self._end("step", actor, "interrupted")
                parent = self._steps.get(parent_path(actor), self._root.id)
                span = self._begin(record, ("step", actor), f"step {actor}", parent)
                span.attributes["playbill.step.kind"], self._steps[actor] = event.kind, span.id
            case program.StepFinished():
                yield from self._end("step", actor, _fault(event.status), event.reason)
            case run.RunStarted():
                self._start(record, event)
            case run.RunResumed():
                self._status, self._why = self._subject.unfinished, ""
            case run.RunFinished():
                self._status = event.outcome.value
                self._why = event.failure.message if event.failure else event.reason

    def close(self) -> Iterator[str]:
        for kind, key in reversed(list(self._open)):
            yield from self._end(kind, key, more={"playbill.unfinished": True})
        self._root.attributes["playbill.run.status"] = self._status
        fault = self._status if self._status in ("failed", "aborted", "crashed") else ""
        yield self._text(self._root, fault, self._why)

    def _content(self, value: Json) -> str | None:
        if not self._subject.content:
            return None
        return value if isinstance(value, str) else to_json(value)

    def _start(self, record: Record, event: run.RunStarted) -> None:
        name = event.program or "agent"
        self._root.name, self._root.start = f"invoke_workflow {name}", record.time
        self._root.attributes = {
            "gen_ai.operation.name": "invoke_workflow",
            "gen_ai.workflow.name": name,
            "playbill.run.id": self._subject.id,
            "playbill.run.tags": list(event.tags) or None,
        }

    def _begin(self, record: Record, key: tuple[str, str], name: str, parent: str = "") -> _Span:
        if not parent:
            owner = self._open.get(("agent", record.actor))
            parent = owner.id if owner else self._steps.get(record.actor, self._root.id)
        place: Attributes = {"playbill.actor": record.actor, "playbill.seq": record.seq}
        span = self._open[key] = _Span(self._span_id(record.seq), parent, name, record.time, place)
        return span

    def _end(
        self, kind: str, key: str, fault: str = "", why: str = "", more: Attributes | None = None
    ) -> Iterator[str]:
        if span := self._open.pop((kind, key), None):
            span.attributes.update(more or {})
            yield self._text(span, fault, why)

    def _prompt(self, record: Record, event: agent.AgentPrompted) -> None:
        actor, name = record.actor, event.spec.name or event.step or record.actor
        spawner = self._open.get(("tool", actor.removeprefix(f"{event.spec.parent}/")))
        spawner = spawner or self._open.get(("agent", event.spec.parent))
        parent = spawner.id if spawner else self._steps.get(event.step, self._root.id)
        self._begin(record, ("agent", actor), f"invoke_agent {name}", parent).attributes.update(
            {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.agent.name": name,
                "gen_ai.conversation.id": f"{self._subject.id}/{actor}",
            }
        )
        if event.text:
            self._hear(actor, "user", {"type": "text", "content": event.text})

    def _hear(self, actor: str, role: str, part: Json) -> None:
        if self._subject.content:
            self._heard.setdefault(actor, []).append({"role": role, "parts": [part]})

    def _chat(self, record: Record, model: str) -> _Span:
        backend, _, name = model.partition("/")
        provider = _PROVIDERS.get(backend, backend)
        span = self._begin(record, ("model", record.actor), f"chat {name}")
        span.kind = _CLIENT
        span.attributes |= {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": provider,
            "gen_ai.request.model": name,
            "gen_ai.conversation.id": f"{self._subject.id}/{record.actor}",
        }
        if owner := self._open.get(("agent", record.actor)):
            owner.attributes["gen_ai.provider.name"] = provider
        return span

    def _reply(self, record: Record, event: agent.ModelReplied) -> Iterator[str]:
        if ("model", record.actor) not in self._open:
            self._chat(record, event.message.origin)  # A vendor CLI replies many times to one call.
        used, message = event.usage, event.message
        reason = _FINISH_REASONS.get(event.stop, "tool_call" if message.calls else "stop")
        said = [{"role": "assistant", "parts": _parts(message), "finish_reason": reason}]
        found: Attributes = {
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.usage.input_tokens": used.input_tokens,
            "gen_ai.usage.output_tokens": used.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": used.cache_read_tokens or None,
            "gen_ai.usage.cache_creation.input_tokens": used.cache_write_tokens or None,
            "playbill.cost_usd": used.cost,
            # Only what is new since the last reply: the whole history would be quadratic.
            "gen_ai.input.messages": self._content(self._heard.pop(record.actor, [])),
            "gen_ai.output.messages": self._content(said),
        }
        return self._end("model", record.actor, more=found)

    def _tool(self, record: Record, call_id: str, name: str) -> _Span:
        span = self._begin(record, ("tool", call_id), f"execute_tool {name}")
        span.attributes |= {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.type": "function",
        }
        return span

    def _result(self, at: Record, event: tools.ToolFinished | tools.ToolRefused) -> Iterator[str]:
        if ("tool", event.call_id) not in self._open:
            self._tool(at, event.call_id, event.name)
        part = {"type": "tool_call_response", "id": event.call_id, "response": event.output}
        self._hear(at.actor, "tool", part)
        result: Attributes = {"gen_ai.tool.call.result": self._content(event.output)}
        return self._end("tool", event.call_id, _fault(event.status), more=result)

    def _decided(self, record: Record, decision: Decision) -> str:
        span = self._begin(record, ("decision", ""), f"decide {decision.kind}")
        span.attributes |= {
            "playbill.decision.outcome": decision.outcome,
            "playbill.decision.by": decision.by or None,
            "playbill.decision.evidence": decision.evidence or None,
            "playbill.decision.subject": self._content(decision.subject),
        }
        return next(self._end("decision", ""))

    def _text(self, span: _Span, fault: str, why: str) -> str:
        status = ""
        if fault:
            span.attributes["error.type"] = fault
            message = why if why and self._subject.content else fault
            status = f',"status":{{"code":2,"message":{to_json(message)}}}'
        parent = f'"parentSpanId":"{span.parent}",' if span.parent else ""
        return (
            f'{{"traceId":"{self._trace}","spanId":"{span.id}",{parent}"name":{quoted(span.name)},'
            f'"kind":{span.kind},"startTimeUnixNano":"{_nanos(span.start)}",'
            f'"endTimeUnixNano":"{_nanos(max(span.start, self._time))}",'
            f'"attributes":{attributes_text(span.attributes)}{status}}}'
        )


def attributes_text(attributes: Attributes) -> str:
    pairs = [f'{{"key":"{k}","value":{_value(v)}}}' for k, v in attributes.items() if v is not None]
    return f"[{','.join(pairs)}]"


def _value(value: str | int | float | list[str]) -> str:
    if isinstance(value, str):
        return f'{{"stringValue":{quoted(value)}}}'
    if isinstance(value, bool):
        return f'{{"boolValue":{to_json(value)}}}'
    if isinstance(value, int):
        return f'{{"intValue":"{value}"}}'
    if isinstance(value, list):
        return f'{{"arrayValue":{{"values":[{",".join(map(_value, value))}]}}}}'
    return f'{{"doubleValue":{value!r}}}'


def _fault(status: str) -> str:
    return "" if status in (*WENT_WELL, "success", "skipped", "stopped") else status


def _parts(message: AssistantMessage) -> list[Json]:
    texts = (("reasoning", message.thinking), ("text", message.text))
    return [{"type": kind, "content": text} for kind, text in texts if text] + [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}
        for call in message.calls
    ]


@lru_cache(maxsize=8)
def _nanos(time: str) -> int:
    return (datetime.fromisoformat(time) - _EPOCH) // _MICROSECOND * 1000
