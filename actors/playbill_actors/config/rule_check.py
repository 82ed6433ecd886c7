"""Holds a permission rule, as a person wrote it, against the tools that exist."""

from collections.abc import Collection

from playbill_actors.config.built_in_tools import PATTERN_TOOLS, TOOL_NAMES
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
