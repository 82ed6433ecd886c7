"""Holds a permission rule, as a person wrote it, against the tools that exist."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from playbill_actors.config.built_in_tools import PATTERN_TOOLS, TOOL_NAMES
from playbill_actors.config.claude_names import in_our_words, our_tool
from playbill_actors.config.python_tools import python_tool_names
from playbill_actors.permissions.hosts import is_host_pattern
from playbill_actors.permissions.judging import is_open_ended
from playbill_actors.permissions.rules import command_patterns, parse_rule
from playbill_events.errors import UsageError, quoted
from playbill_projections.text import suggestion


def read_grants(text: str) -> tuple[str, ...]:
    """Allow rules with commas between them. Raises UsageError."""
    rules: list[str] = []
    for piece in text.split(","):
        # A comma may also stand in a pattern.
        if rules and rules[-1].count("(") > rules[-1].count(")"):
            rules[-1] += f",{piece}"
        else:
            rules.append(piece.lstrip())
    for rule in rules:
        check_rule(rule.strip(), allowing=True)
    return tuple(rule.strip() for rule in rules)


def check_standing_rule(text: str, *, allowing: bool = False) -> None:
    """For a file that holds for many runs, of which only some are given a team's own tools."""
    name = text.strip()
    plain = re.fullmatch(r"[a-z][a-z0-9_*-]*", name) and our_tool(name) == name
    may_be_theirs = bool(plain) and not get_close_matches(name, TOOL_NAMES, cutoff=0.8)
    check_rule(text, allowing=allowing, logged=[name] * may_be_theirs)


def names_no_tool(text: str) -> bool:
    """Of a rule that `check_standing_rule` has passed: whether it is idle in this run."""
    try:
        check_rule(text)
    except UsageError:
        return True
    return False


def check_rule(text: str, *, allowing: bool = False, logged: Collection[str] = ()) -> None:
    """Raise UsageError for a rule that could never match, since such a deny protects nothing.

    `logged` names the Python tools of stored runs, which this process need not have.
    """
    rule = parse_rule(text)
    if rule is None or rule.pattern == "":
        raise UsageError(
            f"The rule {quoted(text)} is not valid. Write TOOL or TOOL(PATTERN), "
            "such as shell(git log *) or edit_file(src/**)."
        )
    if not rule.tool.startswith(("mcp_", "mcp*", "cli_")) and not any(map(rule.names, TOOL_NAMES)):
        others = [*logged, *python_tool_names()]
        if not any(map(rule.names, others)):
            hint = suggestion(rule.tool.lower(), [*TOOL_NAMES, *others])
            if (ours := our_tool(rule.tool)) in TOOL_NAMES:
                whole = in_our_words(text.strip()) if ours in PATTERN_TOOLS else ours
                hint = f"Did you mean {quoted(whole)}?"
            raise UsageError(f"The rule {quoted(text)} names no tool. {hint}")
    if rule.pattern is not None and not any(map(rule.names, PATTERN_TOOLS)):
        raise UsageError(f"The rule {quoted(text)} cannot take a pattern. Write {rule.tool} alone.")
    if rule.tool == "web_fetch" and rule.pattern and not is_host_pattern(rule.pattern):
        raise UsageError(
            f"The rule {quoted(text)} must name a host, with no scheme or path, as in "
            "web_fetch(docs.python.org), web_fetch(*.python.org) or web_fetch(localhost:3000)."
        )
    if allowing and rule.tool == "shell" and is_open_ended(command_patterns(rule.pattern or "")):
        raise UsageError(
            f"The rule {quoted(text)} would allow any command in place of its lone *. "
            "Name that command, as in shell(git log * | head *), or allow them all with shell(*)."
        )
