"""Points out rules that a person has written, and that will not do what they expect."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from playbill_actors.config.built_in_tools import TOOL_NAMES
from playbill_actors.config.claude_names import in_our_words
from playbill_actors.config.preferences import Preferences, claude_settings
from playbill_actors.config.reading import parse_json, read_text
from playbill_actors.config.repository_rules import SETTINGS_FILE
from playbill_actors.config.rule_check import check_rule, names_no_tool
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Settings
from playbill_projections.text import one_line, some_names


def without_a_tool(files: Iterable[Preferences]) -> Iterator[str]:
    """Each may be misspelt, or may be meant for runs that are given a tool in Python."""
    for file in files:
        for rule in filter(names_no_tool, (*file.rules.allow, *file.rules.deny)):
            yield f"The rule {quoted(rule)} in {file.path} names no tool of this run."


def half_translated(settings: Settings) -> Iterator[str]:
    """Claude Code's `:*` is no slip in every rule here: `npm run deploy:*` means what it says."""
    for rule in settings.rules.deny:
        meant = in_our_words(rule)
        if rule.startswith("shell(") and rule.endswith(":*)") and meant not in settings.rules.deny:
            yield (
                f"The deny rule {quoted(rule)} matches only a command with that colon in it. "
                f"To deny it with any arguments, add {quoted(meant)}."
            )


def left_in_claude_files(settings: Settings, environ: Mapping[str, str]) -> Iterator[str]:
    """The deny rules that Claude Code would apply here, and that this run lacks."""
    workspace = Path(settings.workspace)
    held = set(map(_plain, settings.rules.deny))
    by_cli = (settings.binding.model or "").startswith("cli/claude")
    for path, owner in claude_settings(workspace, environ).items():
        if (by_cli and (owner == "user" or settings.trusted)) or settings.foreign:
            continue
        lacking = [
            rule for rule in _denied(path) if not held & {_plain(rule), rule.partition("(")[0]}
        ]
        if lacking:
            file = str(path).removeprefix(f"{workspace}/")
            own = SETTINGS_FILE if owner == "project" else "your settings.toml"
            listed = some_names([quoted(one_line(rule, 100)) for rule in lacking], 10)
            yield f"The deny rules of {file} are not applied. Add to deny in {own}: {listed}."


def _denied(path: Path) -> list[str]:
    """Those for tools that exist here. Reading the file's hooks reports what is wrong with it."""
    rules: dict[str, None] = {}
    with suppress(UsageError):
        match parse_json(read_text(path), path):
            case {"permissions": {"deny": list(entries)}}:
                for rule in (in_our_words(each) for each in entries if isinstance(each, str)):
                    if rule.startswith("mcp__") or rule.partition("(")[0] in TOOL_NAMES:
                        with suppress(UsageError):
                            check_rule(rule)
                            rules[rule] = None
    return list(rules)


def _plain(rule: str) -> str:
    """One spelling for `read_file(./a/**)` and `read_file(a)`, and for the two tools that edit."""
    return rule.replace("write_file(", "edit_file(").replace("(./", "(").replace("/**)", ")")
