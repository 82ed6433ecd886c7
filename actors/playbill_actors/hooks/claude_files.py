"""Reads the hooks in Claude Code's settings files."""

from collections.abc import Mapping
from pathlib import Path

from attrs import Factory

from playbill_actors.config.hook_tables import CLAUDE_POINTS, MAX_HOOKS, Command, Pattern, Seconds
from playbill_actors.config.preferences import claude_folder, claude_settings
from playbill_actors.config.reading import parse_json, read_text
from playbill_actors.config.typed import Misfit, Reader
from playbill_actors.hooks.plugins import has_hooks
from playbill_actors.hooks.scripts import with_scripts
from playbill_events.base import Json
from playbill_events.classes import define, frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Hook, HookOwner
from playbill_projections.text import one_line

_READER = Reader()
_TIMEOUTS = {"message": 30.0, "run_end": 60.0}
_TIMEOUT = 600.0
_UNSUPPORTED_KEYS = ("if", "async", "asyncRewake", "args")
"""Each changes when or how a hook runs, so one that has any is not run without it."""


@frozen
class _Group:
    hooks: tuple[dict[str, Json], ...]
    matcher: Pattern = ""


@frozen
class _Handler:
    command: Command
    timeout: Seconds | None = None


@define
class ClaudeHooks:
    """What the files hold."""

    hooks: list[Hook] = Factory(list)
    unsupported: list[tuple[Path, str]] = Factory(list)
    """Each file, with something in it that Playbill cannot run."""
    errors: list[str] = Factory(list)


def read_claude_hooks(workspace: Path, environ: Mapping[str, str], *, own: bool) -> ClaudeHooks:
    """The user's hooks, and with `own` the workspace's. A hook that two files name counts once."""
    home, found = environ.get("HOME", ""), ClaudeHooks()
    disabled: dict[HookOwner, bool] = {}
    plugins: dict[str, Path | None] = {}
    for path, owner in claude_settings(workspace, environ).items():
        if owner == "project" and not own:
            continue
        try:
            if not isinstance(data := parse_json(read_text(path).strip() or "{}", path), dict):
                raise UsageError(f"{path} must hold a JSON object.")
            if isinstance(off := data.get("disableAllHooks"), bool):
                disabled[owner] = off
            if isinstance(enabled := data.get("enabledPlugins"), dict):
                plugins |= {name: path if on else None for name, on in enabled.items()}
            _read_events(data.get("hooks") or {}, path, owner, found)
        except UsageError as error:
            found.errors.append(str(error))
    # A repository cannot switch off the user's guards.
    disabled.setdefault("project", disabled.get("user", False))
    for name, file in plugins.items():
        if file and (folder := claude_folder(environ)) and has_hooks(name, Path(folder)):
            found.unsupported.append((file, f"the hooks of the plugin {one_line(name, 80)}"))
    distinct: dict[tuple[str, str, str], Hook] = {}
    for hook in found.hooks:
        if not disabled.get(hook.owner):
            distinct.setdefault((hook.on, hook.match, hook.run), hook)
    found.hooks = [with_scripts(hook, workspace, home) for hook in distinct.values()]
    return found


def _read_events(events: Json, path: Path, owner: HookOwner, found: ClaudeHooks) -> None:
    if not isinstance(events, dict):
        raise UsageError(f'{path}: "hooks" must be an object, with a list for each event.')
    hooks: list[Hook] = []
    for event, groups in events.items():
        if (on := CLAUDE_POINTS.get(event)) is None:
            found.unsupported += [(path, f"the event {one_line(event, 40)}")] * bool(groups)
            continue
        if not isinstance(groups, list):
            raise UsageError(f'{path}: "hooks.{event}" must be a list.')
        try:
            for number, data in enumerate(groups, 1):
                group = _READER.read(_Group, data, place := f"hooks.{event}, entry {number}")
                for count, handler in enumerate(group.hooks, 1):
                    if lack := _lack(handler):
                        found.unsupported.append((path, f"a {event} hook {lack}"))
                        continue
                    read = _READER.read(_Handler, handler, f"{place}, hook {count}")
                    timeout = read.timeout or _TIMEOUTS.get(on, _TIMEOUT)
                    source = str(path), owner, True
                    hooks.append(Hook(on, read.command, group.matcher, timeout, *source))
                    if len(hooks) > MAX_HOOKS:
                        raise UsageError(
                            f"{path} has more than the limit of {MAX_HOOKS} hooks. Remove some."
                        )
        except Misfit as misfit:
            raise UsageError(f"{path}, {misfit}") from None
    found.hooks += hooks


def _lack(handler: dict[str, Json]) -> str:
    if (kind := handler.get("type", "command")) != "command":
        return f'of the type "{one_line(str(kind), 40)}"'
    if handler.get("shell", "bash") != "bash":
        return 'with "shell"'
    return next((f'with "{key}"' for key in _UNSUPPORTED_KEYS if handler.get(key)), "")
