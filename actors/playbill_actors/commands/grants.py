"""Turns a command's `allowed-tools` into allow rules."""

import re

from playbill_actors.config.rule_check import check_rule
from playbill_actors.tools.subagents import our_tool
from playbill_events.errors import UsageError

_PATHS = ("read_file", "edit_file", "write_file", "glob", "grep")


def entries_in(listed: str) -> list[str]:
    """Apart at commas and spaces outside brackets. Raises UsageError.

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
        raise UsageError("its brackets do not pair up. Write each as Bash(git log:*).")
    return [entry for entry in entries if entry not in ("", "-")]


def as_rule(entry: str) -> str:
    """A rule in Claude Code's words or in ours, in ours. Raises UsageError."""
    name, bracket, rest = entry.partition("(")
    tool, pattern = our_tool(name), rest.removesuffix(")").strip()
    if tool == "shell":
        pattern = re.sub(r":\*$", " *", pattern)
    elif tool == "web_fetch":
        pattern = pattern.removeprefix("domain:")
    elif tool in _PATHS and tool != name and pattern.startswith("/"):
        # There, one slash is the top of the project, and two are that of the disk.
        pattern = pattern[1:] if pattern.startswith("//") else f".{pattern}"
    check_rule(rule := f"{tool}({pattern})" if bracket else tool, allowing=True)
    return rule
