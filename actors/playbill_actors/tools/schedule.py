"""The `schedule` tool."""

from datetime import datetime

from playbill_actors.tools.arguments import Arguments, field, record
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_actors.triggers.timers import describe, first_tick, local_zone
from playbill_events.errors import UsageError
from playbill_events.messages import ToolCall, ToolSpec
from playbill_events.tools import Access, ToolInspected
from playbill_events.triggers import Scheduled

_ACTIONS = ("set", "list", "cancel")


class Schedule(Tool):
    repeatable = True
    spec = ToolSpec(
        "schedule",
        "Have a prompt sent to you later, once (delay or at) or repeatedly (cron); then end your "
        "turn. The run goes on while a timer or background job is open. `list` shows them, with "
        "each command's output so far, and `cancel` ends one.",
        record(
            {},
            {
                "action": field("string", "The default is set.", enum=list(_ACTIONS)),
                "prompt": field("string", "What you will be told."),
                "delay": field("number", "Seconds from now."),
                "at": field("string", "17:30, or an ISO date and time."),
                "cron": field("string", "Minute, hour, day, month and weekday."),
                "timezone": field("string", "Such as Europe/Paris; the user's by default."),
                "id": field("string", "The timer or job to cancel."),
            },
        ),
    )

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        arguments = Arguments.of(call, self.spec)
        if arguments.choice("action", _ACTIONS) != "set":
            return ToolInspected(call.id, "alone")
        zone, cron, at, delay = _timing(arguments, context)
        try:
            due = first_tick(datetime.now().astimezone(), zone, cron, at, delay)
        except UsageError as error:
            raise ToolError(str(error)) from None
        timer = Scheduled("", arguments.text("prompt"), due.isoformat(), cron or "", zone)
        return ToolInspected(call.id, "alone", (Access("use"),), describe(timer))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        # No checkpoint comes between the event and the result, so they commit together, and a
        # call that a crash interrupted has done nothing.
        arguments = Arguments.of(call, self.spec)
        triggers, agent = context.services.triggers, context.agent
        try:
            match arguments.choice("action", _ACTIONS):
                case "list":
                    return ToolOutcome(
                        "\n".join(triggers.open_work(agent).values()) or "Nothing is open."
                    )
                case "cancel":
                    if (name := arguments.text("id")) not in triggers.open_work(agent):
                        raise ToolError(f"You have no open timer or job {name!r}.")
                    triggers.cancel(name, agent)
                    return ToolOutcome(f"Cancelled {name}.")
            zone, cron, at, delay = _timing(arguments, context)
            prompt = arguments.text("prompt")
            timer = triggers.schedule(
                prompt, cron=cron, at=at, delay=delay, zone=zone, to=agent, by=agent
            )
        except UsageError as error:
            raise ToolError(str(error)) from None
        return ToolOutcome(f"Set {timer.id}: {describe(timer)}")


def _timing(
    arguments: Arguments, context: ToolContext
) -> tuple[str, str | None, str | None, float | None]:
    zone = arguments.text("timezone", "") or local_zone(context.run_context.environ)
    cron, at = arguments.text("cron", "") or None, arguments.text("at", "") or None
    delay = arguments.number("delay")
    return zone, cron, at, None if (cron or at) and not delay else delay
