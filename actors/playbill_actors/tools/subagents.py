"""The kinds of subagent that Markdown files define."""

import os
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from attrs import evolve

from playbill_actors.config.built_in_tools import TOOL_NAMES
from playbill_actors.config.claude_names import our_tool
from playbill_actors.config.effort import read_effort
from playbill_actors.config.python_tools import python_tool_names
from playbill_actors.credentials.vendors import backend_of
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.definitions import (
    OWN_HOOKS,
    SearchFolder,
    finder,
    gather,
    markdown_files,
    read_definition,
)
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import AgentSpec, Binding, Budget, Rules
from playbill_projections.text import some_names, suggestion

_ROLE = (
    "You are a subagent. Another agent gave you this task and sees only your last reply, so put "
    "everything that it needs there."
)


@frozen
class SubagentKind:
    """A kind of subagent."""

    name: str
    description: str
    instructions: str = ""
    tools: tuple[str, ...] | None = None
    model: str | None = None
    read_only: bool = False
    without: tuple[str, ...] = ()
    path: Path | None = None
    """The file that defines it, unless it is built in."""
    effort: str = ""


GENERAL = SubagentKind("general", "Any task, with the same tools as you.")
_EXPLORE = SubagentKind(
    "explore",
    "Finds things out in the code, and changes nothing.",
    "Search widely, read what matters, and report facts with their paths and line numbers.",
    ("read_file", "grep", "glob"),
)
BUILT_IN_KINDS = {kind.name: kind for kind in (GENERAL, _EXPLORE)}


def find_kinds(context: RunContext) -> dict[str, SubagentKind]:
    found: dict[str, SubagentKind] = {}
    doubts: dict[str, list[str]] = {}
    read = partial(_read, doubts=doubts)
    defined = gather(context, finder(context, "agents"), markdown_files, read)
    for kind in (*defined, *BUILT_IN_KINDS.values()):
        found.setdefault(kind.name, kind)
    # One warning for each tool: a whole set of definitions may name it.
    for doubt, files in doubts.items():
        context.warn_once(f"{some_names(files, 2)}: {doubt}")
    return found


def _read(path: Path, search: SearchFolder, doubts: dict[str, list[str]]) -> SubagentKind:
    definition = read_definition(path, path.stem)
    if not isinstance(model := definition.header.get("model", ""), str):
        raise UsageError(f"{path}: model must be BACKEND/NAME.")
    read_only = definition.flag("read_only") or definition.header.get("permissionMode") == "plan"
    # A model can be a program to start or another place to send the code, so it needs trust.
    chosen = model if "/" in model and search.boundary is None else None
    listed = definition.tools("tools")
    for doubt in filter(None, map(_doubt, listed or ())):
        doubts.setdefault(doubt, []).append(os.path.relpath(path, search.folder.parent))
    if definition.header.get("hooks"):
        doubts.setdefault(OWN_HOOKS, []).append(os.path.relpath(path, search.folder.parent))
    try:
        effort = read_effort(definition.header.get("effort"), "effort")
    except UsageError as error:
        # Claude Code also takes a number here, and such a subagent is still worth having.
        effort = ""
        doubts.setdefault(str(error), []).append(os.path.relpath(path, search.folder.parent))
    return SubagentKind(
        definition.name,
        definition.description,
        definition.body,
        None if listed is None else _patterns(listed),
        chosen,
        read_only,
        without=_patterns(definition.tools("disallowedTools") or []),
        path=path,
        effort=effort,
    )


def _patterns(listed: list[str]) -> tuple[str, ...]:
    """Our names for the tools. `mcp__SERVER` stands for each of that server's."""
    names = [our_tool(each.partition("(")[0]) for each in listed]
    servers = [f"{name}__*" for name in names if name.startswith("mcp__") and name.count("__") == 1]
    return tuple(dict.fromkeys(names + servers))


def _doubt(listed: str) -> str:
    name, narrowed, _ = listed.partition("(")
    if (ours := our_tool(name)) in TOOL_NAMES:
        whole = f"{listed} gives all of {ours}. Narrow it with a deny rule."
        return whole if narrowed else ""
    if name.startswith("mcp__") or "*" in name or name in python_tool_names():
        return ""
    hint = suggestion(name, [*TOOL_NAMES]) if name.islower() else ""
    return f"there is no tool {quoted(name)}, so the subagent goes without. {hint}".strip()


def child_spec(
    kind: SubagentKind, parent_path: str, parent: AgentSpec, offered: list[str], binding: Binding
) -> AgentSpec:
    """The parent's own limits, narrowed by the kind and never widened."""
    tools = parent.tools
    if kind.tools is not None:
        tools = tuple(name for name in offered if any(fnmatchcase(name, p) for p in kind.tools))
    own = parent.binding
    if kind.model:
        same_backend = backend_of(binding.model) == backend_of(kind.model)
        own = Binding(kind.model, binding.base_url if same_backend else None)
    inherited = parent.instructions.partition(_ROLE)[0].strip()
    return evolve(
        parent,
        binding=own,
        tools=tools,
        without=parent.without + kind.without,
        rules=parent.rules + Rules(read_only=kind.read_only),
        budget=Budget(),
        schema=None,
        instructions="\n\n".join(filter(None, (inherited, _ROLE, kind.instructions))),
        converse=False,
        parent=parent_path,
        name=kind.name,
        effort=kind.effort or ("" if kind.model else parent.effort),
    )
