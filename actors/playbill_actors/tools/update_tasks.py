"""The `update_tasks` tool."""

from playbill_actors.tools.arguments import Arguments, field, record
from playbill_actors.tools.protocol import Tool, ToolContext, ToolError, ToolOutcome
from playbill_events.base import Json
from playbill_events.messages import ToolCall, ToolSpec
from playbill_events.tools import TaskItem, TasksUpdated, ToolInspected

MAX_TASKS = 200

_STATUSES = ("pending", "in_progress", "completed")


class UpdateTasks(Tool):
    repeatable = True
    spec = ToolSpec(
        "update_tasks",
        "Keep the list of tasks that the user sees. Send the whole list each time, with one task "
        "in progress, and mark each as completed as soon as it is.",
        record(
            {
                "tasks": field(
                    "array",
                    "In the order of the work.",
                    items=record(
                        {"text": {"type": "string"}},
                        {"status": {"type": "string", "enum": list(_STATUSES)}},
                    ),
                )
            }
        ),
    )

    def _tasks(self, call: ToolCall) -> tuple[TaskItem, ...]:
        if len(items := Arguments.of(call, self.spec).items("tasks")) > MAX_TASKS:
            raise ToolError(f"The list may have {MAX_TASKS} tasks.")
        return tuple(map(_task, items))

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        self._tasks(call)
        return ToolInspected(call.id, "alone")

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        tasks = self._tasks(call)
        done = sum(task.status == "completed" for task in tasks)
        return ToolOutcome(f"{done} of {len(tasks)} completed.", events=(TasksUpdated(tasks),))


def _task(item: Json) -> TaskItem:
    if isinstance(item, str):
        return TaskItem(item)
    fields = Arguments(item, "a task")
    # Models that were trained on other agents' lists use those names.
    name = next((key for key in ("content", "title", "step") if fields.raw(key)), "text")
    return TaskItem(fields.text(name), fields.choice("status", _STATUSES))
