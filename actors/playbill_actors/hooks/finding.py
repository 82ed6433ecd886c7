"""Which hooks a run has, and what the person is told of the others. A policy adds its own later."""

import json
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from pathlib import Path

from attrs import astuple, evolve

from playbill_actors.config.built_in_tools import TOOL_NAMES
from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_preferences, read_project
from playbill_actors.config.repository_rules import SETTINGS_FILE
from playbill_actors.hooks.claude_files import ClaudeHooks, read_claude_hooks
from playbill_actors.hooks.claude_terms import CLAUDE_NAMES, is_claude_cli
from playbill_actors.hooks.rounds import listed_in
from playbill_actors.hooks.scripts import with_scripts
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.run import RunNoted
from playbill_events.settings import Hook, Settings
from playbill_projections.text import count, some_names, suggestion

_OCCASIONS = {
    "before_compact": ("auto", "manual"),
    "run_start": ("startup", "resume", "compact", "clear"),
}


@frozen
class HookFinder:
    """Reads the hook files. `trust` is `--trust-hooks`."""

    home: Home
    environ: Mapping[str, str]
    trust: bool
    notes: list[RunNoted]

    def fresh(self, settings: Settings, folder: Path) -> Settings:
        """With the hooks that the user's files and those of `folder` have now."""
        hooks = [hook for hook in settings.hooks if hook.owner == "policy"]
        hooks += read_preferences(self.home.config / "settings.toml").hooks
        if settings.trusted and (own := folder / SETTINGS_FILE).parent != self.home.config:
            shipped = (evolve(hook, owner="project") for hook in read_preferences(own).hooks)
            hooks += (with_scripts(hook, folder, self.environ.get("HOME", "")) for hook in shipped)
        for line in idle_names(hooks, settings):
            self._warn(line)
        if self.trust and not folder.is_dir():
            self._warn(
                "--trust-hooks cannot read the hooks of a repository that is not cloned yet."
            )
        return evolve(settings, hooks=(*hooks, *self._accepted(settings, folder)))

    def continued(self, settings: Settings, folder: Path) -> Settings:
        """The run keeps its hooks, whatever its agent did to the files, unless a person says."""
        if self.trust:
            return self.fresh(settings, folder)
        if not (shown := set(read_project(self.home, folder).hooks)):
            return settings
        found = read_claude_hooks(folder, self.environ, own=not settings.foreign).hooks
        if set(map(fingerprint, found)) != shown:
            return settings
        return evolve(settings, hooks=(*(h for h in settings.hooks if not h.claude), *found))

    def _accepted(self, settings: Settings, folder: Path) -> list[Hook]:
        """Of Claude Code's. A wrong file stops only a run that wants some."""
        found = read_claude_hooks(folder, self.environ, own=not settings.foreign)
        shown = read_project(self.home, folder).hooks
        wanted = self.trust or bool(shown)
        for error in found.errors:
            if wanted:
                raise UsageError(error)
            self._warn(f"Claude Code's hooks cannot be read, and are not run. {error}")
        hooks = [hook for hook in found.hooks if self.trust or fingerprint(hook) in shown]
        by_cli = not hooks and is_claude_cli(settings.binding.model)
        if left := [hook for hook in found.hooks if hook not in hooks]:
            what = count(len(left), f"{'new or changed ' * bool(shown)}Claude Code hook")
            files = some_names(list(dict.fromkeys(_shown(hook.source, folder) for hook in left)))
            way = "`playbill trust` shows and accepts hooks; --trust-hooks runs them once."
            lead = "Left to the Claude CLI, and not logged" if by_cli else "Found and not run"
            self._warn(f"{lead}: {what}, in {files}. {self.home.worded(way)}")
        if (wanted or not left) and not by_cli:
            for line in unsupported_lines(found, folder):
                self._warn(line)
        return hooks

    def _warn(self, text: str) -> None:
        self.notes.append(RunNoted(text, "warning"))


def idle_names(hooks: Iterable[Hook], settings: Settings) -> Iterator[str]:
    """A sentence for each name that nothing has. A misspelt one would leave a guard off."""
    tools = (*TOOL_NAMES, *CLAUDE_NAMES, *settings.python_tools)
    for hook in hooks:
        known = tools if hook.on.endswith(("_tool", "_failure")) else _OCCASIONS.get(hook.on)
        for name in listed_in(hook.match):
            if known and name not in known and not name.startswith(("mcp__", "cli__")):
                said = f'{hook.source}: nothing on {hook.on} matches "{name}".'
                yield f"{said} {suggestion(name, [*known])}".strip()


def fingerprint(hook: Hook) -> str:
    """What `playbill trust` keeps of a hook that it has shown. It covers the scripts' content."""
    scripts = [astuple(script) for script in hook.scripts]
    told = [hook.on, hook.match, hook.run, hook.timeout, hook.owner, scripts]
    return sha256(json.dumps(told).encode()).hexdigest()[:32]


def unsupported_lines(found: ClaudeHooks, workspace: Path) -> list[str]:
    by_file: dict[str, dict[str, None]] = {}
    for path, what in found.unsupported:
        by_file.setdefault(_shown(str(path), workspace), {})[what] = None
    return [
        f"Not supported, so not run, in {file}: {some_names([*whats], 40)}."
        for file, whats in by_file.items()
    ]


def _shown(file: str, workspace: Path) -> str:
    return file.removeprefix(f"{workspace}/")
