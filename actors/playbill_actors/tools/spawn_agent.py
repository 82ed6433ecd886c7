"""The `spawn_agent` tool. A child is an agent like any other, at `<parent>/<call id>`."""

from functools import partial

from playbill_actors.tools.arguments import Arguments, field, record
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_actors.tools.subagents import GENERAL, Kind
from playbill_events.messages import ToolCall, ToolSpec
from playbill_events.tools import ToolInspected
from playbill_projections.text import suggestion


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
        kinds = context.services.kinds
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
        arguments, kind = Arguments.of(call, self.spec), partial(self._kind, call, context)
        prompt, background = call.arguments["prompt"], arguments.flag("background")
        report = await context.subagents.delegate(
            context, call.id, prompt, kind, self._offered, background=background
        )
        return report or ToolOutcome(
            f"Subagent {call.id} works in the background, and its report will come as a "
            "message. To wait for it, end your turn."
        )
