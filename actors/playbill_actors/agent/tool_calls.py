"""Performs an agent's tool calls."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import trio
from attrs import evolve

from playbill_actors.agent.calls import decide_permission
from playbill_actors.agent.conversation import CHARACTERS_PER_TOKEN
from playbill_actors.agent.guides import FolderGuides
from playbill_actors.agent.state import AgentState
from playbill_actors.agent.turn import CallState
from playbill_actors.config.built_in_tools import PATTERN_TOOLS
from playbill_actors.hooks.rounds import Round
from playbill_actors.permissions import parent_folders
from playbill_actors.permissions.rules import HIDDEN
from playbill_actors.policy.refusals import call_refusal
from playbill_actors.runtime.actor import cause_of
from playbill_actors.tools.catalog import toolbox
from playbill_actors.tools.protocol import (
    Tool,
    ToolContext,
    ToolError,
    ToolOutcome,
    outcome_unknown,
)
from playbill_events.messages import Guide, ToolCall
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.settings import AgentSpec
from playbill_events.tools import Access, PermissionDecided, ToolFinished, ToolInspected
from playbill_projections.text import head_and_tail

if TYPE_CHECKING:
    from playbill_actors.agent.hook_calls import HookCaller


class ToolCaller:
    """Inspects, performs and recovers the tool calls of one agent."""

    def __init__(self, context: ToolContext, state: AgentState) -> None:
        self.context, self._context, self._state = context, context.run_context, state
        self._toolbox: dict[str, Tool] | None = None
        self._guides = FolderGuides(context)

    @cached_property
    def hooks(self) -> "HookCaller":
        from playbill_actors.agent.hook_calls import HookCaller

        return HookCaller(self.context, self._state)

    async def toolbox(self) -> dict[str, Tool]:
        if self._toolbox is not None:
            return self._toolbox
        brief = self._state.brief
        return await self.gather([tool.name for tool in brief.tools] if brief else [])

    async def gather(self, native: Collection[str]) -> dict[str, Tool]:
        """Find the tools anew."""
        self._toolbox = await toolbox(self.context, native)
        return self._toolbox

    async def inspect(self, call: ToolCall) -> ToolInspected:
        inspected = self._with_parent_folder(call, await self._inspect(call))
        policies = self._context.run.settings.policies
        refused = inspected.error or call_refusal(policies, call.name, inspected.accesses)
        if self._state.calls[call.id].request and (inspected.parent_folder or refused):
            # A fork inherits an open request, which speaks of the call as the parent saw it.
            self.context.log(*self.unanswered("withdrawn"))
        return inspected

    def _with_parent_folder(self, call: ToolCall, inspected: ToolInspected) -> ToolInspected:
        run, context, accesses = self._context.run, self.context, inspected.accesses
        only_talks = inspected.mode == "alone" and not accesses
        if not run.parent_folders or inspected.error or only_talks:
            return inspected
        data, paths = [call.arguments], [".", *(a.target for a in accesses if a.outside)]
        if any(access.kind in ("run", "use") for access in accesses):
            data.append(context.spec.env)
            paths += parent_folders.words_in(data)
        home = context.environ.get("HOME", "")
        folder = parent_folders.in_text(run, data) or parent_folders.in_paths(
            run, paths, str(context.directory), home, os.path.realpath
        )
        return evolve(inspected, parent_folder=folder)

    async def _inspect(self, call: ToolCall) -> ToolInspected:
        tools = await self.toolbox()
        if call.name not in tools:
            error = f"There is no tool {call.name!r}. The tools are: {', '.join(tools) or 'none'}."
        elif call.broken is not None:
            sent = head_and_tail(call.broken, 400)
            error = f"The arguments are not a valid JSON object. Send the call again. Got: {sent}"
        else:
            try:
                return await tools[call.name].inspect(self._as_typed(call), self.context)
            except Exception as raised:
                error = _explain(raised)
        return ToolInspected(call.id, error=error)

    async def perform(self, state: CallState, recover: bool, scope: trio.CancelScope) -> None:
        call, inspected, files = state.call, state.inspected, self._context.files
        assert inspected
        guides = await self._new_guides(call, inspected)
        watch = await files.begin(self._written(inspected)) if inspected.mode == "write" else None
        outcome = None
        with scope:
            try:
                await trio.lowlevel.checkpoint_if_cancelled()
                outcome = await (self._recover(state) if recover else self._run(state))
            except Exception as raised:
                outcome = ToolOutcome(_explain(raised), "error")
        # A recovered call may have ended with no need of the question that it had left open.
        self.context.withdraw(call)
        if outcome is None:
            text = "The user cancelled this call. It may have had part of its effect."
            outcome = ToolOutcome(
                f"{text}\n{head_and_tail(state.printed, 4000)}".strip(), "cancelled"
            )
        finished = ToolFinished(
            call.id,
            call.name,
            outcome.status,
            outcome.output,
            outcome.images,
            outcome.exit_code,
            outcome.full,
            outcome.seen,
            outcome.found,
            guides=guides,
        )
        if watch is None:
            self.context.log(*outcome.events, finished)
        else:
            await files.end(watch, self._state.path, *outcome.events, finished, call_id=call.id)

    async def _new_guides(self, call: ToolCall, inspected: ToolInspected) -> tuple[Guide, ...]:
        """Read before the call, so that the agent is not given a guide that it has just written."""
        brief = self._state.brief
        if brief is None or call.name == "load_skill":
            return ()
        given = chain(brief.guides, self._state.guidance.guides)
        room = max(brief.context_window * CHARACTERS_PER_TOKEN // 8, 2000)
        return tuple(await self._guides.touched(inspected.accesses, given, room))

    def _written(self, inspected: ToolInspected) -> list[Path] | None:
        """The only files that a call can change, if that is known."""
        if inspected.accesses and all(access.kind == "write" for access in inspected.accesses):
            return [self.context.directory / access.target for access in inspected.accesses]
        return None

    async def _run(self, state: CallState) -> ToolOutcome:
        assert state.inspected
        tool = (await self.toolbox()).get(state.call.name)
        if tool is None:
            raise ToolError(f"The tool {state.call.name!r} is no longer available.")
        context = self.context
        if brief := self._state.brief:
            # A result that filled the window would be summarised away before it was seen.
            room = brief.context_window * CHARACTERS_PER_TOKEN // 4
            context = evolve(context, room=max(room, 2000))
        return await tool.run(self._as_typed(state.call), state.inspected, context)

    async def _recover(self, state: CallState) -> ToolOutcome:
        assert state.inspected
        printed = head_and_tail(state.printed, 20_000)
        tool = (await self.toolbox()).get(state.call.name)
        # A read that began in the parent is not made again there.
        named = self._with_parent_folder(state.call, state.inspected).parent_folder
        unjudged = state.imported or named != state.inspected.parent_folder
        harmless = state.inspected.mode == "agent" or state.call.name == "ask"
        if (request := state.request) and isinstance(state.settlement, RequestAnswered):
            secret = any(question.sensitive for question in request.questions)
            if not secret or state.settled_in == self._context.run.epoch:
                self.context.answered[state.call.id, request.questions] = state.settlement
        if tool is None or (unjudged and not harmless):
            return outcome_unknown(printed)
        return await tool.recover(state.call, state.inspected, printed, self.context)

    def _as_typed(self, call: ToolCall) -> ToolCall:
        return self._context.secrets.as_typed(call)

    def unanswered(
        self, reason: Literal["cancelled", "withdrawn"] = "cancelled"
    ) -> list[RequestClosed]:
        """The events that close this agent's open requests."""
        pending = self._context.run.pending
        mine = [key for key, held in pending.items() if held.actor == self._state.path]
        return [RequestClosed(request_id, reason) for request_id in mine]

    async def run_hooks(self, call_id: str = "") -> Round | None:
        """For a vendor CLI: the hooks that are due, and then the guards of this call."""
        hooks = self._state.hooks
        while started := hooks.next_due() or hooks.next_guard(call_id):
            await self.hooks.perform_now(started)
        return hooks.guards.get(call_id)

    async def permit(self, call: ToolCall) -> PermissionDecided:
        """Judge a call that a vendor CLI wants to make, by the rules and the broker of our own."""
        inspected = self._with_parent_folder(call, await self._inspect_vendors(call))
        self.context.log(inspected)
        state = CallState(call, inspected)
        while isinstance(step := decide_permission(self._state, state), RequestOpened):
            self.context.log(step)
            closed = RequestClosed(step.id, "cancelled")
            state.settlement = await self._context.settlement(step.id) or closed
        decided = step or PermissionDecided(call.id, True, "free", call.name)
        self.context.log(decided)
        await self._context.journal.flush()
        return decided

    async def _inspect_vendors(self, call: ToolCall) -> ToolInspected:
        if call.name in ("edit_file", "write_file") and isinstance(call.arguments.get("path"), str):
            # A vendor's edit need not be one that our tool could make; its path is what counts.
            emptying = {"path": call.arguments["path"], "content": ""}
            stand_ins = [call, ToolCall(call.id, "write_file", emptying)]
        else:
            stand_ins = [call]
        shown = head_and_tail(str(call.arguments), 4000)
        spec = AgentSpec(dir=self._state.spec.dir, tools=PATTERN_TOOLS)
        plain = evolve(self.context, spec=spec, seen={}, by_vendor_cli=True)
        tools = await toolbox(plain)
        for stand_in in stand_ins:
            with suppress(KeyError, ToolError, OSError, ValueError):
                inspected = await tools[stand_in.name].inspect(stand_in, plain)
                if inspected.accesses or not inspected.error:
                    preview = inspected.preview if stand_in is call else shown
                    return evolve(inspected, error="", preview=preview, memo=None)
        # What could not be inspected cannot be checked against a deny rule's pattern either.
        doubt = HIDDEN if call.name in tools else ""
        return ToolInspected(call.id, "write", (Access("use", doubt=doubt),), shown)


def _explain(failure: Exception) -> str:
    """A tool's failure is the model's to act on; were it a crash, every resume would meet it."""
    raised, _ = cause_of(failure)
    if isinstance(raised, ToolError):
        return str(raised)
    if isinstance(raised, OSError) and raised.strerror:
        return f"{raised.strerror}: {raised.filename}" if raised.filename else raised.strerror
    return f"The tool failed: {type(raised).__name__}: {raised}"
