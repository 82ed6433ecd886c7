"""Finds which of Claude Code's plugins have hooks, so that a run can say that it lacks them."""

from contextlib import suppress
from pathlib import Path

from playbill_actors.config.reading import parse_json, read_text
from playbill_events.base import Json
from playbill_events.errors import UsageError


def has_hooks(plugin: str, folder: Path) -> bool:
    """`folder` is the user's `.claude`. A plugin that is not installed there has none."""
    installed = _table(_read(folder / "plugins/installed_plugins.json").get("plugins")).get(plugin)
    for copy in installed if isinstance(installed, list) else [installed]:
        if isinstance(place := _table(copy).get("installPath"), str):
            files = ("hooks/hooks.json", ".claude-plugin/plugin.json")
            if any(_read(Path(place, name)).get("hooks") for name in files):
                return True
    return False


def _read(path: Path) -> dict[str, Json]:
    with suppress(UsageError, ValueError):
        return _table(parse_json(read_text(path), path))
    return {}


def _table(data: Json) -> dict[str, Json]:
    return data if isinstance(data, dict) else {}
