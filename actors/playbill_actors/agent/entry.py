"""The one way in to an agent. A subagent is an agent like any other, at `<parent>/<call id>`."""

import traceback
from collections.abc import Callable

from attrs import evolve

from playbill_actors.agent.actor import Agent
from playbill_actors.agent.state import AgentState
from playbill_actors.agent.states import AgentStates
from playbill_actors.config.home import Home
from playbill_actors.models.choose import Connections, check_binding
from playbill_actors.runtime.actor import Crash, cause_of
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.output import clipped
from playbill_actors.tools.protocol import ToolContext, ToolError, ToolOutcome, outcome_unknown
from playbill_actors.tools.services import ToolServices
from playbill_actors.tools.subagents import SubagentKind, child_spec
from playbill_actors.triggers.background import Job
from playbill_actors.triggers.keeping import MAX_JOBS
from playbill_events.agent import AgentFinished, AgentPrompted, TurnCancelled
from playbill_events.errors import UsageError
from playbill_events.requests import RequestClosed
from playbill_events.run import ActorCrashed
from playbill_events.settings import AgentSpec
from playbill_events.triggers import JobStarted
from playbill_projections.text import head_and_tail

MAX_DEPTH = 3
MAX_AT_ONCE = 16
MAX_IN_ALL = 200
"""The last two count all the descendants of one top-level agent."""


class Agents:
    """Runs the agents of one run, and hands each what they share. Built once by the host."""

    def __init__(self, context: RunContext, states: AgentStates, services: ToolServices) -> None:
        self._context, self._states, self._services = context, states, services
        self._journal = context.journal
        self._connections: Connections = {}

    async def work(self, path: str) -> AgentFinished:
        """Run the agent at `path` until it has answered its latest `AgentPrompted`.

        It goes on from the log, so this is also how an agent is resumed.
        """
        state = self._states.agents[path]
        await Agent(self._states, state, self._tool_context(state), self._connections).run()
        assert state.finished
        return state.finished

    async def delegate(
        self,
        parent: ToolContext,
        call_id: str,
        prompt: str,
        kind: Callable[[], SubagentKind],
        offered: list[str],
        *,
        background: bool,
    ) -> ToolOutcome | None:
        path = f"{parent.agent}/{call_id}"
        # After a resume the child is in the log already, and goes on from there.
        if path not in self._states.agents:
            state = self._states.agents[parent.agent]
            self._check_limits(state, background)
            spec = _spec(kind(), state, offered, self._context.home)
            self._journal.append(path, AgentPrompted(prompt, spec))
            if background:
                parent.log(JobStarted(call_id, "agent", prompt[:200]))
                self._follow_in_background(self._states.background.jobs[call_id])
        return None if background else await self._follow(path)

    async def keep_background(self) -> None:
        """Look after timers and jobs until cancelled. Of open jobs, only subagents can go on."""
        for job in list(self._states.background.jobs.values()):
            if job.started.kind == "agent":
                self._follow_in_background(job)
            else:
                self._close(job, outcome_unknown(head_and_tail(job.printed, 20_000)))
        await self._services.triggers.keep()

    def _tool_context(self, state: AgentState) -> ToolContext:
        return ToolContext(
            self._context,
            self._services,
            self,
            state.path,
            state.spec,
            seen=state.files,
            granted=lambda: state.granted,
        )

    def _check_limits(self, parent: AgentState, in_background: bool) -> None:
        top, depth, background = parent, 1, self._states.background
        while top.parent:
            top, depth = top.parent, depth + 1
        family = [path for path in self._states.agents if path.startswith(f"{top.path}/")]
        if depth > MAX_DEPTH:
            raise ToolError(f"Subagents may nest {MAX_DEPTH} deep. Do this work yourself.")
        if len(family) >= MAX_IN_ALL:
            raise ToolError(
                f"The limit of {MAX_IN_ALL} subagents is reached. Do this work yourself."
            )
        if sum(path in background.active for path in family) >= MAX_AT_ONCE:
            raise ToolError(
                f"{MAX_AT_ONCE} subagents are at work, which is the limit. Wait for one."
            )
        if in_background and len(background.jobs) >= MAX_JOBS:
            raise ToolError(
                f"{MAX_JOBS} background jobs are open, which is the limit. Wait for one."
            )

    def _follow_in_background(self, job: Job) -> None:
        async def follow() -> None:
            self._close(job, await self._follow(job.child))

        self._services.triggers.attend(job.started.call_id)
        self._context.nursery.start_soon(follow)

    def _close(self, job: Job, outcome: ToolOutcome) -> None:
        owner = self._tool_context(self._states.agents[job.owner])
        owner.log(*owner.closing(job, outcome))

    async def _follow(self, path: str) -> ToolOutcome:
        child = self._states.agents[path]
        parent = child.parent
        assert parent
        # A cancellation that came before the child had a mailbox.
        if parent.turn and parent.turn.cancelled and child.turn and not child.turn.cancelled:
            self._journal.append(path, TurnCancelled(parent.path), *self._unanswered(path))
        context = self._tool_context(parent)
        try:
            finished = await self.work(path)
        except Crash as crash:
            cause, _ = cause_of(crash)
            error = f"{type(cause).__name__}: {cause}"
            trace = "".join(traceback.format_exception(cause))
            self._journal.append(path, *self._unanswered(path), ActorCrashed(error, trace))
            text = f"The subagent crashed, perhaps with its work half done. {error}"
            return ToolOutcome(text, "error")
        if finished.status == "success":
            return clipped(context, finished.text or "(The subagent ended with no report.)")
        cancelled = child.last_turn is not None and child.last_turn.status == "cancelled"
        text = f"The subagent {finished.status}: {finished.error}\n{finished.text}".strip()
        return clipped(context, text, "cancelled" if cancelled else "error")

    def _unanswered(self, path: str) -> list[RequestClosed]:
        return [
            RequestClosed(request_id, "cancelled")
            for request_id, pending in self._journal.run.pending.items()
            if f"{pending.actor}/".startswith(f"{path}/")
        ]


def _spec(kind: SubagentKind, parent: AgentState, offered: list[str], home: Home) -> AgentSpec:
    spec = child_spec(kind, parent.path, parent.spec, offered, parent.chosen)
    try:
        return (
            evolve(spec, binding=check_binding(spec.binding, home))
            if kind.model and spec.binding
            else spec
        )
    except UsageError as error:
        raise ToolError(f"The agent {kind.name} cannot run. {error}") from None
