"""The repairs that an agent tries on a failed request, one after another, and those that it keeps.

The back end lists with each failure the repairs that may help. `next_repair` is part of `decide`.
"""

import re
from collections import Counter
from collections.abc import Sequence

from attrs import Factory

from playbill_actors.models.repairing import EDITS, STANDING
from playbill_events.agent import ModelFailed, TurnFinished
from playbill_events.base import Event
from playbill_events.classes import define
from playbill_events.messages import ToolCall
from playbill_events.repairs import Repair, RequestRepaired
from playbill_projections.text import count

MAX_REPAIRS = 12
"""For one request. Summaries, the last resort, come on top."""

MAX_RELAPSES = 3
SOON = 10
"""Replies. A model that gets further between two summaries is making progress."""


@define
class Relapses:
    """Notices a model that repeats, after each summary, the calls that got its history refused."""

    _last: Sequence[ToolCall] = ()
    _since: int = 0
    _summarised: Counter[str] = Factory(Counter)

    @property
    def hopeless(self) -> bool:
        return self._summarised[self._key] >= MAX_RELAPSES

    @property
    def _key(self) -> str:
        return repr([(call.name, call.arguments) for call in self._last])

    def replied(self, calls: Sequence[ToolCall], *, after_summary: bool) -> None:
        self._since = 0 if after_summary else self._since + 1
        if after_summary:
            self._summarised[self._key] += 1
        elif self._since > SOON:
            self._summarised.clear()
        self._last = calls


@define
class Ladder:
    """How far the repair of one request has got."""

    model: str = ""
    tried: Counter[Repair] = Factory(Counter)
    trial: tuple[Repair, ...] = ()
    against: dict[Repair, str] = Factory(dict)
    """What the server had said when each was last tried."""

    @property
    def summaries(self) -> int:
        return self.tried[Repair("summary")] if self.tried else 0

    def climb(self, event: RequestRepaired, fault: ModelFailed) -> None:
        self.tried[event.repairs[-1]] += 1
        self.trial, self.against[event.repairs[-1]] = event.repairs, _gist(fault)

    def next_repair(self, fault: ModelFailed) -> RequestRepaired | None:
        left = Counter(fault.repairs) - self.tried
        summaries = [repair for repair in left if repair.kind == "summary"]
        untried = [repair for repair in left if repair not in summaries]
        # While the server complained of another fault, a repair could not show its worth.
        masked = [
            repair
            for repair in lasting(fault.repairs)
            if repair not in self.trial and self.against.get(repair) != _gist(fault)
        ]
        mild = untried + masked if self.tried.total() < MAX_REPAIRS else []
        if repair := next(iter(mild + summaries), None):
            return RequestRepaired((*self._held(fault, repair), repair))
        return None

    def excused(self, step: Event | None) -> Event | None:
        """A turn that fails after all says what has been tried."""
        if not isinstance(step, TurnFinished):
            return step
        tried = f"{count(self.tried.total(), 'attempt')} to repair the request did not help."
        return TurnFinished("failed", f"{step.error} {tried} Another --model may take it.")

    def _held(self, fault: ModelFailed, following: Repair) -> tuple[Repair, ...]:
        """A repair after which the server complains of something else has cured one fault."""
        if not self.trial:
            return ()
        helped = _gist(fault) != self.against[self.trial[-1]]
        # With one bad tool left out, the same words may be about the next.
        helped |= bool(following.tools and self.trial[-1].tools)
        return lasting(self.trial if helped else self.trial[:-1])


@define
class Repairs:
    """The repairs that have worked for one agent."""

    standing: dict[str, tuple[Repair, ...]] = Factory(dict)
    """By model."""
    untold: tuple[Repair, ...] = ()
    """Those that the last reply has proved, until the log says so."""
    refused: bool = False
    """Whether the conversation has been refused since the model last answered it."""

    def keep(self, model: str, trial: tuple[Repair, ...]) -> None:
        self.untold, self.refused = lasting(trial), False
        if new := tuple(repair for repair in trial if repair.kind in STANDING):
            self.standing[model] = self.standing.get(model, ()) + new


def lasting(repairs: tuple[Repair, ...]) -> tuple[Repair, ...]:
    return tuple(repair for repair in repairs if repair.kind in STANDING or repair.kind in EDITS)


def _gist(fault: ModelFailed) -> str:
    """Without the counts and the ids that differ from one request to the next."""
    return " ".join(word for word in fault.message.split() if not re.search(r"\d", word))
