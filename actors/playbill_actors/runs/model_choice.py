"""Settles which model a run calls, and finds out before it starts whether it can."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from playbill_actors.agent.outages import fallback_binding
from playbill_actors.clouds.catalog import CLOUDS
from playbill_actors.config.home import Home
from playbill_actors.credentials.vendors import backend_of, is_added
from playbill_actors.models import choose
from playbill_actors.policy.refusals import backend_refusal
from playbill_events.errors import UsageError
from playbill_events.program import ProgramLoaded
from playbill_events.run import RunNoted
from playbill_events.settings import Binding, Settings

if TYPE_CHECKING:
    from playbill_actors.clouds.sign_in import SignIns


def rebind(old: Binding, new: Binding | None) -> Binding:
    """`new` on top of `old`. An endpoint never carries over to another vendor, with its key."""
    if new is None:
        return old
    model = new.model or old.model

    def vendor(name: str | None) -> str:
        backend = backend_of(name)
        return "openai" if backend == "openai-responses" else backend

    # An address that came without a model may be a project's, which no cloud or gateway takes.
    same_vendor = vendor(model) == vendor(old.model) if old.model else not is_added(model)
    same_model = not old.model or model == old.model
    return Binding(
        model,
        new.base_url or (old.base_url if same_vendor else None),
        new.context_window or (old.context_window if same_model else None),
    )


class ModelChoice:
    """`given` is the caller's own binding. What the person should be told is added to `notes`."""

    def __init__(
        self, given: Binding, home: Home, environ: Mapping[str, str], notes: list[RunNoted]
    ) -> None:
        self._given, self._home, self._environ, self._notes = given, home, environ, notes
        self.source = ""
        """Where the model comes from, in words, unless the caller named it."""
        self.sign_ins: SignIns | None = None
        """If it is set, checking a key also tries a cloud's sign-in, and keeps that here."""

    def with_model(self, settings: Settings, *, needed: bool) -> Settings:
        """Check the model; if one is needed and none is named, choose one and say why."""
        binding = settings.binding
        if not binding.model:
            try:
                found, self.source = choose.default_binding(self._environ, self._home)
            except UsageError:
                if needed:
                    raise
                return settings
            if is_added(found.model) and not self._given.base_url:
                binding = evolve(binding, base_url=None)
            binding = rebind(found, binding)
        binding = choose.check_binding(binding, self._home)
        if needed or self._given.model:
            check_model(evolve(settings, binding=binding))
        if needed and self.source:
            self._notes.append(RunNoted(f"Using {binding.model}: {self.source}."))
        for each in (binding, *(fallback_binding(model, binding) for model in settings.fallbacks)):
            if settings.budget.cost is not None and not choose.is_priced(each, self._home):
                text = f"{each.model} has no known price, so --max-cost cannot stop this run."
                self._notes.append(RunNoted(f"{text} --max-tokens can.", "warning"))
        return evolve(settings, binding=binding)

    def with_model_for(
        self, settings: Settings, loaded: ProgramLoaded | None, *, check_key: bool
    ) -> Settings:
        """For a new run of this program, or of a lone agent."""
        needed = loaded is None or loaded.needs_model
        settings = self.with_model(settings, needed=needed)
        if needed and check_key:
            first = loaded.plan[0].kind if loaded and loaded.plan else "agent"
            self._check_key(settings, at_once=first == "agent")
        return settings

    def _check_key(self, settings: Settings, *, at_once: bool) -> None:
        """A missing key refuses a run that calls its model `at_once`; any other is warned."""
        try:
            self._check_access(settings.binding)
        except UsageError as error:
            if at_once:
                raise
            text = self._home.worded(f"The run will stop at its first agent. {error}")
            self._notes.append(RunNoted(text, "warning"))
        self.check_fallback_keys(settings)

    def _check_access(self, binding: Binding) -> None:
        choose.check_key(binding, self._environ, self._home)
        if self.sign_ins is not None and backend_of(binding.model) in CLOUDS:
            from playbill_actors.clouds.readiness import try_sign_in

            trio.from_thread.run(try_sign_in, binding, self._environ, self._home, self.sign_ins)

    def check_fallback_keys(self, settings: Settings) -> None:
        """The person should not learn in the middle of an outage that a fallback has no key."""
        for model in settings.fallbacks:
            try:
                self._check_access(fallback_binding(model, settings.binding))
            except UsageError as error:
                text = self._home.worded(f"The run cannot fall back to {model}. {error}")
                self._notes.append(RunNoted(text, "warning"))


def check_model(settings: Settings) -> None:
    """Raises UsageError if a policy refuses the run's own model."""
    if refusal := backend_refusal(settings.policies, settings.binding.model):
        raise UsageError(refusal)
