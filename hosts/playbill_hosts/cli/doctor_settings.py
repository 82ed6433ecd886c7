"""For `doctor`: each setting that a run in this folder would have, and where it comes from."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

from playbill_actors.agent.patience import PATIENCE
from playbill_actors.clouds.catalog import vendor_of
from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.config.home import Home
from playbill_actors.config.preferences import Preferences, read_preferences, read_project
from playbill_actors.config.repository_rules import SETTINGS_FILE, limits_by_file
from playbill_actors.credentials.addresses import check_url, origin
from playbill_actors.forge import location
from playbill_actors.models.choose import default_binding
from playbill_actors.runs.model_choice import rebind
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import NOTIFY
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Settings
from playbill_projections.policy import LIMITS, ceiling
from playbill_projections.text import one_line

DEFAULT = "default"


@frozen
class Source:
    """One setting, or one part of a setting whose parts add up."""

    key: str
    value: str
    place: str = DEFAULT


def settings_in_force(folder: Path, home: Home, environ: Mapping[str, str]) -> list[Source]:
    """Free of secrets. Raises UsageError for a file that would stop a run."""
    settings = SettingsResolver(ProgramInput(), home, environ).fresh(folder)
    files = [read_preferences(home.config / "settings.toml")]
    if settings.trusted and (folder / SETTINGS_FILE).parent != home.config:
        files.append(read_preferences(folder / SETTINGS_FILE))
    secrets = Secrets()
    learn_environment(secrets, environ, home)
    learn_env_files(secrets, folder)
    found = _Survey(settings, files, folder, home, environ).sources()
    return [
        Source(each.key, one_line(secrets.redact(each.value), 2000), each.place) for each in found
    ]


@frozen
class _Survey:
    settings: Settings
    files: list[Preferences]
    """Those that count in full. A later one overrides an earlier."""
    folder: Path
    home: Home
    environ: Mapping[str, str]

    def sources(self) -> Iterator[Source]:
        settings = self.settings
        yield from self._models()
        yield from self._rules()
        yield from self._budgets()
        yield self._last("patience", settings.patience, f"{PATIENCE:g}, or a day when queued")
        yield self._last("when_asked", settings.when_asked, "refuse, or wait when detached")
        yield self._last("until", settings.until)
        yield self._last("setup", settings.setup)
        yield self._last("best_of", settings.best_of)
        yield from self._addresses()
        hooks = [
            Source("hook", f"{hook.on}{f' ({hook.match})' * bool(hook.match)}: {hook.run}", place)
            for hook in settings.hooks
            for place in [_policy(hook.source) if hook.owner == "policy" else hook.source]
        ]
        yield from hooks or [Source("hook", "none")]

    def _last(self, key: str, value: object, otherwise: str = "none") -> Source:
        places = [str(each.path) for each in self.files if key in each.keys]
        if value in (None, ""):
            return Source(key, otherwise)
        return Source(key, _shown(value), places[-1] if places else DEFAULT)

    def _variable(self, *names: str) -> str:
        return next((name for name in names if self.environ.get(name, "").strip()), "")

    def _models(self) -> Iterator[Source]:
        settings, binding = self.settings, self.settings.binding
        if variable := self._variable("PLAYBILL_MODEL"):
            yield Source("model", binding.model or "", variable)
        elif binding.model:
            yield self._last("model", binding.model)
        else:
            try:
                usual, why = default_binding(self.environ, self.home)
                binding = rebind(usual, binding)
                yield Source("model", binding.model or "", f"{DEFAULT}: {why}")
            except UsageError:
                yield Source("model", "none")
        listing = [policy for policy in settings.policies if policy.models != ("*",)]
        yield from (Source("models", _shown(each.models), _policy(each.file)) for each in listing)
        vendor = vendor_of(binding.model, self.home)
        if vendor and not binding.base_url and (variable := self._variable(*vendor.url_variables)):
            yield Source("base_url", origin(vendor.base_url(None, self.environ, None)), variable)
        elif vendor and not (binding.base_url or vendor.url_variables):
            yield Source("base_url", origin(vendor.url), str(self.files[0].path))
        else:
            url = binding.base_url and _server(binding.base_url)
            yield self._last("base_url", url, "the vendor's")
        yield self._last("context_window", binding.context_window, "the model's")
        yield self._last("effort", settings.effort, "the model's")
        asked = next((each.fallbacks for each in self.files[::-1] if "fallback" in each.keys), ())
        fallback = self._last("fallback", settings.fallbacks if asked else None)
        if len(set(filter(None, asked or ()))) > len(settings.fallbacks):
            fallback = Source(
                "fallback", fallback.value, f"{fallback.place}, less what the policy refuses"
            )
        yield fallback

    def _rules(self) -> Iterator[Source]:
        policies, project = self.settings.policies, read_project(self.home, self.folder)
        limiting = [self.files[0], *limits_by_file(self.folder, self.home)]
        allow = [(str(each.path), each.rules.allow) for each in self.files]
        allow.append(('your "always" answers in this folder', project.allow))
        deny = [(_policy(each.file), each.deny) for each in policies]
        deny += [(str(each.path), each.rules.deny) for each in limiting]
        for key, parts in (("allow", allow), ("deny", deny)):
            given = [Source(key, _shown(rules), place) for place, rules in parts if rules]
            yield from given or [Source(key, "none")]
        confining = [_policy(each.file) for each in policies if each.sandbox]
        confining += [str(each.path) for each in limiting if each.sandbox]
        yield Source("sandbox", "true", confining[0]) if confining else self._last("sandbox", False)
        yield (
            Source("trusted", "true", "`playbill trust`")
            if project.trusted
            else Source("trusted", "false")
        )

    def _budgets(self) -> Iterator[Source]:
        for option, field in LIMITS.items():
            key, own = option[2:].replace("-", "_"), getattr(self.settings.budget, field)
            top = ceiling(self.settings.policies, option)
            if top is None or (own is not None and own < top.amount):
                yield self._last(key, own, "no limit")
            if top:
                yield Source(key, f"at most {_shown(top.amount)}", _policy(top.file))

    def _addresses(self) -> Iterator[Source]:
        if variable := self._variable(location.VARIABLE):
            yield Source("forge_url", _server(self.environ[variable]), variable)
        else:
            url = self.files[0].forge_url
            place = str(self.files[0].path) if url else DEFAULT
            yield Source("forge_url", _server(url) if url else "that of the git remote", place)
        own = self.files[0]
        yield Source(
            "vendors", _shown(tuple(own.vendors or ())), str(own.path) if own.vendors else DEFAULT
        )
        places = [NOTIFY] * bool(self._variable(NOTIFY))
        places += [str(each.path) for each in self.files if each.notify]
        hidden = [Source("notify", "set, and not shown", place) for place in places]
        yield from hidden or [Source("notify", "none")]


def _policy(file: str) -> str:
    return f"the policy {file}"


def _server(url: str) -> str:
    """The rest of an address may hold a key."""
    try:
        return origin(check_url(url.strip(), "It"))
    except UsageError:
        return "not a usable URL"


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    if isinstance(value, float):
        return f"{value:.15g}"
    return value if isinstance(value, str) else json.dumps(value)
