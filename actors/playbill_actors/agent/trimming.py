"""When old tool output is replaced by stubs. `decide` is part of the agent's.

A changed history must be written to the vendor's prompt cache again, at over ten times the price of
reading it. So a batch waits until keeping the old output has cost as much as that would.
"""

from collections import deque
from collections.abc import Sequence

from attrs import Factory

from playbill_actors.agent.conversation import estimate
from playbill_events.agent import ContextTrimmed
from playbill_events.classes import define
from playbill_events.messages import Message, ToolResult

STUB = "[Old output, removed to save space. If you need it, look again.]"

RECENT = 10
"""The results of so many of the latest replies always stay."""
SMALL = 60
"""Tokens. A result no larger stays, since its stub would save little."""
MIN_BATCH = 20_000
REWRITE = 11
"""How many reads of a cached token cost as much as to write it again."""
WORTHWHILE = 0.1
"""The share of a full window that a batch must free to put a summary off."""
BULK = 60_000
"""Tokens that no stub can replace. With more, it is cheaper not to put a summary off."""

_KEPT = ("ask", "load_skill", "spawn_agent")
"""These give instructions, or what cannot be had again."""
_STUB_TOKENS = estimate(ToolResult("", "", STUB))


@define
class Trimming:
    """The results in one conversation that a stub could replace."""

    recent: deque[tuple[int, str, int]] = Factory(deque)
    """For each: the number of its reply, its call, and the tokens that its stub would save."""
    old: list[str] = Factory(list)
    tokens: int = 0
    """Those of the old ones."""
    carried: int = 0
    """Those tokens, summed over the calls that have sent them."""
    freed: int = 0

    @classmethod
    def of(cls, messages: Sequence[Message], replies: int) -> "Trimming":
        """After a summary, what is left counts as recent."""
        trimming = cls()
        for message in messages:
            if isinstance(message, ToolResult):
                trimming.add(message, replies)
        return trimming

    def add(self, result: ToolResult, replies: int) -> None:
        if result.name not in _KEPT and (size := estimate(result)) > SMALL:
            self.recent.append((replies, result.call_id, size - _STUB_TOKENS))

    def replied(self, replies: int) -> None:
        self.carried += self.tokens
        while self.recent and self.recent[0][0] <= replies - RECENT:
            _, call_id, tokens = self.recent.popleft()
            self.old.append(call_id)
            self.tokens += tokens

    def is_outgrown(self, used: int, limit: float) -> bool:
        """Whether a summary would be due but for the stubs, and should come all the same."""
        if not self.freed or used + self.freed <= limit:
            return False
        return used - self.tokens - sum(tokens for *_, tokens in self.recent) > BULK

    def decide(self, used: int, window: int, *, full: bool) -> ContextTrimmed | None:
        """`used` is the size of the next request. If that is `full`, a summary would come next."""
        if full:
            due = self.tokens >= window * WORTHWHILE
        else:
            due = self.tokens >= MIN_BATCH and self.carried >= REWRITE * (used - self.tokens)
        return ContextTrimmed(tuple(self.old), STUB, self.tokens) if due else None

    def trim(self, messages: Sequence[Message], event: ContextTrimmed) -> list[Message]:
        self.freed += event.tokens
        self.old, self.tokens, self.carried, calls = [], 0, 0, set(event.calls)
        return [
            ToolResult(each.call_id, each.name, event.stub, each.is_error)
            if type(each) is ToolResult and each.call_id in calls
            else each
            for each in messages
        ]
