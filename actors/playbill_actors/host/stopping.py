"""When a run gives up its process though it has not ended: it parks, or goes to a queue."""

from collections.abc import Callable
from datetime import datetime

import trio
from attrs import evolve

from playbill_actors.host.broker import Broker
from playbill_actors.host.meaning import LeaveRunning
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.holding import HeldRun
from playbill_actors.runtime import clock
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.services import ToolServices
from playbill_events.base import HOST
from playbill_events.requests import RequestOpened
from playbill_events.run import RunFinished, RunNoted, RunOutcome, RunQueued
from playbill_projections.answering import how_to_answer
from playbill_projections.text import one_line

SHUTDOWN_GRACE = 3.0
"""Seconds that work under way gets after a `shutdown`."""

SHORTEST = 3.0
"""Seconds. A shorter wait costs less than stopping and resuming does."""

SHORTEST_WITH_SERVERS = 120.0
"""An MCP server forgets what it knew when it is stopped, so that takes a longer wait."""

_KEPT = "A command has left a process running, so the run keeps its slot while it waits."


class Stopping:
    """Sees when nobody is left who could move the run on, and holds how it is to stop."""

    def __init__(
        self, held_run: HeldRun, broker: Broker, stop: Callable[[RunFinished], None]
    ) -> None:
        self._held, self._broker, self.stop = held_run, broker, stop
        self._journal, self._folds = held_run.journal, held_run.folds
        self._explained: set[str] = set()
        self.ending: RunFinished | None = None
        """How the run ends, once that is decided. From then on commands are refused."""
        self.requeued: RunQueued | None = None
        """In place of the ending, if the run only moves to the queue."""
        self.leaving: LeaveRunning | None = None

    @property
    def answerable_later(self) -> list[RequestOpened]:
        """The open requests that can outlive this process. A vendor CLI's end with the CLI."""
        parked = self._broker.parked
        return [
            held.request
            for held in self._journal.run.pending.values()
            if held.request.parks or (held.request in parked and not self._is_vendors(held.request))
        ]

    def _is_vendors(self, request: RequestOpened) -> bool:
        agent = self._folds.agent_states.active.get(self._journal.run.pending[request.id].actor)
        return bool(agent and agent.calling)

    async def stop_after_grace(self) -> None:
        await trio.sleep(SHUTDOWN_GRACE)
        if self._broker.suspended and (requests := self.answerable_later):
            self._park(requests[0])
        else:
            self.stop(RunFinished(RunOutcome.ABORTED, reason="shutdown"))

    def park_if_stuck(self, rest_until: Callable[[], str], *, quiet: bool) -> None:
        """`quiet` says that no command is being obeyed, or waits to be."""
        parked, queued = self._broker.parked, self._journal.run.queued
        rests = self._held.by_worker and quiet and not self._broker.busy and rest_until()
        if self.leaving:
            # A vendor CLI that waits for an answer would wait for ever.
            if (quiet and not self._folds.mid_effect) or any(map(self._is_vendors, parked)):
                queued = queued or RunQueued(self.leaving.source)
                self._requeue(evolve(queued, detached=True, not_before=""))
        elif parked and not self._broker.busy and (rests or self._folds.at_rest):
            self._park(parked[0])
        elif rests and queued:
            self._requeue(evolve(queued, not_before=rests))
        elif not (self.ending or self._broker.suspended):
            for request in parked:
                self.explain_staying(request)

    def _requeue(self, queued: RunQueued) -> None:
        if not self.ending:
            self.requeued = queued
            self.stop(RunFinished(RunOutcome.WAITING))

    def _park(self, request: RequestOpened) -> None:
        self.stop(RunFinished(RunOutcome.WAITING, reason=request.questions[0].prompt))

    def explain_staying(self, request: RequestOpened) -> None:
        """Say once why a run that waits for an agent's request does not park: it may be long."""
        if not request.call_id or request.id in self._explained:
            return
        jobs = self._folds.agent_states.background.jobs.values()
        if self._is_vendors(request):
            why = "A vendor CLI cannot pause, so the run keeps its process"
        elif any(job.started.kind == "command" for job in jobs):
            why = "A command runs in the background, so the run keeps its process"
        else:
            return
        self._explained.add(request.id)
        run = self._journal.run
        hint = how_to_answer(run.id, request, [held.request for held in run.pending.values()])
        way = f"`playbill {hint}` answers it." if hint else "Stop it, and resume with --answers."
        text = f"Waiting for {request.id}: {one_line(request.questions[0].prompt, 400)}\n{why}. "
        self._journal.append(HOST, RunNoted(text + self._held.home.worded(way)))


def rest_until(folds: RunFolds, context: RunContext, tools: ToolServices) -> str:
    """The time at which the run next has something to do, if it may stop until then."""
    if not (until := folds.run.wakes_at):
        return ""
    left = (datetime.fromisoformat(until) - clock.now()).total_seconds()
    if left < (SHORTEST_WITH_SERVERS if tools.connections else SHORTEST) or not folds.only_waits:
        return ""
    if context.lingering:
        context.warn_once(_KEPT)
        return ""
    return until
