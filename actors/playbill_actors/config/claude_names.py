"""Claude Code's words for tools and rules, as its files and its users write them."""

import re

from playbill_actors.config.built_in_tools import BUILT_IN_TOOLS

THEIRS = {tool.name: tool.alias for tool in BUILT_IN_TOOLS if tool.alias}
"""Claude Code's name for each tool of ours that it has."""

_ALSO_CALLED = {
    "MultiEdit": "edit_file",
    "NotebookEdit": "edit_file",
    "NotebookRead": "read_file",
    "LS": "glob",
    "Task": "spawn_agent",
    **dict.fromkeys(("TaskCreate", "TaskUpdate", "TaskList", "TaskGet"), "update_tasks"),
}
_OURS = {
    name.lower(): ours
    for name, ours in (
        *_ALSO_CALLED.items(),
        *((name, tool.name) for tool in BUILT_IN_TOOLS for name in (tool.name, tool.alias) if name),
    )
}
_PATHS = ("read_file", "edit_file", "write_file", "glob", "grep")


def our_tool(name: str) -> str:
    """Our name for a tool that Claude Code may call something else."""
    return _OURS.get(name.lower(), name)


def entries_in(listed: str) -> list[str]:
    """Apart at commas and spaces outside brackets. Raises ValueError.

    A pattern that came loose from its tool would leave all of that tool allowed.
    """
    entries, depth = [""], 0
    for character in listed:
        while character == "(" and len(entries) > 1 and not entries[-1]:
            entries.pop()
        depth += (character == "(") - (character == ")")
        if depth < 0:
            break
        if depth or not (character.isspace() or character in ",;[]\"'"):
            entries[-1] += character
        else:
            entries.append("")
    if depth:
        raise ValueError("its brackets do not pair up. Write each as Bash(git log:*).")
    return [entry for entry in entries if entry not in ("", "-")]


def in_our_words(entry: str) -> str:
    """A rule in Claude Code's words or in ours, in ours. It may still be wrong."""
    name, bracket, rest = entry.partition("(")
    tool, pattern = our_tool(name), rest.removesuffix(")").strip()
    if tool == "shell":
        pattern = re.sub(r":\*$", " *", pattern)
    elif tool == "web_fetch":
        pattern = pattern.removeprefix("domain:")
    elif tool in _PATHS and tool != name and pattern.startswith("/"):
        # There, one slash is the top of the project, and two are that of the disk.
        pattern = pattern[1:] if pattern.startswith("//") else f".{pattern}"
    return f"{tool}({pattern})" if bracket else tool
