"""Notices when an agent repeats a call, or a short cycle of calls, and gets the same results.

The model is told once. If the calls keep failing, a person is asked whether to go on.
Every text here reaches the model or the log, so changing one changes behaviour: see `Change`.
"""

import json
import re
from collections import deque
from itertools import islice

from attrs import Factory

from playbill_events.agent import AgentPrompted, AgentTold, InputTaken, TurnFinished
from playbill_events.base import Event, Json
from playbill_events.behaviour import Change
from playbill_events.classes import define, frozen
from playbill_events.requests import Question, RequestAnswered, RequestClosed, RequestOpened
from playbill_events.tools import ToolFinished, ToolRefused
from playbill_projections.run_state import RunState
from playbill_projections.text import one_line

LONGEST_CYCLE = 5
NOTE_AT = 3
"""Rounds of a cycle."""
STUCK_AT = 20
"""Failed calls in one unbroken repetition."""

# A test runner that fails in just the same way still reports another time.
_DURATION = re.compile(r"(?<![\d.])(?:\d+\.\d+ ?(?:s|secs?|seconds)|\d+(?:\.\d+)? ?ms)\b")

_spelled = json.JSONEncoder(sort_keys=True).encode
"""Arguments are compared as JSON: to `==`, 1 and 1.0 and true are the same."""


@frozen
class _Made:
    """One call that has ended."""

    name: str
    failure: str | None
    """The end of what a call that failed was told."""


@define
class Repetition:
    """An agent's latest calls since anyone last gave it something new to go on."""

    request: str | None = None
    """The open `stuck` request."""
    _latest: deque[_Made] = Factory(lambda: deque(maxlen=LONGEST_CYCLE * STUCK_AT))
    _compared: deque[object] = Factory(lambda: deque(maxlen=LONGEST_CYCLE))
    """The last few calls with their results, newest first."""
    _matches: list[int] = Factory(lambda: [0] * LONGEST_CYCLE)
    """For each length of cycle, how many calls in a row were the same as one cycle before."""
    _told: bool = False
    _just_told: bool = False
    _stopped: bool = False

    def add(self, arguments: Json, ended: ToolFinished | ToolRefused) -> None:
        if ended.status in ("cancelled", "unknown"):
            return  # It has no result to compare, and being cut short does not end a loop.
        failed = ended.status != "ok"
        output = _DURATION.sub("", ended.output) if failed else ended.output
        images = [image.data for image in ended.images] if isinstance(ended, ToolFinished) else []
        whole = ended.name, _spelled(arguments), ended.status, output, images
        for place, before in enumerate(self._compared):
            self._matches[place] = self._matches[place] + 1 if before == whole else 0
        self._compared.appendleft(whole)
        self._latest.append(_Made(ended.name, ended.output[-2000:] if failed else None))
        self._told, self._just_told = self._told and bool(self._cycle()), False

    def evolve(self, event: Event) -> None:
        if type(event) not in _FOLDED:
            return
        match event:
            case AgentTold(why="loop"):
                self._told = self._just_told = True
            case RequestOpened(kind="stuck"):
                self.request = event.id
            case RequestClosed(self.request):
                self.request = None
            case RequestAnswered(self.request):
                self.request = None
                if event.values.get("stuck") == "continue":
                    self._forget()
                else:
                    self._stopped = True
            case AgentPrompted() | InputTaken():
                self._forget()
            case TurnFinished() if self._stopped:
                self._forget()

    def _forget(self) -> None:
        self._latest.clear()
        self._compared.clear()
        self._matches = [0] * LONGEST_CYCLE
        self._told = self._just_told = self._stopped = False

    def _cycle(self) -> int:
        """The length of the cycle that goes back furthest, or 0 if none has had enough rounds."""
        if not any(self._matches):
            return 0
        lengths = [n for n, same in enumerate(self._matches, 1) if same >= n * (NOTE_AT - 1)]
        return max(lengths, key=lambda n: self._matches[n - 1] + n, default=0)

    def _last(self, calls: int) -> list[_Made]:
        return list(islice(reversed(self._latest), calls))[::-1]

    def why_stuck(self) -> str:
        """Empty unless the calls keep failing. A model that was just told gets one more try."""
        if self._just_told or not (length := self._cycle()):
            return ""
        repeated = self._last(self._matches[length - 1] + length)
        failed = [made for made in repeated if made.failure is not None]
        if len(failed) < STUCK_AT:
            return ""
        what = f"The same call to {failed[-1].name} has"
        if length > 1:
            what = f"In a cycle of the same calls ({self._names(length)}), calls have"
        said = one_line((failed[-1].failure or "")[-300:], 300)
        return f"{what} failed {len(failed)} times with the same result: {said}"

    def _names(self, length: int) -> str:
        return ", ".join(made.name for made in self._last(length))

    def decide(self, run: RunState) -> Event | None:
        """What must come before the next model call."""
        if not (length := self._cycle()) or not run.has(Change.LOOPS_ARE_NOTICED):
            return None
        if self._stopped:
            return TurnFinished(
                "failed", f"The agent was stuck, and was stopped. {self.why_stuck()}"
            )
        if not self._told:
            return AgentTold(self._note(length), "loop")
        if why := self.why_stuck():
            prompt = f"The agent is stuck. {why}"
            question = Question("stuck", prompt, "single", ("continue", "stop"))
            return RequestOpened(run.next_request_id, "stuck", (question,), parks=True)
        return None

    def _note(self, length: int) -> str:
        rounds, names = self._matches[length - 1] // length + 1, self._names(length)
        what = f"call to {names}" if length == 1 else f"cycle of calls ({names})"
        seen = f"You have repeated the same {what} {rounds} times, with the same result each time."
        if all(made.failure is None for made in self._last(length)):
            return f"{seen} If you are waiting for a change, go on. If not, take the next step."
        return (
            f"{seen} Doing it again will fail again. Read the error, check what you assumed, and "
            "try another way. If there is none, say what blocks you."
        )


_FOLDED = {
    *(AgentPrompted, AgentTold, InputTaken, TurnFinished),
    *(RequestOpened, RequestAnswered, RequestClosed),
}
