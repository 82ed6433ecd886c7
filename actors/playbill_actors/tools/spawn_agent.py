"""The `spawn_agent` tool. A child is an agent like any other, at `<parent>/<call id>`."""

import traceback

from attrs import evolve

from playbill_actors.agent.states import AgentStates
from playbill_actors.config.reading import suggestion
from playbill_actors.runtime.actor import Crash
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.arguments import Arguments, field, record
from playbill_actors.tools.output import clipped
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_actors.tools.subagents import GENERAL, Kind, child_spec, kinds_of
from playbill_actors.triggers.background import MAX_JOBS, Job, attend, closing
from playbill_events.agent import AgentPrompted, TurnCancelled
from playbill_events.errors import Fenced, StoreError, UsageError
from playbill_events.messages import ToolCall, ToolSpec
from playbill_events.requests import RequestClosed
from playbill_events.run import ActorCrashed
from playbill_events.tools import ToolInspected
from playbill_events.triggers import JobStarted

MAX_DEPTH = 3
MAX_AT_ONCE = 16
MAX_IN_ALL = 200
"""The last two count all the descendants of one top-level agent."""


class SpawnAgent(Tool):
    repeatable = True
    spec = ToolSpec(
        "spawn_agent",
        "Give a task to a subagent, and get its report. It sees nothing of this conversation, so "
        "say all that it needs. Several calls in one turn run in parallel, in the same files. "
        "Use it for large, separate pieces of work.",
        record(
            {"prompt": field("string", "The task, and what to report.")},
            {
                "agent": field("string", "One of the listed kinds; general by default."),
                "background": field("boolean", "Go on now, and get the report as a message."),
            },
        ),
    )

    def __init__(self, offered: list[str]) -> None:
        """`offered` names the parent's tools, which are the most that a child can have."""
        self._offered = offered

    def _kind(self, call: ToolCall, context: ToolContext) -> Kind:
        kinds = kinds_of(context.run_context)
        if (name := Arguments.of(call, self.spec).text("agent", GENERAL.name)) not in kinds:
            raise ToolError(f"There is no kind of agent {name!r}. {suggestion(name, list(kinds))}")
        return kinds[name]

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        arguments = Arguments.of(call, self.spec)
        arguments.text("prompt")
        self._kind(call, context)
        if arguments.flag("background") and context.spec.parent:
            raise ToolError("A subagent cannot leave work in the background.")
        return ToolInspected(call.id, "agent")

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        run_context, path = context.run_context, f"{context.agent}/{call.id}"
        agent_states, arguments = _cast(run_context), Arguments.of(call, self.spec)
        in_background = arguments.flag("background")
        # After a resume the child is in the log already, and goes on from there.
        if path not in agent_states.agents:
            _check_limits(agent_states, context.agent, in_background)
            run_context.journal.append(path, self._prompt(call, context))
            if in_background:
                context.log(JobStarted(call.id, "agent", arguments.text("prompt")[:200]))
                follow_in_background(run_context, agent_states.background.jobs[call.id])
        if in_background:
            return ToolOutcome(
                f"Subagent {call.id} works in the background, and its report will come as a "
                "message. To wait for it, end your turn."
            )
        return await _follow(run_context, path)

    def _prompt(self, call: ToolCall, context: ToolContext) -> AgentPrompted:
        from playbill_actors.models.choose import check_binding

        kind, binding = (
            self._kind(call, context),
            _cast(context.run_context).agents[context.agent].binding,
        )
        spec = child_spec(kind, context.agent, context.spec, self._offered, binding)
        if kind.model and spec.binding:
            try:
                spec = evolve(spec, binding=check_binding(spec.binding))
            except UsageError as error:
                raise ToolError(f"The agent {kind.name} cannot run. {error}") from None
        return AgentPrompted(call.arguments["prompt"], spec)


def _cast(run_context: RunContext) -> AgentStates:
    return run_context.shared(AgentStates, lambda: AgentStates(run_context.run))


def _check_limits(agent_states: AgentStates, parent: str, in_background: bool) -> None:
    top, depth = agent_states.agents[parent], 1
    while top.parent:
        top, depth = top.parent, depth + 1
    family = [path for path in agent_states.agents if path.startswith(f"{top.path}/")]
    if depth > MAX_DEPTH:
        raise ToolError(f"Subagents may nest {MAX_DEPTH} deep. Do this work yourself.")
    if len(family) >= MAX_IN_ALL:
        raise ToolError(f"The limit of {MAX_IN_ALL} subagents is reached. Do this work yourself.")
    if sum(path in agent_states.background.active for path in family) >= MAX_AT_ONCE:
        raise ToolError(f"{MAX_AT_ONCE} subagents are at work, which is the limit. Wait for one.")
    if in_background and len(agent_states.background.jobs) >= MAX_JOBS:
        raise ToolError(f"{MAX_JOBS} background jobs are open, which is the limit. Wait for one.")


def follow_in_background(run_context: RunContext, job: Job) -> None:
    async def follow() -> None:
        outcome = await _follow(run_context, job.child)
        run_context.journal.append(job.owner, *closing(run_context, job, outcome))
        run_context.wake_all()

    attend(run_context, job.started.call_id)
    run_context.nursery.start_soon(follow)


async def _follow(run_context: RunContext, path: str) -> ToolOutcome:
    from playbill_actors.agent.entry import work

    child = _cast(run_context).agents[path]
    parent = child.parent
    assert parent
    # A cancellation that came before the child had a mailbox.
    if parent.turn and parent.turn.cancelled and child.turn and not child.turn.cancelled:
        run_context.journal.append(
            path, TurnCancelled(parent.path), *_unanswered(run_context, path)
        )
    context = ToolContext(run_context, parent.path, parent.spec)
    try:
        finished = await work(run_context, path)
    except Crash as crash:
        cause: BaseException = crash.__cause__ or crash
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, StoreError | Fenced):
            raise cause from None
        error = f"{type(cause).__name__}: {cause}"
        trace = "".join(traceback.format_exception(cause))
        run_context.journal.append(
            path, *_unanswered(run_context, path), ActorCrashed(error, trace)
        )
        return ToolOutcome(
            f"The subagent crashed, perhaps with its work half done. {error}", "error"
        )
    if finished.status == "success":
        return clipped(context, finished.text or "(The subagent ended with no report.)")
    cancelled = child.last_turn is not None and child.last_turn.status == "cancelled"
    text = f"The subagent {finished.status}: {finished.error}\n{finished.text}".strip()
    return clipped(context, text, "cancelled" if cancelled else "error")


def _unanswered(run_context: RunContext, path: str) -> list[RequestClosed]:
    return [
        RequestClosed(request_id, "cancelled")
        for request_id, pending in run_context.run.pending.items()
        if f"{pending.actor}/".startswith(f"{path}/")
    ]
