"""What one model call was shown, from the few events that bear on it.

The request is not stored, so the agent's own fold makes it again. A compaction replaces all but the
last messages. So of the events before those, only the ones whose effect lasts are folded.
"""

import json
import sys
from collections.abc import Iterator
from functools import partial
from heapq import merge
from operator import attrgetter
from typing import TypeAlias

from attrs import evolve

from playbill_actors.agent.model_calls import model_request
from playbill_actors.agent.states import AgentStates
from playbill_actors.models.repairing import repaired
from playbill_events import agent, run, triggers
from playbill_events.base import EVENT_TYPES, HOST, Event, Record
from playbill_events.chain import Entry
from playbill_events.classes import frozen
from playbill_events.files import FilesChanged
from playbill_events.messages import Message, ToolSpec
from playbill_events.program import CommandPrinted
from playbill_events.repairs import RequestRepaired
from playbill_events.store.base import Store
from playbill_events.store.picking import Picker
from playbill_events.store.rows import RunInfo
from playbill_events.tools import (
    PermissionDecided,
    ToolFinished,
    ToolInspected,
    ToolPrinted,
    ToolRefused,
    ToolStarted,
)
from playbill_projections.run_state import RunState

_SHARED = (run.RunStarted, run.RunResumed, run.RunForked, run.RunConfigured, run.InputReceived)
_UNSEEN = (
    *(agent.ModelStreamed, ToolPrinted, CommandPrinted),
    *(ToolInspected, PermissionDecided, FilesChanged, triggers.JobPrinted, triggers.TimerFired),
)
"""No request depends on these."""
_OWN = set(EVENT_TYPES.values()) - {*_SHARED, *_UNSEEN, agent.ContextTrimmed}
_LANDMARKS = (
    *(agent.AgentPrompted, agent.AgentBriefed, agent.ModelSwitched),
    *(agent.ContextCompacted, agent.ContextTrimmed, RequestRepaired),
)
_EXCHANGES = {agent.ModelCalled, agent.ModelReplied, agent.ContextCompacted}
_SEQ = attrgetter("seq")
_RESULTS = (ToolFinished.TYPE, ToolRefused.TYPE)

_Stubs: TypeAlias = dict[str, tuple[int, str]]
"""By call id: the last trim that names it, and what that put in the place of its result."""


@frozen
class ModelView:
    """What the model call at event `seq` was shown."""

    seq: int
    actor: str
    model: str
    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]


@frozen
class _Learned(Event):
    """Stands for an exchange that is passed over, in which a model proved to need repairs."""

    model: str
    kept: RequestRepaired


def model_view(store: Store, info: RunInfo, upto: int, actor: str) -> ModelView | None:
    """The last model call up to an event, of this agent if it made one. Blocks."""
    log = Picker(store, info)
    own_call = None if actor == HOST else _last_call(log, upto, actor)
    if (call := own_call or _last_call(log, upto, None)) is None:
        return None
    run_state = RunState()
    states = AgentStates(run_state)
    shared, own = log.of(_SHARED, 0, call.seq), _history(log, call.actor, call.seq, {})
    for record in merge(shared, own, key=_SEQ):
        if isinstance(event := record.event, _Learned):
            states.agents[record.actor].repairs.keep(event.model, event.kept.repairs)
        elif isinstance(event, agent.ContextCompacted):
            # An earlier one may have kept messages that were passed over, and that the last drops.
            had = len(states.agents[record.actor].conversation.messages)
            states.evolve(evolve(record, event=evolve(event, kept=min(event.kept, had))))
        else:
            states.evolve(record)
        if isinstance(event, _SHARED):
            run_state.evolve(record)
    sent = repaired(model_request(states.agents[call.actor]))
    return ModelView(call.seq, call.actor, sent.model, sent.system, sent.tools, (*sent.messages,))


def _last_call(log: Picker, upto: int, actor: str | None) -> Record | None:
    return next(log.of([agent.ModelCalled], 0, upto, actor, backwards=True), None)


def _history(log: Picker, actor: str, upto: int, later: _Stubs) -> Iterator[Record]:
    """In order, events whose fold gives the conversation that the agent had at `upto`."""
    landmarks = list(log.of(_LANDMARKS, 0, upto, actor))
    first, compaction, stubs, wanted = landmarks[0], 0, _Stubs(), _OWN - {ToolStarted}
    for record in landmarks:
        match record.event:
            case agent.ContextCompacted():
                compaction = record.seq
            case agent.ContextTrimmed(calls, stub):
                stubs |= dict.fromkeys(calls, (record.seq, stub))
            case agent.AgentBriefed(delegated=True):
                wanted = _OWN  # Only there does the start of a call show in the conversation.
    stubs |= later
    read = partial(log.of, actor=actor, abridge=partial(_stubbed, stubs))
    if kept := _kept_exchanges(log, actor, first.seq, compaction):
        yield from _lasting(log, [each for each in landmarks if each.seq < kept[0].seq])
        yield from merge(kept, read(wanted - _EXCHANGES, kept[0].seq, compaction), key=_SEQ)
    elif isinstance(first.event, agent.AgentPrompted) and first.event.like:
        yield from _history(log, first.event.like, first.seq, stubs)
    yield from read(wanted, compaction if kept else first.seq - 1, upto)


def _stubbed(stubs: _Stubs, entry: Entry) -> Entry:
    """A result that will be trimmed comes as its stub at once, so its text is never loaded."""
    if stubs and entry.type in _RESULTS:
        fields = json.loads(entry.payload)
        seq, stub = stubs.get(fields["call_id"], (0, ""))
        if seq > entry.seq:
            kept = {name: fields[name] for name in ("call_id", "name", "status")}
            return evolve(entry, payload=json.dumps(kept | {"output": stub}).encode())
    return entry


def _kept_exchanges(log: Picker, actor: str, after: int, compaction: int) -> list[Record]:
    """The calls, replies and compactions up to this one, from far enough back for what it kept.

    The first is a call after a plain reply, so that no retry or repair is under way. If there is no
    such call, there are none.
    """
    found: list[Record] = []
    lacking, following, replied = sys.maxsize, None, 0
    for record in log.of(_EXCHANGES, after, compaction, actor, backwards=True):
        match record.event:
            case agent.ContextCompacted(kept=kept):
                lacking, following = min(lacking, kept), None
            case agent.ModelReplied(message, stop=stop) if stop != "partial":
                replied = 1 + len(message.calls)
            case agent.ModelCalled(purpose=purpose):
                if replied and purpose == "turn":
                    if following and lacking <= 0:
                        return [each for each in reversed(found) if each.seq >= following]
                    lacking -= replied
                following, replied = record.seq, 0
        found.append(record)
    return []


def _lasting(log: Picker, landmarks: list[Record]) -> Iterator[Record]:
    """They leave the agent in a turn, with its model, its brief and the repairs that it needs."""
    for record in landmarks:
        match event := record.event:
            case agent.AgentPrompted():
                yield evolve(record, event=evolve(event, text="(compacted)", like=""))
            case agent.AgentBriefed() | agent.ModelSwitched():
                yield record
            case RequestRepaired(kept=True):
                call = _last_call(log, record.seq, record.actor)
                if call and isinstance(call.event, agent.ModelCalled):
                    yield evolve(record, event=_Learned(call.event.model, event))
