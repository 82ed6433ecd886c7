"""The `schedule` tool."""

from datetime import datetime

from playbill_actors.config.built_in_tools import ScheduleArguments
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_actors.triggers.timers import describe, first_tick, local_zone
from playbill_events.errors import UsageError
from playbill_events.messages import ToolCall
from playbill_events.tools import Access, ToolInspected
from playbill_events.triggers import Scheduled


class Schedule(BuiltInTool[ScheduleArguments]):
    """`schedule`: sets, lists and cancels timers, and cancels background jobs."""

    repeatable = True

    def is_offered(self, context: ToolContext) -> bool:
        return not context.spec.parent

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        arguments = self.read(call)
        if arguments.action != "set":
            return ToolInspected(call.id, "alone")
        zone, cron, at, delay = _timing(arguments, context)
        try:
            due = first_tick(datetime.now().astimezone(), zone, cron, at, delay)
        except UsageError as error:
            raise ToolError(str(error)) from None
        timer = Scheduled("", arguments.prompt, due.isoformat(), cron or "", zone)
        return ToolInspected(call.id, "alone", (Access("use"),), describe(timer))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        # No checkpoint comes between the event and the result, so they commit together, and a
        # call that a crash interrupted has done nothing.
        arguments = self.read(call)
        triggers, agent = context.services.triggers, context.agent
        try:
            match arguments.action:
                case "list":
                    return ToolOutcome(
                        "\n".join(triggers.open_work(agent).values()) or "Nothing is open."
                    )
                case "cancel":
                    if (name := arguments.id) not in triggers.open_work(agent):
                        raise ToolError(f"You have no open timer or job {name!r}.")
                    triggers.cancel(name, agent)
                    return ToolOutcome(f"Cancelled {name}.")
            zone, cron, at, delay = _timing(arguments, context)
            timer = triggers.schedule(
                arguments.prompt, cron=cron, at=at, delay=delay, zone=zone, to=agent, by=agent
            )
        except UsageError as error:
            raise ToolError(str(error)) from None
        return ToolOutcome(f"Set {timer.id}: {describe(timer)}")


def _timing(
    given: ScheduleArguments, context: ToolContext
) -> tuple[str, str | None, str | None, float | None]:
    zone = given.timezone or local_zone(context.run_context.environ)
    delay = None if (given.cron or given.at) and not given.delay else given.delay
    return zone, given.cron or None, given.at or None, delay
