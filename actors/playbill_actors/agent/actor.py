"""The agent's trio half: it performs what `decide` returns."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from playbill_actors.agent.attendance import attendance, is_out_of_date
from playbill_actors.agent.batch_cost import CountBatch, look_up_batch
from playbill_actors.agent.calls import Inspect, decide_permission
from playbill_actors.agent.decide import Brief
from playbill_actors.agent.model_calls import ModelCaller
from playbill_actors.agent.prompt import system_prompt
from playbill_actors.agent.state import AgentState
from playbill_actors.agent.states import AgentStates
from playbill_actors.agent.tool_calls import ToolCaller
from playbill_actors.agent.typed_commands import Expand, expand
from playbill_actors.models.choose import Connections
from playbill_actors.processes.logged import perform_command
from playbill_actors.runtime.actor import Actor, Decided, Effect, Intent, Lookup
from playbill_actors.runtime.mailboxes import Interrupt
from playbill_actors.tools.catalog import warn_of_unused_functions
from playbill_actors.tools.protocol import ToolContext
from playbill_events.agent import AgentBriefed, ModelCalled, ModelWaiting, TurnCancelled
from playbill_events.base import Event
from playbill_events.hooks import HookStarted
from playbill_events.program import CommandFinished, CommandStarted
from playbill_events.requests import RequestClosed, RequestOpened
from playbill_events.tools import ToolStarted

_HOOKS_IN_A_CLI = (
    "A vendor CLI runs its own tools. A before_tool hook sees only the calls that it asks about, "
    "what a hook says after a call reaches it when its turn ends, and before_compact does not run."
)
_CLAUDE_HOOKS_OFF = (
    "Playbill runs the hooks that you accepted, so the Claude CLI starts with all its own switched "
    "off. No other runs, even if it is a guard: a plugin's, a skill's, one that is not supported, "
    "or one that has changed. In a run that has accepted none, the CLI runs them all."
)


class Agent(Actor):
    """One agent at work, from its prompt to its answer."""

    def __init__(
        self, states: AgentStates, state: AgentState, tools: ToolContext, connections: Connections
    ) -> None:
        super().__init__(tools.run_context, state.path)
        self._states, self._state = states, state
        self._tools = ToolCaller(tools, state)
        self._model = ModelCaller(state, self._tools, connections)
        self._in_flight: set[trio.CancelScope] = set()
        self._has_old_brief = state.brief is not None
        self._expanded: object = None

    @property
    def done(self) -> bool:
        return self._state.finished is not None

    def decide(self) -> Intent | None:
        # A message that calls no command leaves no event, so `decide` cannot ask for this.
        turn = None if self._state.hooks.busy else self._state.turn
        if turn and turn.unexpanded and turn.unexpanded is not self._expanded:
            self._expanded = turn.unexpanded
            return Expand(turn.unexpanded.text)
        intent = self._states.decide(self._state)
        if isinstance(intent, ModelCalled) and self._company_has_changed():
            return Brief()
        return Decided(self.path, intent) if isinstance(intent, Event) else intent

    def _company_has_changed(self) -> bool:
        """Who is there is no fact of the log, so `decide` cannot see that a resume changed it."""
        brief, old, self._has_old_brief = self._state.brief, self._has_old_brief, False
        if not (old and brief):
            return False
        section = attendance(self._tools.context, delegated=brief.delegated)
        return is_out_of_date(brief.system, section)

    async def look(self, look: Lookup) -> None:
        log = self._tools.context.log
        if isinstance(look, Inspect):
            log(await self._tools.inspect(look.call))
        elif isinstance(look, Expand):
            await expand(self._tools.context, look.text)
        elif isinstance(look, Brief):
            log(await self._brief())
        elif isinstance(look, CountBatch):
            log(await look_up_batch(self.context))
        else:
            from playbill_actors.agent.answers import check_answer

            log(check_answer(self._state.text, self._state.spec.schema))

    async def _brief(self) -> AgentBriefed:
        backend = self._model.backend()
        if backend.delegated:
            warn_of_unused_functions(self._tools.context)
        tools = {} if backend.delegated else await self._tools.gather(backend.native_tools)
        if backend.delegated and (hooks := self.context.run.settings.hooks):
            from playbill_actors.hooks.claude_terms import is_claude_cli

            self.context.warn_once(_HOOKS_IN_A_CLI)
            if is_claude_cli(self._state.binding.model) and any(hook.claude for hook in hooks):
                self.context.warn_once(_CLAUDE_HOOKS_OFF)
        system, guides = await system_prompt(
            self._tools.context, self._state, delegated=backend.delegated
        )
        return AgentBriefed(
            system,
            tuple(tool.spec for tool in tools.values()),
            self._state.binding.context_window or backend.context_window(),
            backend.delegated,
            guides=guides,
        )

    def effect_of(self, decided: Decided) -> Effect | None:
        match decided.event:
            case ModelCalled():
                return self._cancellable(self._model.call)
            case ModelWaiting() if wait := self._state.waiting:
                return self._wait(wait, resumed=False)
            case ToolStarted(call_id):
                return self._call_tool(call_id, recover=False)
            case CommandStarted():
                return self._cancellable(self._check)
            case HookStarted():
                return self._cancellable(self._tools.hooks.perform)
            case RequestOpened(request_id):
                return self._await_answer(request_id)
        return None

    def unfinished(self) -> list[Effect]:
        state, effects = self._state, list[Effect]()
        if state.hooks.running:
            self._tools.hooks.settle()
        if state.calling:
            self._model.abandon()
        if wait := state.waiting:
            effects.append(self._wait(wait, resumed=True))
        for call_id, call in state.calls.items():
            if call.started and not call.result:
                effects.append(self._call_tool(call_id, recover=True))
            elif call.request and not call.settlement:
                if call.inspected and not isinstance(decide_permission(state, call), RequestOpened):
                    # The rules that came with this resume settle it.
                    self._tools.context.log(RequestClosed(call.request.id, "withdrawn"))
                else:
                    effects.append(self._await_answer(call.request.id))
        if state.checking.running:
            self._tools.context.log(CommandFinished("unknown", None, state.checking.printed))
        consent = state.checking.request.id if state.checking.request else None
        for request_id in filter(None, (state.budget_request, state.repetition.request, consent)):
            effects.append(self._await_answer(request_id))
        return effects

    def interrupt(self, by: str) -> None:
        if self._state.turn and not self._state.turn.cancelled:
            self._tools.context.log(TurnCancelled(by))
            self._tools.context.log(*self._tools.unanswered())
            for scope in self._in_flight:
                scope.cancel()
        for child in self._states.active.values():
            if child.parent is self._state:
                self.context.journal.mailboxes.post(child.path, Interrupt(by))

    def _call_tool(self, call_id: str, *, recover: bool) -> Effect:
        call = self._state.calls[call_id]
        perform = partial(self._tools.perform, call, recover)
        if call.inspected and call.inspected.mode == "agent":
            # The child is interrupted instead, so that it settles its own calls.
            return partial(perform, trio.CancelScope())
        return self._cancellable(perform)

    def _wait(self, wait: ModelWaiting, *, resumed: bool) -> Effect:
        from playbill_actors.agent.waiting import sit_out

        journal = self.context.journal
        return self._cancellable(partial(sit_out, journal, self._state, wait, resumed=resumed))

    async def _check(self, scope: trio.CancelScope) -> None:
        checking, files = self._state.checking, self.context.files
        assert checking.running
        watch, result = await files.begin(), None
        try:
            with scope:
                result = await perform_command(self.context, self.path, checking.running)
        finally:
            await files.end(
                watch, self.path, result or CommandFinished("unknown", None, checking.printed)
            )

    def _await_answer(self, request_id: str) -> Effect:
        async def wait(scope: trio.CancelScope) -> None:
            with scope:
                await self.context.settlement(request_id)

        return self._cancellable(wait)

    def _cancellable(self, work: Callable[[trio.CancelScope], Awaitable[None]]) -> Effect:
        """`work` enters the scope, which ends with the turn, and logs a result either way."""
        scope = trio.CancelScope()
        self._in_flight.add(scope)

        async def effect() -> None:
            await work(scope)
            self._in_flight.discard(scope)

        return effect
