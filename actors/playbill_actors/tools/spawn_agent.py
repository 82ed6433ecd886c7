"""The `spawn_agent` tool. A child is an agent like any other, at `<parent>/<call id>`."""

from functools import partial

from playbill_actors.config.built_in_tools import SpawnArguments
from playbill_actors.tools.on_offer import kinds_on_offer
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_actors.tools.subagents import SubagentKind
from playbill_events.messages import ToolCall
from playbill_events.tools import ToolInspected
from playbill_projections.text import suggestion


class SpawnAgent(BuiltInTool[SpawnArguments]):
    """`spawn_agent`: has a subagent do a task."""

    repeatable = True

    def _kind(self, call: ToolCall, context: ToolContext) -> SubagentKind:
        kinds = kinds_on_offer(context)
        if (name := self.read(call).agent) not in kinds:
            raise ToolError(f"There is no kind of agent {name!r}. {suggestion(name, list(kinds))}")
        return kinds[name]

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        arguments = self.read(call)
        self._kind(call, context)
        if arguments.background and context.spec.parent:
            raise ToolError("A subagent cannot leave work in the background.")
        return ToolInspected(call.id, "agent")

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        arguments, kind = self.read(call), partial(self._kind, call, context)
        report = await context.subagents.delegate(
            context, call.id, arguments.prompt, kind, self.offered, background=arguments.background
        )
        return report or ToolOutcome(
            f"Subagent {call.id} works in the background, and its report will come as a "
            "message. To wait for it, end your turn."
        )
