"""Judges a run's calls again with further rules, as `replay --allow` and `--deny` do."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from attrs import Factory

from playbill_actors.permissions.judging import Verdict, judge
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.replay import check_behaviour
from playbill_events.agent import ModelReplied, PromptExpanded
from playbill_events.base import HOST, Record
from playbill_events.classes import define
from playbill_events.requests import RequestOpened
from playbill_events.settings import Rules
from playbill_events.tools import PermissionDecided, ToolInspected, ToolStarted

Outcome: TypeAlias = Literal["allowed", "denied", "asked"]

_OUTCOMES: dict[str, Outcome] = {
    "free": "allowed",
    "allow": "allowed",
    "deny": "denied",
    "ask": "asked",
}


@define
class Difference:
    """A call for which the further rules change what the rules say."""

    run: str
    seq: int
    """Where it was judged: the request, the decision, or the start of a call that needed none."""
    actor: str
    call: str
    was: Outcome
    now: Outcome
    reason: str
    granted: bool | None = None
    by: str = ""
    """What became of it, and on whose word. A request that is still open has neither."""


@define
class Rejudged:
    """Takes one run after another. A call that a fork inherits counts once."""

    rules: Rules
    calls: int = 0
    unjudged: int = 0
    """Calls that a vendor's CLI made without asking, of which the log has nothing to judge."""
    differences: list[Difference] = Factory(list)
    _seen: set[str] = Factory(set)

    def add(self, records: Iterable[Record]) -> None:
        folds = RunFolds()
        names: dict[str, str] = {}
        waiting: dict[str, ToolInspected | None] = {}
        changed: dict[str, Difference] = {}
        for record in records:
            check_behaviour(folds)
            event = record.event
            if isinstance(event, ModelReplied | PromptExpanded):
                calls = event.message.calls if isinstance(event, ModelReplied) else event.calls
                names |= {call.id: call.name for call in calls}
                waiting |= dict.fromkeys(call.id for call in calls)
            elif isinstance(event, ToolInspected) and event.call_id in waiting:
                waiting[event.call_id] = event
            elif isinstance(event, RequestOpened | PermissionDecided | ToolStarted):
                if event.call_id in waiting and record.actor != HOST:
                    inspected = waiting.pop(event.call_id)
                    if found := self._judge(folds, record, names[event.call_id], inspected):
                        changed[event.call_id] = found
                if not isinstance(event, RequestOpened) and event.call_id in changed:
                    found = changed.pop(event.call_id)
                    decided = isinstance(event, PermissionDecided) and (event.granted, event.by)
                    found.granted, found.by = decided or (True, "")
            folds.evolve(record)

    def _judge(
        self, folds: RunFolds, record: Record, name: str, inspected: ToolInspected | None
    ) -> Difference | None:
        if record.hash in self._seen:
            return None
        self._seen.add(record.hash)
        if inspected is None:
            self.unjudged += isinstance(record.event, ToolStarted)
            return None
        self.calls += 1

        def verdict(rules: Rules) -> tuple[Outcome, Verdict]:
            found = judge(name, inspected.accesses, rules, folds.run.behaviour)
            only_a_person = inspected.parent_folder and found.outcome != "deny"
            return "asked" if only_a_person else _OUTCOMES[found.outcome], found

        own = folds.agent_states.agents[record.actor].rules
        (was, _), (now, new) = verdict(own), verdict(own + self.rules)
        if was == now:
            return None
        found = Difference(record.run, record.seq, record.actor, new.subject, was, now, new.reason)
        self.differences.append(found)
        return found
