"""Which models a program's steps will call, as far as its text and its inputs tell."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from playbill_actors.agent.outages import fallback_binding
from playbill_actors.credentials.vendors import backend_of
from playbill_actors.programs.language.model import AgentOptions, Program, Step, anchored
from playbill_actors.programs.language.templates import fill, render
from playbill_actors.programs.language.values import TemplateError
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.settings import Binding, Settings

ONE_MODEL = "playbill.one_model"
"""A flag under which every step uses the run's model, so that a test reaches no real one."""


def try_binding(model: str, settings: Settings) -> Binding | None:
    """What the model of a try or a judge amounts to. None leaves the choice as it was."""
    if not model or settings.flags.get(ONE_MODEL):
        return None
    own, model = settings.binding, anchored(model, settings.workspace)
    return own if model == own.model else fallback_binding(model, own)


def step_binding(model: str, url: str, outer: Binding | None, settings: Settings) -> Binding:
    """What a `model` and a `base_url` amount to, inside a program that has chosen `outer`."""
    own = settings.binding
    model = anchored(model, settings.workspace) or (outer or own).model or ""
    # The run's endpoint serves its own back end only: another vendor's key must not go there.
    same = backend_of(model) == backend_of(own.model)
    window = own.context_window if model == own.model else None
    return Binding(model, url or (own.base_url if same else None), window)


@frozen
class Forecast:
    """Walks a program without running it, so that a model is checked before its step."""

    programs: Sequence[Program]
    settings: Settings
    is_over: Callable[[str], bool] = lambda path: False

    def models(self, inputs: Mapping[str, Json]) -> dict[Binding, str]:
        """Each model that is still to be called, with the path of the first step to call it."""
        found: dict[Binding, str] = {}
        for path, binding in self._program(0, "", inputs, self.settings.binding, set()):
            found.setdefault(binding, path)
        return found

    def _program(
        self, link: int, at: str, given: Mapping[str, Json], outer: Binding | None, seen: set[str]
    ) -> Iterator[tuple[str, Binding]]:
        program, inputs = self.programs[link], dict[str, Json]()
        for name, wanted in program.inputs.items():
            with suppress(TemplateError):
                known = name in given
                inputs[name] = given[name] if known else fill(wanted.default, {"inputs": inputs})
        inputs = {name: value for name, value in inputs.items() if value is not None}
        # Programs that each call the next one twice would take exponential time.
        if (call := repr((link, inputs, outer))) not in seen and len(seen) < 1000:
            seen.add(call)
            outer = self._chosen(program.options, inputs, outer)
            yield from self._steps(program.steps, at, inputs, outer, seen)

    def _steps(
        self,
        steps: Sequence[Step],
        at: str,
        inputs: Mapping[str, Json],
        outer: Binding | None,
        seen: set[str],
    ) -> Iterator[tuple[str, Binding]]:
        for step in steps:
            if self.is_over(path := at + step.id):
                continue
            if step.kind == "agent":
                binding = self._chosen(step.options, inputs, None if step.continues else outer)
                tries = step.given.get("best_of")
                if binding and binding.model and (not isinstance(tries, list) or "" in tries):
                    yield path, binding
                for model in step.other_models:
                    with suppress(TemplateError):
                        if other := try_binding(render(model, {"inputs": inputs}), self.settings):
                            yield path, other
            elif step.kind == "program":
                given: dict[str, Json] = dict.fromkeys(step.arguments)
                for name, value in step.arguments.items():
                    with suppress(TemplateError):
                        given[name] = fill(value, {"inputs": inputs})
                yield from self._program(step.link, f"{path}/", given, outer, seen)
            yield from self._steps(step.steps, f"{path}/", inputs, outer, seen)

    def _chosen(
        self, options: AgentOptions, inputs: Mapping[str, Json], outer: Binding | None
    ) -> Binding | None:
        """None if only the run can tell."""
        try:
            model, url = (render(t, {"inputs": inputs}) for t in (options.model, options.base_url))
        except TemplateError:
            return None
        if not (model.strip() or (url and outer)):
            return outer
        return step_binding(model, url, outer, self.settings)
