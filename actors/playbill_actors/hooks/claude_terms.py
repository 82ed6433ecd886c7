"""Our tool calls under the names and in the shapes that Claude Code gives its hooks, and back."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from playbill_actors.config.claude_names import THEIRS
from playbill_actors.permissions.path_names import from_home
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.messages import ToolCall
from playbill_events.tools import ToolFinished


@frozen
class _Counterpart:
    """A tool of Claude Code's. `keys` gives its name for each of our arguments that it has."""

    name: str
    keys: dict[str, str]
    also: tuple[str, ...] = ()
    """Further names that a matcher may use for it."""


_PATH = {"path": "file_path"}
_KEYS = {
    "shell": {"command": "command", "timeout": "timeout", "background": "run_in_background"},
    "read_file": _PATH | {"offset": "offset", "limit": "limit"},
    "write_file": _PATH | {"content": "content"},
    "edit_file": _PATH | {"old": "old_string", "new": "new_string", "replace_all": "replace_all"},
    "grep": {key: key for key in ("pattern", "path", "glob")}
    | {"context": "-C", "ignore_case": "-i"},
    "glob": {"pattern": "pattern", "path": "path"},
    "web_fetch": {"url": "url"},
    "spawn_agent": {
        "prompt": "prompt",
        "agent": "subagent_type",
        "background": "run_in_background",
    },
    "load_skill": {"name": "skill"},
}
_COUNTERPARTS = {
    ours: _Counterpart(theirs, _KEYS.get(ours, {}), ("Task",) * (ours == "spawn_agent"))
    for ours, theirs in THEIRS.items()
} | {"set_env": _Counterpart("Edit", _PATH)}

CLAUDE_NAMES = tuple(name for tool in _COUNTERPARTS.values() for name in (tool.name, *tool.also))


def is_claude_cli(model: str | None) -> bool:
    return (model or "").lower().split("/")[:2] in (["cli", "claude"], ["cli", "anthropic"])


def _counterpart(call: ToolCall) -> _Counterpart | None:
    if call.name == "apply_patch":
        updates = call.arguments.get("type") == "update_file"
        return _Counterpart("Edit" if updates else "Write", _PATH)
    return _COUNTERPARTS.get(call.name)


def names_of(call: ToolCall, *, ours_too: bool = False) -> list[str]:
    """Claude Code's name for the tool comes first. An MCP tool has the same name in both."""
    if (tool := _counterpart(call)) is None:
        name = call.name.removeprefix("cli__")
        return [name, *["Task"] * (name == "Agent"), *[call.name] * ours_too]
    ours = {"Edit": "edit_file", "Write": "write_file"}.get(tool.name, call.name)
    return [tool.name, *tool.also, *([call.name, ours] if ours_too else [])]


def input_of(call: ToolCall, directory: Path, home: str = "") -> dict[str, Json]:
    """The call's `tool_input`."""
    if (tool := _counterpart(call)) is None:
        return dict(call.arguments)
    given = {key: value for key, value in call.arguments.items() if value is not None}
    # To the tools, these are absent when they are empty.
    given = {key: value for key, value in given.items() if value or key not in ("path", "agent")}
    found = {theirs: given[ours] for ours, theirs in tool.keys.items() if ours in given}
    found = _DERIVED.get(call.name, lambda given: {})(given) | found
    if isinstance(path := found.get("file_path"), str):
        path = from_home(path, home)
        # After a link, `..` leads elsewhere than it seems to.
        climbs = ".." in Path(path).parts and "\0" not in path
        found["file_path"] = (os.path.realpath if climbs else os.path.normpath)(directory / path)
    if isinstance(found.get("timeout"), int | float):
        found["timeout"] = round(found["timeout"] * 1000)
    return found


def arguments_from(
    updated: dict[str, Json], call: ToolCall, directory: Path, home: str = ""
) -> dict[str, Json]:
    """The call's arguments after a hook's `updatedInput`. Raises ValueError if none say that."""
    if (tool := _counterpart(call)) is None:
        return updated
    before, arguments = input_of(call, directory, home), dict(call.arguments)
    ours = {theirs: key for key, theirs in tool.keys.items()}
    for key, value in updated.items():
        if value == before.get(key):
            continue
        if key == "timeout" and isinstance(value, int | float) and key in ours:
            arguments[key] = value / 1000
        elif key in ours:
            arguments[ours[key]] = value
        elif key == "content" and arguments.get("type") == "create_file" and isinstance(value, str):
            arguments["diff"] = "".join(f"+{line}\n" for line in value.splitlines())
        elif key in before and key not in ("description", "prompt"):
            raise ValueError(f'changed "{key}", which cannot be changed in a call of {call.name}')
    return arguments


def response_of(call: ToolCall, given: dict[str, Json], result: ToolFinished) -> Json:
    """The call's `tool_response`, for its `tool_input`. `output` is what the model is told."""
    name, output, path = names_of(call)[0], result.output, given.get("file_path")
    blocks = [{"type": "text", "text": output}]
    if name.startswith("mcp__"):
        return blocks
    shapes: dict[str, dict[str, Json]] = {
        "Bash": {"stdout": output.rstrip("\n"), "stderr": "", "interrupted": False},
        "Write": {"filePath": path, "content": given.get("content"), "success": True},
        "Edit": {"filePath": path, "success": True}
        | {"oldString": given.get("old_string"), "newString": given.get("new_string")},
        "Agent": {"status": "completed", "content": blocks},
        "WebFetch": {"url": given.get("url"), "result": output},
        "Grep": {"mode": "content", "content": output},
    }
    if name == "Read":
        content = re.sub(r"(?m)^ *\d+\t", "", output)
        shapes[name] = {"type": "text", "file": {"filePath": path, "content": content}}
    elif name == "Glob":
        found = output.splitlines()[: result.found.count if result.found else None]
        shapes[name] = {"filenames": found, "numFiles": len(found)}
    return shapes.get(name, {}) | {"output": output}


def _patch(given: dict[str, Json]) -> dict[str, Json]:
    """A file that is deleted is shown as one that is written with nothing."""
    lines = str(given.get("diff", "")).splitlines()

    def side(signs: str) -> str:
        return "".join(f"{line[1:]}\n" for line in lines if (line or " ")[0] in signs)

    if given.get("type") == "update_file":
        return {"old_string": side(" -"), "new_string": side(" +"), "replace_all": False}
    return {"content": side("+")}


def _variables(given: dict[str, Json]) -> dict[str, Json]:
    values = given.get("values")
    pairs = values.items() if isinstance(values, dict) else [("values", values)]
    text = "".join(f"{name}={value}\n" for name, value in pairs)
    return {"file_path": ".env", "old_string": "", "new_string": text, "replace_all": False}


def _renamed(items: Json, ours: str, theirs: str) -> Json:
    if not isinstance(items, list):
        return items
    tables = (each if isinstance(each, dict) else {ours: each} for each in items)
    return [{theirs: table.get(ours)} | table for table in tables]


_DERIVED: dict[str, Callable[[dict[str, Json]], dict[str, Json]]] = {
    "edit_file": lambda given: {"replace_all": False},
    "apply_patch": _patch,
    "set_env": _variables,
    "web_fetch": lambda given: {"prompt": ""},
    "spawn_agent": lambda given: {
        "subagent_type": "general",
        "description": str(given.get("prompt", ""))[:60],
    },
    "update_tasks": lambda given: {"todos": _renamed(given.get("tasks"), "text", "content")},
    "ask": lambda given: {"questions": _renamed(given.get("questions"), "prompt", "question")},
}
"""What Claude Code's input has besides our renamed arguments."""
