"""Which hooks are owed and what they have said, as folds of the log.

Every text here reaches the model or the log, so changing one changes behaviour: see `Change`.
"""

import json
import re
from collections.abc import Sequence

from attrs import Factory

from playbill_events.agent import AgentTold, ModelCalled, TurnFinished
from playbill_events.base import HOST, Event, Record
from playbill_events.classes import define
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.messages import ToolCall
from playbill_events.program import StepStarted
from playbill_events.run import RunFinished, RunForked, RunResumed
from playbill_events.settings import Hook, HookPoint
from playbill_events.tools import ToolFinished, ToolRefused
from playbill_projections.run_state import RunState
from playbill_projections.text import head_and_tail, some_names

GUARDS = ("before_tool", "message")
"""The points at which a hook that gives no answer blocks."""

MAX_REFUSALS = 8
"""How often hooks may send an agent back to work in one turn."""


def listed_in(match: str) -> list[str]:
    """The names in a `match`, or none if it is a regular expression."""
    plain = re.fullmatch(r"[\w|, -]+", match)
    return [name.strip() for name in re.split("[|,]", match)] if plain else []


@define(eq=False)
class Round:
    """The hooks of one point, for one call, message or occasion."""

    on: HookPoint
    subject: str = ""
    call: ToolCall | None = None
    """As the hooks so far have rewritten it."""
    result: ToolFinished | None = None
    text: str = ""
    """The message, or the agent's last words."""
    blocked: str = ""
    asked: str = ""
    allowed: str = ""
    _seen: dict[Hook, int] = Factory(dict)
    """Each hook that has run, and how often the call had been rewritten by then."""
    _rewriters: list[Hook] = Factory(list)

    @property
    def rewritten(self) -> bool:
        return bool(self._rewriters)

    def next(self, hooks: Sequence[Hook]) -> HookStarted | None:
        if not hooks or self.blocked:
            return None
        owed = [n for n, hook in enumerate(hooks) if self._is_owed(hook)]
        return HookStarted(self.on, hooks[owed[0]].run, owed[0], self.subject) if owed else None

    def _is_owed(self, hook: Hook) -> bool:
        """A guard sees a call again that another has changed since.

        One that has itself rewritten it does not, unless it is a policy's.
        """
        if hook not in self._seen:
            return self._is_for(hook)
        changed = self._seen[hook] < len(self._rewriters)
        return changed and (hook.owner == "policy" or hook not in self._rewriters)

    def may_rewrite(self, hook: Hook, hooks: Sequence[Hook]) -> bool:
        """So that the round ends, a policy's guard does so again only after a lesser hook."""
        if hook not in self._rewriters:
            return True
        since, before = self._rewriters[self._seen[hook] :], hooks[: hooks.index(hook)]
        return any(each not in before and each.source != hook.source for each in since)

    def _is_for(self, hook: Hook) -> bool:
        if hook.on != self.on:
            return False
        if not hook.match or self.on in ("message", "turn_end"):
            return hook.claude or self.on != "run_start" or self.subject == "startup"
        names: Sequence[str] = [self.subject]
        if self.call:
            from playbill_actors.hooks.claude_terms import names_of

            names = names_of(self.call, ours_too=not hook.claude)
        if listed := listed_in(hook.match):
            return any(name in names for name in listed)
        return any(re.search(hook.match, name) for name in names)

    def close(self, hook: Hook, event: HookFinished) -> None:
        from playbill_projections.hooks import objection_of

        if event.arguments is not None and self.call:
            self._rewriters.append(hook)
            self.call = ToolCall(self.call.id, self.call.name, event.arguments)
            self.allowed = ""
        self._seen[hook] = len(self._rewriters)
        if self.on not in GUARDS:
            return
        if event.verdict in ("block", "stop"):
            self.blocked = objection_of(event)
        elif event.verdict == "ask":
            self.asked = objection_of(event)
        elif event.verdict == "allow":
            self.allowed = event.command


@define
class AgentHooks:
    """How one agent stands with the run's hooks. `AgentState` says when a point is reached."""

    run: RunState
    running: tuple[HookStarted, Hook, Round] | None = None
    guards: dict[str, Round] = Factory(dict)
    """By the id of a call that has not ended."""
    stopped: str = ""
    """Why a hook has ended the turn."""
    _due: list[Round] = Factory(list)
    _ending: Round | None = None
    _compaction: Round = Factory(lambda: Round("before_compact", "auto"))
    _untold: list[str] = Factory(list)
    _objection: str = ""
    """The latest that the model has not seen."""
    _refusals: int = 0

    def expect(self, calls: Sequence[ToolCall]) -> None:
        for call in calls:
            self.guards[call.id] = Round("before_tool", call.id, call)

    def reach(self, reached: Round) -> bool:
        """Whether any hook is owed for it. Those come before whatever else the agent does."""
        if owed := bool(reached.next(self.run.settings.hooks)):
            self._due.append(reached)
        return owed

    def ended(self, event: ToolFinished | ToolRefused, *, cancelled: bool) -> None:
        """A call that did not run to its end has no hooks after it."""
        guard = self.guards.pop(event.call_id, None)
        if not (guard and isinstance(event, ToolFinished)) or cancelled:
            return
        if self.run.settings.hooks and event.status in ("ok", "error", "timeout"):
            well = event.status == "ok" and not event.exit_code
            self.reach(
                Round("after_tool" if well else "after_failure", guard.subject, guard.call, event)
            )

    def concluded(self, text: str, subagent: str | None) -> None:
        """The model has had what it takes for the last word."""
        point: HookPoint = "turn_end" if subagent is None else "subagent_end"
        self._ending = Round(point, subagent or "", text=text)

    def asked_to_compact(self) -> None:
        self._compaction = Round("before_compact", "manual")

    def compacted(self) -> None:
        self._compaction = Round("before_compact", "auto")

    def cleared(self) -> None:
        self._untold = []
        self.reach(Round("run_start", "clear"))

    def drop_due(self) -> None:
        self._due = []

    @property
    def has_refused(self) -> bool:
        """Whether the agent is at work because a hook did not let its turn end."""
        return self._refusals > 0

    @property
    def busy(self) -> bool:
        return bool(self.running or self._due and self.next_due())

    def next_due(self) -> HookStarted | None:
        for each in self._due:
            if started := each.next(self.run.settings.hooks):
                return started
        return None

    def next_guard(self, call_id: str) -> HookStarted | None:
        guard = self.guards.get(call_id)
        return guard.next(self.run.settings.hooks) if guard else None

    def before_compacting(self) -> HookStarted | None:
        return self._compaction.next(self.run.settings.hooks)

    def told(self) -> AgentTold | None:
        return AgentTold("\n\n".join(self._untold), "hook") if self._untold else None

    def before_ending(self) -> Event | None:
        """What must come before the turn ends well."""
        if self._ending and (started := self._ending.next(self.run.settings.hooks)):
            return started
        if self._objection and self._refusals >= MAX_REFUSALS:
            gave_up = f"Gave up after hooks had sent the agent back {MAX_REFUSALS} times."
            return TurnFinished("failed", f"{gave_up} {head_and_tail(self._objection, 1000)}")
        return self.told() if self._objection else None

    def evolve(self, event: Event) -> None:
        if type(event) not in _FOLDED:
            return
        match event:
            case HookStarted(on, _, number, subject):
                rounds = (*self._due, self.guards.get(subject), self._ending, self._compaction)
                found = (r for r in rounds if r and (r.on, r.subject) == (on, subject))
                # A fold that passes over old events, as for `show --at`, may not have reached it.
                self.running = event, self.run.settings.hooks[number], next(found, Round(on))
            case HookFinished():
                self._close(event)
            case AgentTold(why="hook"):
                self._refusals += bool(self._objection and self._ending)
                self._untold, self._objection = [], ""
            case ModelCalled():
                self._due, self._ending = [], None
            case TurnFinished():
                self._ending, self._objection, self._refusals, self.stopped = None, "", 0, ""

    def _close(self, event: HookFinished) -> None:
        from playbill_projections.hooks import name_of, objection_of

        assert self.running
        (_, hook, closed), self.running = self.running, None
        closed.close(hook, event)
        self._due = [each for each in self._due if each.next(self.run.settings.hooks)]
        if event.verdict == "stop" and closed is self._ending:
            self._ending, self._objection = None, ""
        elif event.verdict == "stop":
            self.stopped = objection_of(event)
        elif event.verdict == "block" and event.on not in GUARDS:
            self._objection = objection_of(event)
            self._untold.append(self._objection)
        name = name_of(event)
        if event.arguments is not None:
            rewritten = head_and_tail(json.dumps(event.arguments, ensure_ascii=False), 2000)
            self._untold.append(f"{name} changed the input of {event.subject} to: {rewritten}")
        if event.seen:
            paths = some_names([file.path for file in event.seen])
            self._untold.append(f"{name} changed {paths}. Read again what you need to quote.")
        if event.context:
            self._untold.append(f"{name} adds:\n{event.context}")


_FOLDED = {HookStarted, HookFinished, AgentTold, ModelCalled, TurnFinished}


@define
class RunHooks:
    """How a run stands with the hooks of its start and its end, which the host runs."""

    run: RunState
    running: tuple[HookStarted, Hook] | None = None
    start: Round = Factory(lambda: Round("run_start", "startup"))
    end: Round = Factory(lambda: Round("run_end", "other"))
    _has_worked: bool = False

    def evolve(self, record: Record) -> None:
        if type(event := record.event) not in _RUN_FOLDED:
            return
        match event:
            case HookStarted() if record.actor == HOST:
                self.running = event, self.run.settings.hooks[event.number]
            case HookFinished() if record.actor == HOST and self.running:
                (self.start if event.on == "run_start" else self.end).close(self.running[1], event)
                self.running = None
            case ModelCalled() | StepStarted():
                self._has_worked = True
            case RunForked():
                self.start, self._has_worked = Round("run_start", "startup"), False
            case RunResumed() if self._has_worked:
                # A worker that takes a run up after a wait for the clock has resumed nothing.
                queued = self.run.queued
                if not (event.by_worker and queued and queued.not_before):
                    self.start = Round("run_start", "resume")
            case RunFinished():
                self.end = Round("run_end", "other")


_RUN_FOLDED = {
    *(HookStarted, HookFinished, ModelCalled, StepStarted),
    *(RunForked, RunResumed, RunFinished),
}
