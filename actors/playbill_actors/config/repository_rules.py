"""What a repository's settings forbid, for a run that starts in any folder of it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import Preferences, read_preferences
from playbill_actors.config.roots import is_checkout
from playbill_actors.permissions.rules import parse_rule, seen_from
from playbill_events.settings import Rules

SETTINGS_FILE = ".playbill/settings.toml"


def repository_limits(workspace: Path, home: Home) -> Preferences:
    """The `deny` and `sandbox` of each settings file from the workspace up to the repository's top.

    A linked worktree also has those of the main one, where the file may not be committed.
    """
    rules, sandbox = Rules(), False
    for found in limits_by_file(workspace, home):
        rules, sandbox = rules + found.rules, sandbox or found.sandbox
    return Preferences(workspace / SETTINGS_FILE, rules=rules, sandbox=sandbox)


def limits_by_file(workspace: Path, home: Home) -> Iterator[Preferences]:
    for folder, below in _folders(workspace):
        if (path := folder / SETTINGS_FILE).parent != home.config:
            found = read_preferences(path)
            rules = Rules(deny=tuple(r for text in found.rules.deny for r in _moved(text, below)))
            yield Preferences(path, rules=rules, sandbox=found.sandbox)


def _folders(workspace: Path) -> list[tuple[Path, tuple[str, ...]]]:
    """Each folder that may have settings, with the names that lead from it to the workspace."""
    above = (workspace, *workspace.parents)
    found = [(workspace, workspace.parts[:0])]
    for top in filter(is_checkout, above):
        for checkout in (top, *_main_worktree(top)):
            for folder in above[: above.index(top) + 1]:
                found.append(
                    (checkout / folder.relative_to(top), workspace.relative_to(folder).parts)
                )
    return list(dict.fromkeys(found))


def _main_worktree(top: Path) -> list[Path]:
    with suppress(OSError, ValueError):
        if (top / ".git").is_file():
            own = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
            common = Path(os.path.realpath(own / (own / "commondir").read_text().strip()))
            return [common.parent] if common.name == ".git" else []
    return []


def _moved(text: str, below: tuple[str, ...]) -> list[str]:
    rule = parse_rule(text)
    if not below or rule is None or rule.pattern is None or rule.tool == "shell":
        return [text]
    moved = [f"{rule.tool}({pattern})" for pattern in seen_from(rule.pattern, below)]
    return [text, *moved] if rule.names("shell") else moved
