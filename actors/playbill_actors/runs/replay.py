"""Replay: the real `decide` against recorded results, with no effect of any kind."""

import glob
import json
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from fnmatch import fnmatchcase

from attrs import evolve, frozen

from playbill_actors.agent import decide as agent
from playbill_actors.agent.model_calls import model_request
from playbill_actors.models.protocol import ModelRequest
from playbill_actors.runner import decide as runner
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runtime.actor import Decided, Intent, Lookup
from playbill_actors.secrets.known import PLACEHOLDER
from playbill_events.agent import AgentPrompted, ModelCalled
from playbill_events.base import Json, Record
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.codec import to_data
from playbill_events.errors import UsageError
from playbill_events.program import ProgramLoaded


@frozen
class Divergence:
    """The first event that is not what its actor would decide."""

    seq: int
    actor: str
    diff: str


@frozen
class Replayed:
    """How much of a log was checked, and where it diverged, if it did."""

    events: int
    decisions: int
    divergence: Divergence | None = None

    @property
    def identical(self) -> bool:
        return self.divergence is None


def replay(records: Iterable[Record], program: ProgramLoaded | None = None) -> Replayed:
    """Check that each logged decision is the one made now, from the events before it.

    With `program`, the runner is given that in place of the recorded one.
    """
    folds, decisions = RunFolds(), 0
    for record in records:
        check_behaviour(folds)
        if program and isinstance(record.event, ProgramLoaded):
            record = evolve(record, event=evolve(program, inputs=record.event.inputs))
        try:
            checked, intent = _expected(folds, record)
            if checked and not _same(intent, record):
                divergence = Divergence(record.seq, record.actor, _diff(record, intent))
                return Replayed(record.seq, decisions, divergence)
            folds.evolve(record)
        except (AssertionError, LookupError, AttributeError, TypeError, ValueError):
            problem = f"Nothing that was decided before it accounts for this {record.event.TYPE}."
            return Replayed(record.seq, decisions, Divergence(record.seq, record.actor, problem))
        decisions += checked
    return Replayed(folds.run.seq, decisions)


def check_behaviour(folds: RunFolds) -> None:
    if folds.run.behaviour > BEHAVIOUR:
        raise UsageError(
            f"Run {folds.run.id} has behaviour version {folds.run.behaviour}, and this "
            f"Playbill knows up to {BEHAVIOUR}. Upgrade Playbill."
        )


def _expected(folds: RunFolds, record: Record) -> tuple[bool, Intent | None]:
    """Whether the record is a decision, and if so what its actor decides now."""
    state = folds.agent_states.agents.get(record.actor)
    if state and not isinstance(record.event, AgentPrompted):
        if not agent.decides(state, record.event):
            return False, None
        intent = folds.agent_states.decide(state)
        if intent is None or isinstance(intent, Lookup):
            return True, intent
        return True, Decided(record.actor, intent)
    if folds.loaded and runner.decides(folds.program, record):
        return True, runner.decide(folds.program)
    return False, None


def _same(intent: Intent | None, record: Record) -> bool:
    if not isinstance(intent, Decided) or intent.path != record.actor:
        return False
    if intent.event == record.event:
        return True
    # Free-form data comes back from the log as JSON, in which a tuple is a list.
    mine, theirs = (json.loads(json.dumps(to_data(e))) for e in (intent.event, record.event))
    return intent.event.TYPE == record.event.TYPE and _redacts_to(mine, theirs)


def _redacts_to(decided: Json, logged: Json) -> bool:
    """Earlier events may hold a word that became a secret only later, and left this one."""
    if isinstance(decided, dict) and isinstance(logged, dict):
        return _redacts_to([*map(list, decided.items())], [*map(list, logged.items())])
    if isinstance(decided, list) and isinstance(logged, list):
        return len(decided) == len(logged) and all(map(_redacts_to, decided, logged))
    if isinstance(decided, str) and isinstance(logged, str) and PLACEHOLDER.search(logged):
        return fnmatchcase(decided, "?*".join(map(glob.escape, PLACEHOLDER.split(logged)[::2])))
    return type(decided) is type(logged) and bool(decided == logged)


def _diff(record: Record, intent: Intent | None) -> str:
    recorded = _lines(Decided(record.actor, record.event))
    return "\n".join(unified_diff(recorded, _lines(intent), "recorded", "replayed", lineterm=""))


def _lines(intent: Intent | None) -> list[str]:
    if intent is None:
        return ["(waits, with nothing to decide)"]
    if isinstance(intent, Lookup):
        return [f"(first looks something up: {type(intent).__name__})"]
    return [f"{intent.event.TYPE} at {intent.path}", *_fields("", to_data(intent.event))]


def _fields(name: str, value: Json) -> Iterator[str]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _fields(f"{name}.{key}" if name else key, item)
    elif isinstance(value, str) and "\n" in value:
        yield from (f"  {name}: | {line}" for line in value.splitlines())
    else:
        yield f"  {name}: {json.dumps(value, ensure_ascii=False)}"


@frozen
class ModelView:
    """What one model call was shown."""

    seq: int
    actor: str
    request: ModelRequest


def model_view(records: Iterable[Record], actor: str | None = None) -> ModelView | None:
    """The last model call among the records, of this agent if it made one."""
    folds = RunFolds()
    latest: dict[str | None, tuple[Record, ModelRequest, int]] = {}
    for record in records:
        folds.evolve(record)
        if isinstance(record.event, ModelCalled):
            request = model_request(folds.agent_states.agents[record.actor])
            latest[None] = latest[record.actor] = (record, request, len(request.messages))
    if not latest:
        return None
    record, request, count = latest.get(actor) or latest[None]
    shown = evolve(request, messages=tuple(request.messages[:count]))
    return ModelView(record.seq, record.actor, shown)
