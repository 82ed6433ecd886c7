"""The tools that one agent is offered, and what its system prompt says of them."""

from fnmatch import fnmatchcase

from playbill.actors.agent.tools.edit_file import EditFile
from playbill.actors.agent.tools.protocol import Tool, ToolContext
from playbill.actors.agent.tools.read_file import ReadFile
from playbill.actors.agent.tools.shell import Shell
from playbill.actors.agent.tools.write_file import WriteFile
from playbill.events.settings import AgentSpec


def offers(spec: AgentSpec, name: str) -> bool:
    listed = spec.tools is None or any(fnmatchcase(name, pattern) for pattern in spec.tools)
    return listed and not any(fnmatchcase(name, pattern) for pattern in spec.without)


async def toolbox(context: ToolContext) -> dict[str, Tool]:
    tools: list[Tool] = [ReadFile(), WriteFile(), EditFile(), Shell()]
    return {tool.spec.name: tool for tool in tools if offers(context.spec, tool.spec.name)}


async def prompt_sections(context: ToolContext) -> list[str]:
    return []
