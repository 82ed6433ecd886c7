"""Performs an agent's model calls."""

from functools import partial

import trio
from attrs import evolve

from playbill_actors.agent import compaction, patience
from playbill_actors.agent.budgets import over_budget
from playbill_actors.agent.state import AgentState
from playbill_actors.agent.tool_calls import ToolCaller
from playbill_actors.config.built_in_tools import categorised
from playbill_actors.credentials.vendors import share_key
from playbill_actors.models.choose import Connections, open_backend
from playbill_actors.models.protocol import Backend, CallContext, ModelError, ModelRequest
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.protocol import outcome_unknown
from playbill_events.agent import ModelFailed, ModelReplied, ModelStreamed
from playbill_events.base import Event
from playbill_events.errors import UsageError
from playbill_events.settings import Binding
from playbill_events.tools import ToolFinished

COALESCE = 0.08
"""Seconds of streamed text that share one event."""


def model_request(agent: AgentState) -> ModelRequest:
    """Exactly what the call in flight shows the model, or else what the next one would."""
    assert agent.brief
    model = agent.binding.model or ""
    if agent.calling and agent.calling.purpose == "compact":
        shown = [compaction.summary_request(agent)]
        return ModelRequest(model, compaction.SYSTEM, (), shown, "compact", agent.replies)
    conversation = agent.vendor_conversation
    return ModelRequest(
        model,
        agent.brief.system,
        agent.brief.tools,
        agent.conversation.messages,
        replies=agent.replies,
        schema=agent.spec.schema,
        conversation=conversation,
        seen=agent.cli.seen if conversation else 0,
        repairs=agent.repairs.standing.get(model, ()),
        trial=agent.trial,
        effort=agent.calling.effort if agent.calling else agent.effort,
    )


class _Stream:
    """Gathers the pieces of a reply, and logs them a few times a second."""

    def __init__(self, run_context: RunContext, path: str) -> None:
        self._context, self._path = run_context, path
        self._text = self._thinking = ""
        self._timer: trio.CancelScope | None = None

    def add(self, text: str, thinking: str) -> None:
        self._text += text
        self._thinking += thinking
        if self._timer is None:
            self._timer = trio.CancelScope()
            self._context.nursery.start_soon(self._log_soon, self._timer)

    async def _log_soon(self, timer: trio.CancelScope) -> None:
        with timer:
            await trio.sleep(COALESCE)
        if timer is self._timer:
            self._timer = None
            text, self._text = self._context.secrets.split_stream(self._text)
            thinking, self._thinking = self._context.secrets.split_stream(self._thinking)
            if text or thinking:
                self._context.journal.append(self._path, ModelStreamed(text, thinking))

    def drop(self) -> None:
        """Forget what is not yet logged: the whole message is about to be."""
        if self._timer:
            self._timer.cancel()
        self._text, self._thinking, self._timer = "", "", None


class ModelCaller:
    """Makes the calls of one agent, and logs their streams and their results."""

    def __init__(self, state: AgentState, tools: ToolCaller, connections: Connections) -> None:
        self._context, self._state, self._tools = tools.context.run_context, state, tools
        self._connections = connections
        self._backend: tuple[Binding, Backend] | None = None

    def backend(self) -> Backend:
        binding = self._state.binding
        if self._backend is None or self._backend[0] != binding:
            own = self._context.run.settings.binding
            meant = binding == self._state.chosen and not self._state.spec.own_key
            bare = meant or share_key(binding.model, own.model)
            backend = open_backend(binding, self._context, self._connections, bare_key=bare)
            self._backend = (binding, backend)
        return self._backend[1]

    async def call(self, scope: trio.CancelScope) -> None:
        state, files = self._state, self._context.files
        assert state.calling and state.brief
        watch = await files.begin() if state.brief.delegated else None
        stream = _Stream(self._context, state.path)
        result: Event = ModelFailed("cancelled", "The turn was cancelled.")

        async def finish(finished: ToolFinished) -> None:
            nonlocal watch
            # While another call runs there must be no moment at which nothing watches.
            if watch is None or len(state.cli.calls) > 1:
                self._tools.context.log(finished)
                return
            with trio.CancelScope(shield=True):
                await files.end(watch, state.path, finished, call_id=finished.call_id)
                watch = await files.begin()

        with scope:
            if state.calling.delay:
                await trio.sleep(state.calling.delay)
            tools, spent = self._tools, partial(over_budget, state, mid_call=True)
            context = CallContext(
                tools.context,
                stream.add,
                tools.permit,
                stream.drop,
                finish,
                spent,
                caller=(state.run.uid, state.path),
                insists=patience.insists(state),
                failed=patience.tries_on_workers(state),
                has_fallback=len(state.models) > 1,
                needs_effort=state.needs_effort,
                run_hooks=tools.run_hooks,
            )
            began = trio.current_time()
            try:
                result = self._own(await self.backend().call(model_request(state), context))
            except ModelError as error:
                lost = trio.current_time() - began if error.seconds is None else error.seconds
                result = ModelFailed(
                    error.kind,
                    str(error),
                    error.retry_after,
                    error.cause,
                    round(lost, 3),
                    error.repairs,
                )
            except UsageError as error:
                result = ModelFailed("permanent", str(error))
            finally:
                stream.drop()
        if watch is None:
            self._tools.context.log(result)
        else:
            await files.end(watch, state.path, *self._loose_ends(), result)

    def abandon(self) -> None:
        """Settle a call whose process died."""
        interrupted = ModelFailed("interrupted", "The run stopped during this call.")
        self._tools.context.log(*self._loose_ends(), interrupted)

    def _loose_ends(self) -> list[Event]:
        """What a vendor CLI left open."""
        unknown, calls = outcome_unknown().output, self._state.cli.calls.values()
        return [
            *self._tools.unanswered(),
            *(ToolFinished(call.call_id, call.name, "unknown", unknown) for call in calls),
        ]

    def _own(self, reply: ModelReplied) -> ModelReplied:
        """Stamp a reply with its model, and give each of its calls an id unique in the run."""
        assert self._state.calling
        run, calls = self._context.run, {}
        for number, call in enumerate(reply.message.calls):
            usable = call.id.isascii() and call.id.replace("_", "").replace("-", "").isalnum()
            if not usable or len(call.id) > 40 or call.id in run.call_ids or call.id in calls:
                call = evolve(call, id=f"call_{run.hash[:16]}_{number}")
            calls[call.id] = categorised(call)
        origin = self._state.calling.model
        message = evolve(reply.message, calls=tuple(calls.values()), origin=origin)
        return evolve(reply, message=message)
