"""A run at one event, frozen: all that a screen needs to draw it."""

from collections.abc import Iterator, Mapping

from attrs import Factory

from playbill_events.agent import ModelWaiting
from playbill_events.base import HOST, Record
from playbill_events.classes import frozen
from playbill_events.files import FileChange
from playbill_events.messages import Usage
from playbill_events.run import Failure, ProgramFinished
from playbill_events.settings import Settings
from playbill_events.tools import TaskItem
from playbill_projections.checks import Check
from playbill_projections.entries import AssistantEntry, Entry, ToolEntry, describe_call
from playbill_projections.run_state import Pending
from playbill_projections.steps import StepTree, StepView, is_health_check
from playbill_projections.text import count
from playbill_projections.unmet import Unmet
from playbill_projections.usage import Sample

CROWD = 12
"""Of more siblings than this, an outline lists only the ones that matter now."""
_NEWS = ("running", "failed", "aborted")


@frozen
class AgentView:
    """One agent, as a screen lists it."""

    parent: str
    name: str
    step: str
    seq: int
    status: str = "idle"
    """`running` during a turn, `idle` between turns, or how the agent finished."""
    doing: str = ""
    since: str = ""
    """When its turn began, or was resumed."""
    model: str = ""
    """The one that it called last."""
    hook: str = ""
    """The command of the hook that it waits for."""


@frozen
class OutlineRow:
    """A step or an agent in the outline. Its text is not yet safe for a terminal."""

    depth: int
    label: str
    status: str
    progress: str = ""
    note: str = ""
    seq: int = 0
    """Where it began in the log; 0 if it has not."""
    is_agent: bool = False


@frozen
class ViewSnapshot:
    """All that a screen shows of a run at one event."""

    record: Record
    exact: bool
    """False for a sketch from the nearest events, while the log is still being indexed."""
    program: str
    status: str
    reason: str
    failure: Failure | None
    settings: Settings
    seconds: float
    result: ProgramFinished | None
    pending: tuple[Pending, ...]
    queued: tuple[str, ...]
    entries: tuple[Entry, ...]
    outline: tuple[OutlineRow, ...]
    only_step: str | None
    """The path of the program's step, if it has just one."""
    working: tuple[AgentView, ...]
    """The agents that are in a turn."""
    awaits_input: bool
    """Whether all that goes on is a conversation between two turns."""
    tasks: tuple[TaskItem, ...]
    changes: tuple[FileChange, ...]
    file_notes: tuple[str, ...]
    usage: Usage
    samples: tuple[Sample, ...]
    context: tuple[int, int]
    """Tokens in the context of the agent that spoke last, and its window."""
    unmet: tuple[Unmet, ...] = ()
    wait: ModelWaiting | None = None
    """Of the waits for a model, the one that ends first."""
    checks: tuple[Check, ...] = ()
    unsettled: tuple[Entry, ...] = ()
    """The entries that may still change, also those from before `entries`."""
    converses: bool = False
    askers: Mapping[str, str] = Factory(dict)
    """By the id of each open request, the item and the subagent that it is for."""

    @property
    def seq(self) -> int:
        return self.record.seq

    @property
    def stepwise(self) -> bool:
        """Whether there is more to outline than one step or one agent."""
        return len(self.outline) > 1

    @property
    def has_steps(self) -> bool:
        """Whether there are several, subagents aside."""
        return sum(not row.is_agent for row in self.outline) > 1

    @property
    def running_calls(self) -> list[ToolEntry]:
        calls = (entry for entry in self.unsettled if isinstance(entry, ToolEntry))
        return sorted((call for call in calls if call.status == "running"), key=lambda c: c.seq)

    @property
    def interruptible(self) -> bool:
        """Whether there is a turn, or a command of the person's own, for a cancel to end."""
        return bool(self.working) or any(call.actor == HOST for call in self.running_calls)

    @property
    def doing(self) -> tuple[str, str]:
        """Words for the work under way in a live run, and when it began."""
        working, calls = self.working, self.running_calls
        since = min((agent.since for agent in working), default=calls[0].time if calls else "")
        if len(working) > 1:
            return f"{count(len(working), 'agent')} at work", since
        if working and working[0].hook:
            return f"Running the hook {working[0].hook}", since
        if calls:
            return describe_call(calls[-1].name, calls[-1].arguments, 200), since
        if not working:
            return "", ""
        last = self.entries[-1] if self.entries else None
        writing = isinstance(last, AssistantEntry) and last.state == "streaming" and last.text
        return working[0].doing or ("Writing" if writing else "Thinking"), since

    @property
    def idle(self) -> bool:
        """Whether a live run only waits for the person's next message."""
        return self.awaits_input and not (self.pending or self.queued or self.doing[0])


def who_is(actor: str, tree: StepTree, agents: Mapping[str, AgentView]) -> str:
    """The items of fan-outs and the subagents that an actor works for, outermost first."""
    names = []
    while actor:
        if (agent := agents.get(actor)) and agent.parent:
            names.append(f"subagent: {agent.name}")
        elif actor.endswith("]") and (step := tree.steps.get(actor)):
            names.append(step.title or step.label)
        actor = actor.rpartition("/")[0]
    return " › ".join(reversed(names))


def outline(tree: StepTree, agents: Mapping[str, AgentView]) -> tuple[OutlineRow, ...]:
    """The steps, with subagents under the step or agent that started them."""
    offspring: dict[str, list[str]] = {}
    for path, agent in agents.items():
        offspring.setdefault(agent.parent, []).append(path)

    def agent_rows(paths: list[str], depth: int) -> Iterator[OutlineRow]:
        for place, path in enumerate(paths):
            agent = agents[path]
            busy = agent.status == "running"
            if busy or place >= len(paths) - CROWD // 2:
                note = agent.doing if busy else ""
                yield OutlineRow(
                    depth, agent.name or "agent", agent.status, "", note, agent.seq, True
                )
                yield from agent_rows(offspring.get(path, []), depth + 1)

    def step_rows(steps: list[StepView], depth: int) -> Iterator[OutlineRow]:
        shown = steps = [s for s in steps if s.status in _NEWS or not is_health_check(s.path)]
        if depth and len(steps) > CROWD:
            shown = [s for s in steps if s.status in ("running", "waiting")][: CROWD * 2]
            shown += [s for s in steps if s.status in ("failed", "aborted")][:CROWD]
        for step in shown:
            note = step.activity if step.status == "running" else step.reason
            yield OutlineRow(depth, step.label, step.status, step.progress, note, step.seq)
            yield from step_rows(list(step.children.values()), depth + 1)
            yield from agent_rows(offspring.pop(step.agent, []) if step.agent else [], depth + 1)
        if len(shown) < len(steps):
            yield OutlineRow(depth, f"{len(steps) - len(shown):,} more", "success")

    lone = [path for path in offspring.get("", []) if not agents[path].step]
    roots = list(tree.roots.values())
    if tree.only_step and not roots[0].children:
        roots = roots[-1:]  # A conversation that is taken up again is still one conversation.
    return (*step_rows(roots, 0), *agent_rows(lone, 0))
