"""The tools that one agent is offered, and what its system prompt says of them."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import partial
from pkgutil import resolve_name

from playbill_actors.config.built_in_tools import BUILT_IN_TOOLS
from playbill_actors.tools.on_offer import kinds_on_offer, skills_on_offer
from playbill_actors.tools.protocol import Tool, ToolContext
from playbill_events.settings import AgentSpec

_STAND_INS = {tool.name: tool.stands_for for tool in BUILT_IN_TOOLS if tool.stands_for}


def offers(spec: AgentSpec, name: str) -> bool:
    if name in _STAND_INS:
        listed = all(offers(spec, other) for other in _STAND_INS[name])
    else:
        listed = spec.tools is None or any(fnmatchcase(name, pattern) for pattern in spec.tools)
    return listed and not any(fnmatchcase(name, pattern) for pattern in spec.without)


async def toolbox(context: ToolContext, native: Collection[str] = ()) -> dict[str, Tool]:
    """Starts the run's MCP servers, if this agent may use any. See `Backend.native_tools`."""
    spec, offered = context.spec, list[str]()
    built_in = (
        resolve_name(f"{__package__}.{described.code}")(described, offered)
        for described in BUILT_IN_TOOLS
        if offers(spec, described.name) and (described.name in native or not described.stands_for)
    )
    tools: list[Tool] = [tool for tool in built_in if tool.is_offered(context)]
    if functions := [f for f in context.services.functions.values() if offers(spec, f.name)]:
        from playbill_actors.tools.function_tool import FunctionTool

        tools += map(FunctionTool, functions)
        if context.sandboxed:
            names = ", ".join(function.name for function in functions)
            context.run_context.warn_once(f"Tools in Python run outside the sandbox: {names}.")
    if _may_use_mcp(spec) and (servers := context.services.servers):
        from playbill_actors.tools.mcp_tools import mcp_tools

        tools += await mcp_tools(context, servers)
    box = {tool.spec.name: tool for tool in tools if offers(spec, tool.spec.name)}
    offered += box
    return box


def warn_of_unused_functions(context: ToolContext) -> None:
    """For an agent on a vendor CLI. A package's tool counts only if it was asked for by name."""
    spec = context.spec
    for name, function in context.services.functions.items():
        if offers(spec, name) and (not function.package or name in (spec.tools or ())):
            context.run_context.warn_once(
                f"A vendor CLI has only its own tools, so it is not offered the Python tool {name}."
            )


def _may_use_mcp(spec: AgentSpec) -> bool:
    return spec.tools is None or any(name.startswith(("mcp", "*")) for name in spec.tools)


def prompt_sections(context: ToolContext) -> list[str]:
    """The skills and subagents on offer, and what the MCP servers say of themselves."""
    sections = []
    if offers(context.spec, "load_skill") and (skills := skills_on_offer(context).values()):
        lines = "".join(f"\n- {skill.name}: {skill.description}" for skill in skills)
        sections.append(
            f"# Skills\nWhen one fits the task, call load_skill before you start.{lines}"
        )
    if offers(context.spec, "spawn_agent"):
        kinds = kinds_on_offer(context).values()
        lines = "".join(f"\n- {kind.name}: {kind.description}" for kind in kinds)
        sections.append(f"# Kinds of subagent{lines}")
    if connections := context.services.connections.values():
        from playbill_actors.tools.mcp_tools import server_notes

        sections += server_notes(connections, partial(offers, context.spec))
    return sections
