"""Works out a run's settings from the caller's options, the settings files and the log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import astuple, evolve

from playbill_actors.config.effort import read_effort
from playbill_actors.config.home import Home
from playbill_actors.config.preferences import (
    Preferences,
    claude_settings,
    read_preferences,
    read_project,
)
from playbill_actors.config.python_tools import python_tools
from playbill_actors.config.repository_rules import SETTINGS_FILE, limits_by_file, repository_limits
from playbill_actors.config.rule_check import check_rule
from playbill_actors.credentials.vendors import is_added
from playbill_actors.models import choose
from playbill_actors.policy.locating import policy_files
from playbill_actors.reaping.trees import MARK
from playbill_actors.runs.model_choice import ModelChoice, rebind
from playbill_actors.runs.options import ProgramInput, check_types
from playbill_events.errors import UsageError
from playbill_events.messages import Image
from playbill_events.run import RunNoted
from playbill_events.settings import Binding, Budget, Rules, Settings

if TYPE_CHECKING:
    from playbill_actors.hooks.finding import HookFinder

MAX_PATIENCE = 366 * 86_400

_SHIPPED = (".playbill/programs", ".playbill/agents", ".mcp.json")
_FOREIGN = RunNoted(
    "To review a pull request, the workspace's settings, programs and servers are not used.",
    "warning",
)
_NOT_THE_PROJECTS = RunNoted(
    f"base_url in {SETTINGS_FILE} is ignored: a project cannot choose where the key of a cloud or "
    "a gateway goes. If you mean it, give --base-url.",
    "warning",
)


class SettingsResolver:
    """Gathers what the person should be told in `notes`."""

    def __init__(self, options: ProgramInput, home: Home, environ: Mapping[str, str]) -> None:
        check_types(options)
        self._options, self._home, self._environ = options, home, environ
        self.notes: list[RunNoted] = []
        self.model = ModelChoice(options.binding or Binding(), home, environ, self.notes)

    def fresh(self, workspace: Path, program: object = None, *, foreign: bool = False) -> Settings:
        """For a new run of the `program` so named."""
        return self.policed(self.asked(workspace, program, foreign=foreign))

    def policed(self, asked: Settings, *earlier: str, by_worker: bool = False) -> Settings:
        """Under the policies in force. `earlier` are folders in which the run has been."""
        if not (asked.policies or policy_files(self._environ)):
            return asked
        from playbill_actors.policy.applying import idle_rules, under_policy, what_is_lost

        given = under_policy(asked, self._environ, *earlier, adding=by_worker)
        check_images(given, self._options.images)
        if files := self._options.message_files:
            from playbill_actors.policy.commands import check_attachment

            for file in files:
                check_attachment(given.policies, str(Path(file).absolute()), Path(given.workspace))
        if not by_worker or given != asked:
            said = [*what_is_lost(asked, given), *(() if asked.policies else idle_rules(given))]
            if added := [hook for hook in given.hooks if hook not in asked.hooks]:
                from playbill_actors.hooks.finding import idle_names

                said += idle_names(added, given)
            self.notes += [RunNoted(text, "warning") for text in said]
        return given

    def asked(self, workspace: Path, program: object = None, *, foreign: bool = False) -> Settings:
        """From the settings files and the options alone. No run may be given these as they are."""
        project = read_project(self._home, workspace)
        trusted = self._options.trust or project.trusted
        if program == "review" and self._options.values.get("pr"):
            from playbill_actors.programs.find import ProgramFinder
            from playbill_actors.runs.foreign import is_foreign

            foreign = is_foreign(ProgramFinder(workspace, self._home, trusted))
        self.notes += [_FOREIGN] * (foreign and trusted)
        trusted, rules = trusted and not foreign, Rules(allow=project.allow)
        settings = Settings(str(workspace), rules=rules, trusted=trusted, foreign=foreign)
        users = read_preferences(self._home.config / "settings.toml")
        own = (
            Preferences(users.path) if foreign else self._workspace_preferences(workspace, trusted)
        )
        if own.binding.base_url and is_added(own.binding.model or users.binding.model):
            own = evolve(own, binding=evolve(own.binding, base_url=None))
            self.notes.append(_NOT_THE_PROJECTS)
        for preferences in (users, own):
            settings = evolve(
                settings,
                binding=rebind(settings.binding, preferences.binding),
                rules=settings.rules + preferences.rules,
                budget=_over(settings.budget, preferences.budget),
                sandbox=settings.sandbox or preferences.sandbox,
                when_asked=preferences.when_asked or settings.when_asked,
                effort=preferences.effort or settings.effort,
                until=(settings.until if preferences.until is None else preferences.until).strip(),
                setup=settings.setup if preferences.setup is None else preferences.setup,
                best_of=preferences.best_of or settings.best_of,
            )
            settings = _outlasting(
                settings,
                preferences.patience,
                preferences.fallbacks,
                str(preferences.path),
                self._home,
            )
            if preferences.binding.model:
                self.model.source = f"it is set in {preferences.path}"
        if named := self._environ.get("PLAYBILL_MODEL", "").strip():
            settings = evolve(settings, binding=rebind(settings.binding, Binding(named)))
            self.model.source = "PLAYBILL_MODEL names it"
        settings = self._ordered(self._limited(settings, str(workspace)))
        if settings.rules.allow or settings.rules.deny or claude_settings(workspace, self._environ):
            self._warn_of_idle_rules(settings, users, own)
        if users.hooks or own.hooks or self._may_have_claude_hooks(workspace):
            return self._hooks().fresh(settings, workspace)
        return settings

    def _warn_of_idle_rules(self, settings: Settings, *files: Preferences) -> None:
        from playbill_actors.runs import idle_rules

        said = (
            *idle_rules.without_a_tool(
                (*files, *limits_by_file(Path(settings.workspace), self._home))
            ),
            *idle_rules.half_translated(settings),
            *idle_rules.left_in_claude_files(settings, self._environ),
        )
        self.notes += [RunNoted(text, "warning") for text in dict.fromkeys(said)]

    def _may_have_claude_hooks(self, workspace: Path) -> bool:
        return self._options.trust_hooks or bool(claude_settings(workspace, self._environ))

    def _hooks(self) -> "HookFinder":
        from playbill_actors.hooks.finding import HookFinder

        return HookFinder(self._home, self._environ, self._options.trust_hooks, self.notes)

    def continued(
        self, logged: Settings, workspace: Path, *, imported: bool, by_worker: bool = False
    ) -> Settings:
        """From the log and the options. Of an imported run, only what grants nothing is kept."""
        if not imported:
            trusted = logged.trusted or read_project(self._home, workspace).trusted
            origin = logged.origin if logged.workspace == str(workspace) else ""
            moved = evolve(logged, workspace=str(workspace), origin=origin, trusted=trusted)
            # A fork's folder has no files yet, so it takes the limits of the one that it copies.
            limited = self._limited(moved, str(workspace), logged.workspace, logged.origin)
            asked, first = self._ordered(limited), Path(logged.origin or logged.workspace)
            if self._may_have_claude_hooks(folder := first if first.is_dir() else workspace):
                asked = self._hooks().continued(asked, folder)
            return self.policed(asked, logged.workspace, logged.origin, by_worker=by_worker)
        local = self.asked(workspace, foreign=logged.foreign)
        binding = Binding(logged.binding.model, None, logged.binding.context_window)
        if (binding.model or "").startswith("script/") and local.binding.model:
            binding = Binding()
        ordered = self._options.binding
        asked = evolve(
            local,
            binding=rebind(rebind(local.binding, binding), ordered),
            rules=local.rules + Rules(deny=logged.rules.deny, read_only=logged.rules.read_only),
            budget=_over(logged.budget, local.budget),
            sandbox=local.sandbox or logged.sandbox,
            no_forge=local.no_forge or logged.no_forge,
            flags={**logged.flags, **local.flags},
            effort=local.effort or read_effort(logged.effort, "The imported run"),
        )
        return self.policed(asked)

    def _workspace_preferences(self, workspace: Path, trusted: bool) -> Preferences:
        """Those that need trust. Whatever can only hold a run back comes from `_limited`."""
        path = workspace / SETTINGS_FILE
        if path.parent == self._home.config:
            return Preferences(path)
        found = read_preferences(path)
        if found.forge_url:
            text = f"forge_url in {SETTINGS_FILE} is ignored: only your own settings name a forge."
            self.notes.append(RunNoted(text, "warning"))
        if found.vendors:
            text = f"[vendors] in {SETTINGS_FILE} is ignored: only your own settings add one."
            self.notes.append(RunNoted(text, "warning"))
        if trusted:
            return found
        unused = [name for name in _SHIPPED if (workspace / name).exists()]
        if keys := [key for key in found.keys if key not in ("deny", "sandbox")]:
            unused.insert(0, f"the {'settings' if keys[1:] else 'setting'} {' and '.join(keys)}")
        said = [f"Not trusted, so not used: {', '.join(unused)}."] if unused else []
        if found.keys:
            lead = "Of" if unused else "Not trusted: of"
            said.append(f"{lead} {SETTINGS_FILE}, only deny and sandbox count.")
        if said:
            text = " ".join([*said, "--trust or `playbill trust` accepts the rest."])
            self.notes.append(RunNoted(self._home.worded(text), "warning"))
        return Preferences(path)

    def _limited(self, settings: Settings, *workspaces: str) -> Settings:
        for workspace in dict.fromkeys(filter(None, workspaces)):
            limits = repository_limits(Path(workspace), self._home)
            rules, sandbox = settings.rules + limits.rules, settings.sandbox or limits.sandbox
            settings = evolve(settings, rules=rules, sandbox=sandbox)
        return settings

    def _ordered(self, settings: Settings) -> Settings:
        options = self._options
        for rule in (*options.allow, *options.deny):
            check_rule(rule, allowing=rule in options.allow)
        budget = Budget(options.max_calls, options.max_tokens, options.max_cost, options.timeout)
        if not all(limit is None or 0 <= limit < float("inf") for limit in astuple(budget)):
            raise UsageError("A budget must be a number, and not negative.")
        if options.binding and options.binding.model:
            self.model.source = ""
        rules = Rules(tuple(options.allow), tuple(options.deny), options.yes, options.plan)
        rules += Rules(accept_edits=options.accept_edits)
        settings = _outlasting(
            settings, options.patience, options.fallback or None, "--fallback", self._home
        )
        return evolve(
            settings,
            binding=rebind(settings.binding, options.binding),
            rules=settings.rules + rules,
            budget=_over(settings.budget, budget),
            sandbox=settings.sandbox or options.sandbox,
            network=settings.network or options.network,
            no_forge=settings.no_forge or options.no_forge,
            typed=settings.typed or options.typed,
            trusted=(settings.trusted or options.trust) and not settings.foreign,
            skills=tuple(dict.fromkeys(settings.skills + self._skills())),
            python_tools=tuple(python_tools(options.extra_tools)),
            flags={**settings.flags, **options.flags},
            when_asked=options.when_asked or settings.when_asked,
            effort=read_effort(options.effort, "--effort") or settings.effort,
            setup=(settings.setup if options.setup is None else options.setup).strip(),
        )

    def _skills(self) -> tuple[str, ...]:
        if not self._options.skills:
            return ()
        from playbill_actors.tools.skills import resolve_skill

        return tuple(resolve_skill(source, self._home) for source in self._options.skills)


def check_images(settings: Settings, images: Sequence[Image]) -> None:
    """Raises UsageError if a policy denies a file that one of them was read from."""
    if settings.policies and images:
        from playbill_actors.policy.commands import check_pictures

        check_pictures(settings.policies, images, Path(settings.workspace))


def check_not_nested(settings: Settings, environ: Mapping[str, str]) -> None:
    """For a new run or a fork that calls a model. Each would go on with a count of its own."""
    limiting = next((each for each in settings.policies if each.budget != Budget()), None)
    if limiting and environ.get(MARK):
        raise UsageError(
            f"The policy {limiting.file} limits what a run spends, so a run's own commands may not "
            "start or fork another. Start it from your own shell, or make it a step of the program."
        )


def _outlasting(
    settings: Settings,
    patience: float | None,
    fallbacks: Sequence[str] | None,
    source: str,
    home: Home,
) -> Settings:
    """Whichever of the two is given replaces what the settings had. An empty name is no model."""
    if patience is not None:
        if not 0 <= patience <= MAX_PATIENCE:
            raise UsageError(f"Patience must be from 0 to {MAX_PATIENCE:,} seconds, a year.")
        settings = evolve(settings, patience=float(patience))
    if fallbacks is not None:
        try:
            checked = [
                choose.check_binding(Binding(model), home).model for model in fallbacks if model
            ]
        except UsageError as error:
            raise UsageError(f"{source}: {error}") from None
        settings = evolve(settings, fallbacks=tuple(dict.fromkeys(filter(None, checked))))
    return settings


def _over(old: Budget, new: Budget) -> Budget:
    pairs = zip(astuple(old), astuple(new), strict=True)
    return Budget(*(before if after is None else after for before, after in pairs))
