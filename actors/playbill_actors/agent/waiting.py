"""Sits out an agent's wait for its model."""

import trio

from playbill_actors.agent.state import AgentState
from playbill_actors.runtime import clock
from playbill_actors.runtime.journal import Journal
from playbill_events.agent import ModelWaiting, ModelWoke
from playbill_events.base import HOST
from playbill_events.run import RunNoted
from playbill_projections.waits import countdown, seconds_left

REMINDERS = (12 * 3600, 6 * 3600, 3 * 3600, 3600, 1800, 600, 300, 60)
"""With so many seconds left a long wait is noted again, for logs that cannot redraw a line."""


async def sit_out(
    journal: Journal, agent: AgentState, wait: ModelWaiting, scope: trio.CancelScope, resumed: bool
) -> None:
    """Log the wait's end, unless a person or another model has ended it first."""

    def remind(seconds: float) -> None:
        # Of several agents that wait, one speaks for all.
        if journal.run.waits.for_model == wait:
            journal.append(HOST, RunNoted(f"{countdown(wait, seconds)}."))

    left = min(seconds_left(wait, clock.now()), wait.seconds) if resumed else wait.seconds
    end, marks = trio.current_time() + left, [mark for mark in REMINDERS if mark < left * 0.75]
    if resumed and left > 1:
        remind(left)
    with scope:
        while agent.waiting is wait:
            left = min(end - trio.current_time(), seconds_left(wait, clock.now()))
            if left < 0.001:
                journal.append(agent.path, ModelWoke())
                return
            if marks and left < marks[0] + 0.001:
                marks = [mark for mark in marks[1:] if mark < left]
                remind(left)
            await trio.sleep(min(left - (marks[0] if marks else 0), clock.CHECK))
