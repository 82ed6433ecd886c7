"""The tree of a program's steps, with the status and progress of each."""

from collections.abc import Iterable, Iterator

from attrs import Factory

from playbill_events.agent import AgentPrompted, AgentSignalled, TurnFinished
from playbill_events.base import HOST, Json, Record
from playbill_events.classes import define
from playbill_events.effects import STEP_INTENTS
from playbill_events.program import (
    FOLLOW_UP,
    HEALTH,
    CommandStarted,
    ProgramLoaded,
    ProjectDetected,
    StepFinished,
    StepRetried,
    StepStarted,
)
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.tries import TryMeasured
from playbill_projections.text import count
from playbill_projections.times import seconds_between

_DONE = ("success", "skipped", "stopped")


def parent_path(path: str) -> str:
    """The path of the step that holds this one; empty at the top."""
    return path[: path.rindex("[")] if path.endswith("]") else path.rpartition("/")[0]


def step_id(path: str) -> str:
    """The id of the step at this path, as written in its program."""
    return path.rpartition("/")[2].partition("[")[0]


def is_health_check(path: str) -> bool:
    """One that passes is no news, so screens leave it out."""
    return step_id(path).startswith(HEALTH)


def is_follow_up(path: str) -> bool:
    return path.startswith(FOLLOW_UP)


@define
class StepView:
    """One step, or one item of a fan-out, as a screen shows it."""

    path: str
    kind: str = ""
    title: str = ""
    status: str = "pending"
    """`pending`, `running`, `waiting` (for an answer), or how the step finished."""
    reason: str = ""
    """Why it failed, was skipped or stopped the run."""
    activity: str = ""
    """The command in flight, or the agent's latest status marker."""
    attempt: int = 1
    attempts: int = 1
    total: int | None = None
    """The number of items, for a fan-out."""
    done: int = 0
    contest: bool = False
    """Whether the items are tries, of which one is kept."""
    agent: str = ""
    """The path of the agent that the step prompted."""
    seq: int = 0
    started: str = ""
    finished: str = ""
    children: dict[str, "StepView"] = Factory(dict)

    @property
    def id(self) -> str:
        return step_id(self.path)

    @property
    def label(self) -> str:
        """Short, and not yet safe for a terminal: it may quote an item."""
        if self.path.endswith("]"):
            return f"{self.path[self.path.rindex('[') :]} {self.title}".rstrip()
        return self.title or self.id

    @property
    def progress(self) -> str:
        if self.total is not None:
            return f"{self.done}/{self.total}"
        return f"attempt {self.attempt}/{self.attempts}" if self.attempt > 1 else ""

    @property
    def seconds(self) -> float | None:
        ended = self.started and self.finished
        return seconds_between(self.started, self.finished) if ended else None


@define
class StepTree:
    """Folds in place. A step still `running` when the run is not was interrupted."""

    program: str = ""
    description: str = ""
    project: ProjectDetected | None = None
    roots: dict[str, StepView] = Factory(dict)
    steps: dict[str, StepView] = Factory(dict)
    """Every step, by path."""
    _agents: dict[str, str] = Factory(dict)

    def evolve(self, record: Record) -> None:
        match event := record.event:
            case ProgramLoaded():
                self._plan(event)
            case ProjectDetected():
                self.project = event
            case StepStarted():
                self._start(record, event)
            case StepFinished():
                self._finish(record, event)
            case StepRetried():
                step = self._at(record.actor)
                step.attempt = event.attempt
                self._forget(step.children.values())
                step.children, step.done = {}, 0
            case TryMeasured():
                self._at(record.actor).activity = f"changed {count(len(event.files), 'file')}"
            case CommandStarted():
                # An agent runs the check of `--until` itself, and a lone one has no step.
                if owner := self.step_of(record.actor):
                    owner.activity = event.command
            case AgentPrompted() if event.step:
                step = self._at(event.step)
                step.agent, step.activity = record.actor, ""
                self._agents[record.actor] = event.step
            case AgentSignalled(kind="status") if owner := self.step_of(record.actor):
                owner.activity = event.text
            case TurnFinished() if owner := self.steps.get(self._agents.get(record.actor, "")):
                owner.activity = ""
            case RequestOpened() if owner := self.step_of(record.actor):
                owner.status = "waiting"
            case RequestAnswered() | RequestClosed() if owner := self.step_of(record.actor):
                owner.status = "running" if owner.status == "waiting" else owner.status
            case _ if record.actor != HOST and (kind := STEP_INTENTS.get(type(event))):
                self._at(record.actor).activity = kind.aim(event)[0]

    @property
    def only_step(self) -> str | None:
        """The path of the program's one step, follow-ups aside."""
        own = [path for path in self.roots if not is_follow_up(path)]
        return own[0] if len(own) == 1 else None

    def step_of(self, actor: str) -> StepView | None:
        """The step for which this actor works: itself, its agent, or a subagent of that."""
        while actor:
            if step := self.steps.get(self._agents.get(actor, actor)):
                return step
            actor = actor.rpartition("/")[0]
        return None

    def walk(self) -> Iterator[tuple[int, StepView]]:
        """Each step with its depth, in the order of an outline."""
        stack = [(0, step) for step in reversed(self.roots.values())]
        while stack:
            depth, step = stack.pop()
            yield depth, step
            stack.extend((depth + 1, child) for child in reversed(step.children.values()))

    def _at(self, path: str) -> StepView:
        if path not in self.steps:
            parent = parent_path(path)
            siblings = self._at(parent).children if parent else self.roots
            self.steps[path] = siblings[path] = StepView(path)
        return self.steps[path]

    def _plan(self, event: ProgramLoaded) -> None:
        self.program, self.description = event.name, event.description
        old, self.roots = self.roots, {}
        for planned in event.plan:
            step = old.pop(planned.id, None) or StepView(planned.id, planned.kind, planned.title)
            self.roots[planned.id] = self.steps[planned.id] = step
        self._forget(old.values())

    def _forget(self, steps: Iterable[StepView]) -> None:
        for step in steps:
            del self.steps[step.path]
            self._forget(step.children.values())

    def _start(self, record: Record, event: StepStarted) -> None:
        step = self._at(record.actor)
        # After a resume, an `always` step is done afresh, and so are a step's tries.
        if step.status in _DONE or event.contest or step.contest:
            self._forget(step.children.values())
            step.children, step.done = {}, 0
        step.kind, step.title, step.status, step.reason = event.kind, event.title, "running", ""
        step.attempt, step.attempts, step.contest = 1, event.attempts, event.contest
        step.total = None if event.items is None else len(event.items)
        step.seq, step.started, step.finished = record.seq, record.time, ""

    def _finish(self, record: Record, event: StepFinished) -> None:
        step = self._at(record.actor)
        step.status, step.reason, step.activity = event.status, event.reason, ""
        step.seq, step.finished = step.seq or record.seq, record.time
        if step.path.endswith("]"):
            whole = self.steps[parent_path(step.path)]
            whole.done += whole.contest or event.status in _DONE


def steps_data(tree: StepTree) -> list[Json]:
    """The steps as `show --json` and snapshots list them."""
    return [
        {"path": step.path, "depth": depth, "status": step.status, "reason": step.reason}
        for depth, step in tree.walk()
    ]


def seq_before(records: Iterable[Record], step: str) -> int | None:
    """The last event before a step first began. `step` is a path, or else an id."""
    by_id = None
    for record in records:
        if isinstance(record.event, StepStarted | StepFinished):
            if record.actor == step:
                return record.seq - 1
            if by_id is None and step_id(record.actor) == step:
                by_id = record.seq - 1
    return by_id
