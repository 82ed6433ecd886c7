"""All the folds behind a screen, run together, and the checkpoints that let one start anywhere."""

from collections.abc import Callable, Iterable

import attrs
from attrs import evolve

from playbill_events import agent, requests, run
from playbill_events.base import Record
from playbill_events.classes import frozen
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.tools import TasksUpdated
from playbill_events.tries import AgentReplaced
from playbill_projections.account import Account
from playbill_projections.activity import Activity
from playbill_projections.forge import ForgeState
from playbill_projections.run_state import Pending
from playbill_projections.setup import Setup
from playbill_projections.steps import StepTree, StepView
from playbill_projections.text import one_line
from playbill_projections.transcript import Transcript
from playbill_projections.usage import UsageState
from playbill_projections.view_snapshot import AgentView, ViewSnapshot, outline, who_is

WINDOW = 80
"""Entries of the transcript in one snapshot."""

attrs.resolve_types(StepView)


@frozen
class Checkpoint:
    """A `ViewFold` as small data. It names the events that hold text, and copies none of them."""

    activity: Activity
    usage: UsageState
    steps: StepTree
    agents: dict[str, AgentView]
    held: dict[str, int]
    sources: list[int]


class ViewFold:
    """Its size follows the number of steps and changed files, not the length of the log."""

    def __init__(self) -> None:
        self._activity = Activity()
        self._usage = UsageState()
        self._steps = StepTree()
        self._transcript = Transcript(WINDOW)
        self._agents: dict[str, AgentView] = {}
        self._held: dict[str, Record] = {}
        """Events that are shown whole, by their role."""

    @property
    def seq(self) -> int:
        return self._activity.run.seq

    def evolve(self, record: Record) -> None:
        self._activity.evolve(record)
        self._activity.run.call_ids.clear()
        self._usage.evolve(record)
        self._steps.evolve(record)
        self._transcript.evolve(record)
        self._held["last"] = record
        if type(record.event) in _WATCHED:
            self._hold(record)
            self._follow_agent(record)

    def _hold(self, record: Record) -> None:
        match event := record.event:
            case requests.RequestOpened():
                self._held[f"request {event.id}"] = record
            case requests.RequestAnswered() | requests.RequestClosed():
                self._held.pop(f"request {event.id}", None)
            case run.InputReceived() if event.mode != "note":
                self._held[f"input {event.id}"] = record
            case agent.InputTaken():
                self._held.pop(f"input {event.id}", None)
            case run.ProgramFinished():
                self._held["result"] = record
            case run.RunResumed():
                self._held.pop("result", None)
            case TasksUpdated():
                self._held["tasks"] = record

    def _follow_agent(self, record: Record) -> None:
        event, view = record.event, self._agents.get(record.actor)
        if isinstance(event, run.RunResumed):
            self._agents = {path: evolve(v, since=record.time) for path, v in self._agents.items()}
        if isinstance(event, agent.AgentPrompted):
            spec = event.spec
            name = one_line(event.text, 40) if spec.parent else spec.name
            status = "idle" if spec.converse and not event.text else "running"
            view = AgentView(spec.parent, name, event.step, record.seq, status, "", record.time)
        elif view is None:
            return
        elif isinstance(event, agent.ModelCalled | agent.InputTaken):
            if view.status != "running":
                view = evolve(view, status="running", doing="", since=record.time)
            if isinstance(event, agent.ModelCalled) and event.model != view.model:
                view = evolve(view, model=event.model)
        elif isinstance(event, agent.AgentSignalled) and event.kind == "status":
            view = evolve(view, doing=one_line(event.text))
        elif isinstance(event, HookStarted | HookFinished):
            view = evolve(view, hook=one_line(event.command) * isinstance(event, HookStarted))
        elif isinstance(event, agent.TurnFinished):
            view = evolve(view, status="idle")
        elif isinstance(event, agent.AgentFinished):
            view = evolve(view, status=event.status)
        elif isinstance(event, AgentReplaced):
            view = evolve(view, status="skipped")
        self._agents[record.actor] = view

    def snapshot(self, *, exact: bool = True) -> ViewSnapshot:
        """The view as it is now. At least one event must have been folded."""
        state = self._activity.run
        held = [(r.actor, r.event) for role, r in self._held.items() if role != "last"]
        events = [event for _, event in held]
        working = tuple(view for view in self._agents.values() if view.status == "running")
        return ViewSnapshot(
            record=self._held["last"],
            exact=exact,
            program=state.program,
            status=state.status,
            reason=state.reason,
            failure=state.failure,
            settings=state.settings,
            seconds=state.seconds,
            result=next((e for e in events if isinstance(e, run.ProgramFinished)), None),
            pending=tuple(
                Pending(actor, e) for actor, e in held if isinstance(e, requests.RequestOpened)
            ),
            queued=tuple(e.as_typed or e.mode for e in events if isinstance(e, run.InputReceived)),
            entries=tuple(self._transcript.entries),
            outline=outline(self._steps, self._agents),
            only_step=self._steps.only_step,
            working=working,
            awaits_input=self._activity.between_turns and not working,
            tasks=next((e.tasks for e in events if isinstance(e, TasksUpdated)), ()),
            changes=tuple(state.changes.values()),
            file_notes=state.file_notes,
            usage=self._usage.total,
            samples=tuple(self._usage.samples),
            context=self._usage.fullness(),
            unmet=state.unmet.all,
            checks=state.checks.all(),
            wait=state.waits.for_model,
            unsettled=tuple(self._transcript.unsettled),
            converses=self._activity.converses,
            askers={
                e.id: who_is(actor, self._steps, self._agents)
                for actor, e in held
                if isinstance(e, requests.RequestOpened)
            },
        )

    def endless_transcript(self) -> Transcript:
        """Its transcript, which from now on drops no entry. The fold is of no use afterwards."""
        self._transcript.lift_limit()
        return self._transcript

    def checkpoint(self) -> Checkpoint:
        """It shares parts with the fold, so turn it into data before the next event."""
        # What a screen needs of these parts it has in `held`, and the rest needs none of them.
        shown = evolve(self._activity.run, pending={}, inputs={}, notes=[], result=None, base=None)
        shown.account, shown.setup = Account(), Setup()
        shown.forge = ForgeState(pushing=shown.forge.pushing)
        return Checkpoint(
            evolve(self._activity, run=shown),
            self._usage,
            evolve(self._steps, steps={}),
            self._agents,
            {role: record.seq for role, record in self._held.items()},
            sorted(self._transcript.sources()),
        )

    @classmethod
    def restore(
        cls, saved: Checkpoint, fetch: Callable[[list[int]], Iterable[Record]]
    ) -> "ViewFold":
        """`fetch` reads the events with these ascending sequence numbers."""
        records = {r.seq: r for r in fetch(sorted({*saved.sources, *saved.held.values()}))}
        view_fold = cls()
        view_fold._activity, view_fold._usage = saved.activity, saved.usage
        view_fold._agents = saved.agents
        view_fold._steps = evolve(saved.steps, steps={s.path: s for _, s in saved.steps.walk()})
        view_fold._held = {role: records[seq] for role, seq in saved.held.items()}
        for seq in saved.sources:
            view_fold._transcript.evolve(records[seq])
        return view_fold


_WATCHED = {
    *(requests.RequestOpened, requests.RequestAnswered, requests.RequestClosed),
    *(run.InputReceived, run.ProgramFinished, run.RunResumed, TasksUpdated),
    *(agent.AgentPrompted, agent.InputTaken, agent.ModelCalled, agent.AgentSignalled),
    *(agent.TurnFinished, agent.AgentFinished, AgentReplaced, HookStarted, HookFinished),
}
