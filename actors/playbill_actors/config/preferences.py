"""Settings files, and what the person has said about each project."""

import fcntl
import json
import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from attrs import field

from playbill_actors.config.effort import read_effort
from playbill_actors.config.home import Home
from playbill_actors.config.reading import parse_json, parse_toml, read_text
from playbill_actors.config.writing import replacing
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, cannot
from playbill_events.settings import Binding, Budget, Hook, HookOwner, Rules, WhenAsked
from playbill_projections.text import suggestion

_NUMBER = (int, float)
_KEYS: dict[str, tuple[tuple[type, ...], str]] = {
    "model": ((str,), 'text such as "openai/NAME"'),
    "base_url": ((str,), "a URL"),
    "context_window": ((int,), "a whole number"),
    "effort": ((str,), 'a level such as "high"'),
    "allow": ((list,), 'a list of rules such as ["shell(git log *)"]'),
    "deny": ((list,), 'a list of rules such as ["shell(rm *)"]'),
    "sandbox": ((bool,), "true or false"),
    "when_asked": ((str,), '"wait" or "refuse"'),
    "max_calls": ((int,), "a whole number"),
    "max_tokens": ((int,), "a whole number"),
    "max_cost": (_NUMBER, "a number"),
    "timeout": (_NUMBER, "a number"),
    "until": ((str,), 'a command such as "make test"'),
    "setup": ((str,), 'a command such as "npm ci"'),
    "best_of": ((int,), "a whole number"),
    "patience": (_NUMBER, "a number of seconds"),
    "fallback": ((list, str), 'a list of models such as ["openai/NAME"]'),
    "forge_url": ((str,), 'a URL such as "https://git.example.com"'),
    "vendors": ((dict,), "tables that each begin with [vendors.NAME]"),
    "notify": ((list, str), 'a list of Apprise URLs such as ["ntfys://HOST/TOPIC"]'),
}
_OPTIONS_ONLY = ("plan", "accept_edits", "yes", "network", "trust", "trust_hooks", "worktree")


@frozen
class Preferences:
    """One `settings.toml`."""

    path: Path
    binding: Binding = Binding()
    rules: Rules = Rules()
    budget: Budget = Budget()
    sandbox: bool = False
    keys: tuple[str, ...] = ()
    """Those that the file sets."""
    when_asked: WhenAsked | None = None
    until: str | None = None
    setup: str | None = None
    best_of: int | None = None
    patience: float | None = None
    fallbacks: tuple[str, ...] | None = None
    effort: str = ""
    notify: tuple[str, ...] = field(default=(), repr=False)
    forge_url: str = ""
    vendors: Json = field(default=None, repr=False)
    """As written. `clouds.tables` reads them."""
    hooks: tuple[Hook, ...] = ()


def read_preferences(path: Path) -> Preferences:
    if not os.path.isfile(path):
        return Preferences(path)
    data = parse_toml(read_text(path), path)
    for key, value in data.items():
        _check(path, key, value)
    fallback = [data["fallback"]] if isinstance(data.get("fallback"), str) else data.get("fallback")
    notify = data.get("notify", ())
    return Preferences(
        path,
        Binding(data.get("model"), data.get("base_url"), data.get("context_window")),
        Rules(tuple(data.get("allow", ())), tuple(data.get("deny", ()))),
        Budget(*(data.get(key) for key in ("max_calls", "max_tokens", "max_cost", "timeout"))),
        data.get("sandbox", False),
        tuple(data),
        when_asked=data.get("when_asked"),
        until=data.get("until"),
        setup=data.get("setup"),
        best_of=data.get("best_of"),
        patience=data.get("patience"),
        fallbacks=None if fallback is None else tuple(fallback),
        effort=read_effort(data.get("effort"), str(path)),
        notify=(notify,) if isinstance(notify, str) else tuple(notify),
        forge_url=data.get("forge_url", "").strip(),
        vendors=data.get("vendors"),
        hooks=_hooks(data["hook"], path) if "hook" in data else (),
    )


def _hooks(tables: Json, path: Path) -> tuple[Hook, ...]:
    from playbill_actors.config.hook_tables import read_hook_tables

    return read_hook_tables(tables, path, "user")


def _check(path: Path, key: str, value: Json) -> None:
    if key == "hook":
        return
    if key in _OPTIONS_ONLY:
        raise UsageError(
            f'{path}: "{key}" is chosen for each run, so it is no setting. Remove it, and give '
            f"--{key.replace('_', '-')}."
        )
    if key not in _KEYS:
        known = [*_KEYS, "hook"]
        raise UsageError(f'{path}: unknown key "{key}". {suggestion(key, known)}')
    types, wanted = _KEYS[key]
    rules = value if isinstance(value, list) else []
    fits = type(value) in types and all(isinstance(rule, str) for rule in rules)
    if not fits or (key == "when_asked" and value not in ("wait", "refuse")):
        raise UsageError(f'{path}: "{key}" must be {wanted}.')
    if type(value) in _NUMBER and (key, value) != ("patience", 0) and not 0 < value < float("inf"):
        raise UsageError(f'{path}: "{key}" must be more than 0.')
    for rule in rules if key in ("allow", "deny") else ():
        from playbill_actors.config.rule_check import check_standing_rule

        try:
            check_standing_rule(rule, allowing=key == "allow")
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None


def claude_folder(environ: Mapping[str, str]) -> str:
    """The user's own, or nothing."""
    home = environ.get("HOME", "")
    return environ.get("CLAUDE_CONFIG_DIR") or (home and os.path.join(home, ".claude"))


def claude_settings(workspace: Path, environ: Mapping[str, str]) -> dict[Path, HookOwner]:
    """Those of Claude Code's settings files that exist, the user's first."""
    folder = claude_folder(environ)
    files: dict[Path, HookOwner] = {Path(folder, "settings.json"): "user"} if folder else {}
    for name in ("settings.json", "settings.local.json"):
        files.setdefault(workspace / ".claude" / name, "project")
    return {path: owner for path, owner in files.items() if os.path.isfile(path)}


@frozen
class Project:
    """Kept in the person's home, where a cloned repository cannot write."""

    trusted: bool = False
    allow: tuple[str, ...] = ()
    hooks: tuple[str, ...] = ()
    """A fingerprint of each of Claude Code's hooks that `playbill trust` last showed."""


def read_project(home: Home, workspace: Path) -> Project:
    path = _project_file(home, workspace)
    if not path.is_file():
        return Project()
    data = parse_json(read_text(path), path)
    allow = data.get("allow", []) if isinstance(data, dict) else None
    if not isinstance(allow, list) or not all(isinstance(rule, str) for rule in allow):
        raise UsageError(f"{path} is damaged. Delete it to forget this project's grants.")
    hooks = tuple(map(str, data["hooks"])) if isinstance(data.get("hooks"), list) else ()
    return Project(data.get("trusted") is True, tuple(allow), hooks)


def update_project(
    home: Home,
    workspace: Path,
    *,
    trusted: bool | None = None,
    allow: tuple[str, ...] = (),
    hooks: tuple[str, ...] | None = None,
) -> None:
    """Add rules, or set the trust. Withdrawing the trust forgets the rules and hooks too."""
    path = _project_file(home, workspace)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            old = Project() if trusted is False else read_project(home, workspace)
            rules = list(dict.fromkeys(old.allow + allow))
            data = {"path": str(workspace), "trusted": trusted or old.trusted, "allow": rules}
            data["hooks"] = old.hooks if hooks is None else hooks
            with replacing(path, path.with_suffix(".new")) as file:
                file.write(json.dumps(data, indent=2).encode() + b"\n")
    except OSError as error:
        raise UsageError(cannot(f"write {path}", error)) from None


def _project_file(home: Home, workspace: Path) -> Path:
    return home.data / "projects" / f"{sha256(os.fsencode(workspace)).hexdigest()[:24]}.json"
