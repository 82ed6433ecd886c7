"""Tokens, cost and context use: in all, by actor, by step and over time."""

from attrs import Factory

from playbill_events.agent import (
    AgentBriefed,
    AgentPrompted,
    ContextCleared,
    ContextCompacted,
    ContextTrimmed,
    ModelReplied,
)
from playbill_events.base import Record
from playbill_events.classes import define, frozen
from playbill_events.messages import Usage
from playbill_events.run import RunForked

SAMPLES = 96


@frozen
class Sample:
    """The run just after a reply."""

    seq: int
    time: str
    tokens: int
    """Spent so far."""
    cost: float
    context: int
    """The size of the conversation of the top-level agent that replied last."""


@define
class UsageState:
    """Folds in place. Like the run's state, a fork starts from nothing spent."""

    total: Usage = Usage()
    replies: int = 0
    by_actor: dict[str, Usage] = Factory(dict)
    by_step: dict[str, Usage] = Factory(dict)
    """By the path of the step that prompted. A subagent counts for its parent's step."""
    context: dict[str, int] = Factory(dict)
    """Tokens in each agent's conversation at its last reply; 0 just after a compaction."""
    windows: dict[str, int] = Factory(dict)
    latest: str = ""
    """The top-level agent that replied last."""
    samples: list[Sample] = Factory(list)
    """One for every `stride` replies; the stride doubles so that there are at most SAMPLES."""
    stride: int = 1
    steps: dict[str, str] = Factory(dict)
    subagents: set[str] = Factory(set)

    def evolve(self, record: Record) -> None:
        event, actor = record.event, record.actor
        if isinstance(event, ModelReplied):
            self._spend(record, event.usage)
        elif isinstance(event, AgentPrompted):
            if step := event.step or self.steps.get(event.spec.parent):
                self.steps[actor] = step
            if event.spec.parent:
                self.subagents.add(actor)
        elif isinstance(event, AgentBriefed):
            self.windows[actor] = event.context_window
            self.latest = self.latest or actor
        elif isinstance(event, ContextCompacted | ContextCleared):
            self.context[actor] = 0
        elif isinstance(event, ContextTrimmed):
            self.context[actor] = max(self.context.get(actor, 0) - event.tokens, 0)
        elif isinstance(event, RunForked):
            self.total, self.by_actor, self.by_step = Usage(), {}, {}
            self.replies, self.samples, self.stride = 0, [], 1

    def fullness(self) -> tuple[int, int]:
        """Tokens in the context of the `latest` agent, and the size of its window; 0 if unknown."""
        return self.context.get(self.latest, 0), self.windows.get(self.latest, 0)

    def _spend(self, record: Record, usage: Usage) -> None:
        actor = record.actor
        self.total += usage
        self.by_actor[actor] = self.by_actor.get(actor, Usage()) + usage
        if step := self.steps.get(actor):
            self.by_step[step] = self.by_step.get(step, Usage()) + usage
        if usage.input_tokens:
            self.context[actor] = usage.input_tokens + usage.output_tokens
        if actor not in self.subagents:
            self.latest = actor
        if self.replies % self.stride == 0:
            spent = self.total.input_tokens + self.total.output_tokens
            cost, context = self.total.cost or 0.0, self.context.get(self.latest, 0)
            self.samples.append(Sample(record.seq, record.time, spent, cost, context))
            if len(self.samples) > SAMPLES:
                self.samples, self.stride = self.samples[::2], self.stride * 2
        self.replies += 1


def short_count(number: int) -> str:
    """A count in at most five characters, such as `12.4k`."""
    for size, suffix in ((10**9, "G"), (10**6, "M"), (10**3, "k")):
        if number >= size * 0.9995:
            value = number / size
            return f"{value:.1f}{suffix}" if value < 99.95 else f"{value:.0f}{suffix}"
    return str(number)
