"""The `update_tasks` tool."""

from playbill_actors.config.built_in_tools import TasksArguments
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolOutcome
from playbill_events.messages import ToolCall
from playbill_events.tools import TaskItem, TasksUpdated, ToolInspected


class UpdateTasks(BuiltInTool[TasksArguments]):
    """`update_tasks`: replaces the agent's list of tasks."""

    repeatable = True

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        tasks = tuple(TaskItem(task.text, task.status) for task in self.read(call).tasks)
        done = sum(task.status == "completed" for task in tasks)
        return ToolOutcome(f"{done} of {len(tasks)} completed.", events=(TasksUpdated(tasks),))
