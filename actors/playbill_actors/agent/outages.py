"""What the log says of models that fail. `patience.py` has the rules that read it."""

from datetime import datetime

from attrs import Factory, evolve

from playbill_actors.credentials.vendors import share_key
from playbill_events.agent import ModelFailed, ModelSwitched, ModelWaiting
from playbill_events.classes import define, frozen
from playbill_events.settings import Binding


@define
class Failures:
    """One model's part in an outage."""

    last: ModelFailed
    tries: int = 0
    seconds: float = 0.0
    """Spent on it since the agent last turned to it."""
    alike: int = 0
    """How many of the latest failures had the cause of the last."""
    lost: bool = False
    """Whether the call has given up on it."""


@define
class Outage:
    """All the failures of one model call, whichever models it was put to."""

    seconds: float = 0.0
    """What counts against the run's patience: the failed attempts, and the waits between them."""
    models: dict[Binding, Failures] = Factory(dict)
    by_message: dict[str, float] = Factory(dict)
    """Those seconds, by the words of the failure that they went to."""
    fresh: bool = False
    """Whether the last failure has yet to lead to a wait, another model or another attempt."""
    wait: ModelWaiting | None = None
    waits_for: Binding | None = None
    hurried: bool = False
    """Whether a person cut the last wait short."""

    def failed(self, binding: Binding, event: ModelFailed) -> None:
        # Until its first failure the call was at work, for however long, unless nothing came.
        lost = event.seconds if self.models or event.cause in ("stalled", "unreached") else 0.0
        failures = self.models.setdefault(binding, Failures(event))
        failures.alike = failures.alike + 1 if failures.last.cause == event.cause else 1
        failures.last, failures.tries = event, failures.tries + 1
        self.fresh, self.hurried = True, False
        self.spend(binding, lost)

    def spend(self, binding: Binding, seconds: float) -> None:
        self.seconds += seconds
        if failures := self.models.get(binding):
            failures.seconds += seconds
            said = failures.last.message
            self.by_message[said] = self.by_message.get(said, 0.0) + seconds

    def untold_cause(self) -> str:
        """The failure that took most of the time, unless it is also some model's last."""
        last = {failures.last.message for failures in self.models.values()}
        most = (said for said, seconds in self.by_message.items() if seconds > self.seconds / 2)
        return next((said for said in most if said not in last), "")

    def left(self, binding: Binding, event: ModelSwitched) -> None:
        if failures := self.models.get(binding):
            failures.seconds, failures.lost = 0.0, event.lost
        self.waits_for = None
        self.go_on()

    def go_on(self) -> None:
        self.fresh, self.wait = False, None


@frozen
class Rest:
    """A model was left because it failed, and has not replied since."""

    until: datetime
    stated: bool
    """Whether its vendor named that time, so that it must not be called before."""
    times: int
    """How often in a row it has been left."""


@define
class ModelHealth:
    """What the agents of a run know of its models, so that each need not find out for itself."""

    answered: set[Binding] = Factory(set)
    rests: dict[Binding, Rest] = Factory(dict)

    def replied(self, binding: Binding) -> None:
        self.answered.add(binding)
        self.rests.pop(binding, None)

    def left(self, binding: Binding, event: ModelSwitched) -> None:
        if event.until:
            times = self.rests[binding].times + 1 if binding in self.rests else 1
            self.rests[binding] = Rest(datetime.fromisoformat(event.until), event.stated, times)

    def resumed(self, time: str) -> None:
        """The person may have mended something, so a model that was only guessed at is tried."""
        for binding, rest in self.rests.items():
            if not rest.stated:
                self.rests[binding] = evolve(rest, until=datetime.fromisoformat(time))


def fallback_binding(model: str, run: Binding) -> Binding:
    """The run's address goes only with the run's key."""
    return Binding(model, run.base_url if share_key(model, run.model) else None)
