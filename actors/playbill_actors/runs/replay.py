"""Replay: the real `decide` against recorded results, with no effect of any kind."""

import json
from collections.abc import Iterable, Iterator
from difflib import unified_diff
from itertools import islice

from attrs import evolve

from playbill_actors.agent import decide as agent
from playbill_actors.runner import decide as runner
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runner.secrecy import tokens_in
from playbill_actors.runner.state import ProgramState
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.late_secrets import LateSecrets
from playbill_actors.runtime.actor import Decided, Intent, Lookup
from playbill_actors.secrets.known import Secrets
from playbill_events.agent import AgentPrompted
from playbill_events.base import Event, Json, Record
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.classes import frozen
from playbill_events.codec import event_json, to_data
from playbill_events.errors import UsageError
from playbill_events.program import PROGRAM, ProgramLoaded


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
    ended: bool = False
    """Whether the replay came to the run's end, and not just to that of its log so far."""
    unchecked: tuple[int, ...] = ()
    """The decisions that no longer follow from the log, since a text was erased before them."""

    @property
    def identical(self) -> bool:
        return self.divergence is None


def replay(records: Iterable[Record], program: ProgramLoaded | None = None) -> Replayed:
    """Check that each logged decision is the one made now, from the events before it.

    With `program`, the runner is given that in place of the recorded one.
    """
    folds, secrets, decisions = RunFolds(), LateSecrets(), 0
    # The recorded program says what a logged placeholder stood for, so an edit cannot hide in one.
    recorded = ProgramState(folds.run, KINDS) if program else None
    erased, unchecked = False, list[int]()
    for logged in _read_ahead(records):
        check_behaviour(folds)
        erased |= logged.amended
        record = logged
        if program and isinstance(logged.event, ProgramLoaded):
            # The recorded program lost its tokens to redaction, unless its log is older than that.
            if any(tokens_in(source.text) for source in logged.event.sources):
                program = Secrets().redact_data(program)
            record = evolve(logged, event=evolve(program, inputs=logged.event.inputs))
        try:
            by, intent = _expected(folds, record)
            if by and not _agrees(intent, record, recorded if by == "runner" else None, secrets):
                if not erased or (by == "runner" and _is_edited(intent, recorded)):
                    diff = _diff(Decided(record.actor, record.event), intent)
                    found = Divergence(record.seq, record.actor, diff)
                    return Replayed(record.seq, decisions, found, unchecked=tuple(unchecked))
                by = ""
                unchecked.append(record.seq)
            folds.evolve(record)
            if recorded:
                recorded.evolve(logged)
        except (AssertionError, LookupError, AttributeError, TypeError, ValueError):
            problem = f"Nothing that was decided before it accounts for this {record.event.TYPE}."
            return Replayed(record.seq, decisions, Divergence(record.seq, record.actor, problem))
        secrets.events.append(logged.event)
        decisions += bool(by)
    run, divergence = folds.run, None
    if recorded:
        before, now = runner.decide(recorded), runner.decide(folds.program)
        if _lines(before) != _lines(now):
            actor = next((i.path for i in (now, before) if isinstance(i, Decided)), PROGRAM)
            divergence = Divergence(run.seq + 1, actor, _diff(before, now))
    ended = run.has_ended
    return Replayed(run.seq, decisions, divergence, ended, tuple(unchecked))


def _read_ahead(records: Iterable[Record]) -> Iterator[Record]:
    """To turn from reading to deciding at each event is a tenth slower."""
    rest = iter(records)
    while batch := list(islice(rest, 500)):
        yield from batch


def _is_edited(intent: Intent | None, recorded: ProgramState | None) -> bool:
    """Whether the recorded program would decide something else from the same events."""
    return recorded is not None and _lines(runner.decide(recorded)) != _lines(intent)


def check_behaviour(folds: RunFolds) -> None:
    if folds.run.behaviour > BEHAVIOUR:
        raise UsageError(
            f"Run {folds.run.id} has behaviour version {folds.run.behaviour}, and this "
            f"Playbill knows up to {BEHAVIOUR}. Upgrade Playbill."
        )


def _expected(folds: RunFolds, record: Record) -> tuple[str, Intent | None]:
    """Whose decision the record is, if it is one, and what that actor decides now."""
    state = folds.agent_states.agents.get(record.actor)
    if state and not isinstance(record.event, AgentPrompted):
        if not agent.decides(state, record.event):
            return "", None
        intent = folds.agent_states.decide(state)
        if intent is None or isinstance(intent, Lookup):
            return "agent", intent
        return "agent", Decided(record.actor, intent)
    if folds.loaded and runner.decides(folds.program, record):
        return "runner", runner.decide(folds.program)
    return "", None


def _agrees(
    intent: Intent | None, record: Record, recorded: ProgramState | None, secrets: LateSecrets
) -> bool:
    """`recorded` is the program that made the record, if `intent` comes from another."""
    if not isinstance(intent, Decided) or intent.path != record.actor:
        return False
    if recorded and not _spelled_alike(intent.event, record.event):
        before = runner.decide(recorded)
        if not (isinstance(before, Decided) and _spelled_alike(intent.event, before.event)):
            return False
    if intent.event == record.event:
        return True
    # Free-form data comes back from the log as JSON, in which a tuple is a list.
    mine, theirs = (json.loads(json.dumps(to_data(e))) for e in (intent.event, record.event))
    return intent.event.TYPE == record.event.TYPE and secrets.redacts_to(mine, theirs)


def _spelled_alike(one: Event, other: Event) -> bool:
    """To `==`, 1 and 1.0 and true are the same, and a table's keys have no order."""
    return type(one) is type(other) and event_json(one) == event_json(other)


def _diff(recorded: Intent | None, replayed: Intent | None) -> str:
    sides = _lines(recorded), _lines(replayed)
    lines = unified_diff(*sides, "recorded", "replayed", lineterm="")
    return "\n".join(lines)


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
