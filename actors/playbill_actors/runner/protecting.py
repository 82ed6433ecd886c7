"""`protect`: which of the changed files a step had to leave alone."""

from collections.abc import Iterable

from playbill_actors.permissions.rules import path_matches
from playbill_actors.runner.scope import Scope

_CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", "node_modules")


def protected_changes(scope: Scope) -> list[str]:
    return protected_among(scope, scope.node.touched)


def protected_among(scope: Scope, changed: Iterable[str]) -> list[str]:
    paths = [p for p in sorted(changed) if p not in scope.state.generated and not is_cache(p)]
    patterns = scope.texts("protect", scope.node.step.protect) if paths else ()
    return [path for path in paths if covers(patterns, path)]


def is_cache(path: str) -> bool:
    return any(part in _CACHES for part in path.split("/"))


def covers(patterns: tuple[str, ...], path: str) -> bool:
    """As in .gitignore, the last pattern that matches counts, and `!` spares."""
    for pattern in reversed(patterns):
        if path_matches(pattern.removeprefix("!"), path, denying=True):
            return not pattern.startswith("!")
    return False
