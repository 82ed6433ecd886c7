"""The kinds of subagent that Markdown files define."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import evolve, frozen

from playbill_actors.config.built_in_tools import BUILT_IN_TOOLS, TOOL_NAMES
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.definitions import SearchFolder, finder, gather, read_definition
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.settings import AgentSpec, Binding, Budget, Rules
from playbill_projections.text import suggestion

_ROLE = (
    "You are a subagent. Another agent gave you this task and sees only your last reply, so put "
    "everything that it needs there."
)


@frozen
class Kind:
    name: str
    description: str
    instructions: str = ""
    tools: tuple[str, ...] | None = None
    model: str | None = None
    read_only: bool = False


GENERAL = Kind("general", "Any task, with the same tools as you.")
_EXPLORE = Kind(
    "explore",
    "Finds things out in the code, and changes nothing.",
    "Search widely, read what matters, and report facts with their paths and line numbers.",
    ("read_file", "grep", "glob"),
)


def find_kinds(context: RunContext) -> dict[str, Kind]:
    found: dict[str, Kind] = {}
    defined = gather(context, finder(context, "agents"), lambda f: sorted(f.glob("*.md")), _read)
    for kind in (*defined, GENERAL, _EXPLORE):
        found.setdefault(kind.name, kind)
    return found


def _read(path: Path, search: SearchFolder) -> Kind:
    definition = read_definition(path, path.stem)
    model, read_only = (definition.header.get(key, "") for key in ("model", "read_only"))
    if not isinstance(model, str):
        raise UsageError(f"{path}: model must be BACKEND/NAME.")
    if not isinstance(read_only, str) or read_only.lower() not in ("", "true", "false"):
        raise UsageError(f"{path}: read_only must be true or false.")
    # A model can be a program to start or another place to send the code, so it needs trust.
    chosen = model if "/" in model and search.boundary is None else None
    tools = _tools(path, definition.header.get("tools"))
    about = (definition.name, definition.description, definition.body)
    return Kind(*about, tools, chosen, read_only.lower() == "true")


def _tools(path: Path, listed: Json) -> tuple[str, ...] | None:
    if listed is None or listed == "":
        return None
    names = re.findall(r"[^\s,]+", listed) if isinstance(listed, str) else listed
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"{path}: tools must be a list of names.")
    for name in names:
        if re.fullmatch(r"[a-z_]+", name) and not name.startswith(("mcp__", *TOOL_NAMES)):
            raise UsageError(
                f"{path}: there is no tool {name!r}. {suggestion(name, [*TOOL_NAMES])}"
            )
    ours = {tool.alias: tool.name for tool in BUILT_IN_TOOLS if tool.alias}
    return tuple(ours.get(name, name) for name in names)


def child_spec(
    kind: Kind, parent_path: str, parent: AgentSpec, offered: list[str], binding: Binding
) -> AgentSpec:
    """The parent's own limits, narrowed by the kind and never widened."""
    tools = parent.tools
    if kind.tools is not None:
        tools = tuple(name for name in offered if any(fnmatchcase(name, p) for p in kind.tools))
    own = parent.binding
    if kind.model:
        same_backend = (binding.model or "").partition("/")[0] == kind.model.partition("/")[0]
        own = Binding(kind.model, binding.base_url if same_backend else None)
    inherited = parent.instructions.partition(_ROLE)[0].strip()
    return evolve(
        parent,
        binding=own,
        tools=tools,
        rules=parent.rules + Rules(read_only=kind.read_only),
        budget=Budget(),
        schema=None,
        instructions="\n\n".join(filter(None, (inherited, _ROLE, kind.instructions))),
        converse=False,
        parent=parent_path,
        name=kind.name,
    )
