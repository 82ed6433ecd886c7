"""When a failed model call is tried again, put to another model, or given up.

These rules are part of `decide`. The time of day is that of the log's last event.
"""

from datetime import datetime, timedelta
from hashlib import sha256

from playbill_actors.agent.outages import Failures, Outage
from playbill_actors.agent.state import AgentState
from playbill_actors.models.endpoints import FALL_BACK_AFTER, PAUSE, backoff
from playbill_events.agent import (
    FaultKind,
    ModelFailed,
    ModelSwitched,
    ModelWaiting,
    SwitchReason,
    TurnFinished,
)
from playbill_events.base import Event, timestamp
from playbill_events.settings import Binding
from playbill_projections.run_state import RunState
from playbill_projections.text import duration, moment
from playbill_projections.waits import seconds_left

PATIENCE = 900.0
QUEUED_PATIENCE = 86_400.0

FEW_TRIES = 6
FEW_SECONDS = 10.0
"""What waiting is unlikely to cure gets so many tries, and no longer a wait than this."""

LONG_WAIT = 60.0
MAX_SPREAD = 5.0
FIRST_REST = 30.0
MAX_REST = 600.0
"""A model that was left is tried again after the first of these, which doubles up to the second."""


def patience_of(run: RunState) -> float:
    if run.settings.patience is not None:
        return run.settings.patience
    return QUEUED_PATIENCE if run.queued else PATIENCE


def insists(agent: AgentState) -> bool:
    """Whether the call in flight is sent even while others back off from its model."""
    assert agent.turn
    outage = agent.turn.outage
    return outage.hurried or (bool(outage.models) and outage.seconds >= patience_of(agent.run))


def tries_on_workers(agent: AgentState) -> int:
    failures = agent.turn.outage.models.get(agent.binding) if agent.turn else None
    return failures.tries if failures and agent.run.queued else 0


def while_waiting(agent: AgentState, outage: Outage) -> Event | None:
    """A resume keeps a wait, unless it brings a fallback, or too little patience for the rest."""
    assert outage.wait
    left = seconds_left(outage.wait, _now(agent))
    too_long = left > patience_of(agent.run) + PAUSE
    untried = [each for each in agent.models if each not in (*outage.models, agent.binding)]
    ready = [each for each in untried if not _rest_left(agent, each)]
    if ready and (too_long or left > LONG_WAIT + MAX_SPREAD):
        return _leave(agent, Failures(ModelFailed(outage.wait.kind, "", left)), ready[0])
    return _too_long(agent, outage, left) if too_long else None


def after_failure(agent: AgentState, outage: Outage) -> Event | None:
    """What a failure leads to. None is another attempt, after `pause`."""
    failures = outage.models.get(agent.binding)
    if not outage.fresh or failures is None:
        return None
    fault = failures.last
    if _is_refusal(fault) and agent.binding == agent.chosen:
        # A wrong key or name is for the person to mend, and another model would only hide it.
        return TurnFinished("failed", fault.message)
    if other := _successor(agent, outage, failures):
        return _leave(agent, failures, other)
    if _is_lost(agent, failures):
        many = f"The model failed {failures.alike} times in a row. " * (failures.alike > 1)
        return _give_up(agent, outage, many)
    patience, stated = patience_of(agent.run), _stated(fault)
    if outage.seconds >= patience:
        lead = f"The model kept failing for {duration(patience)} (--patience). "
        if cause := outage.untold_cause():
            lead += f"For most of that time: {cause.rstrip('.')}. Last: "
        return _too_long(agent, outage, stated) if stated > PAUSE else _give_up(agent, outage, lead)
    if outage.seconds + stated > patience:
        return _too_long(agent, outage, stated)
    seconds = _interval(agent, outage, failures)
    return _wait(agent, seconds, fault.kind) if seconds > PAUSE else None


def pause(agent: AgentState, outage: Outage) -> float:
    failures = outage.models.get(agent.binding)
    return _interval(agent, outage, failures) if outage.fresh and failures else 0.0


def before_call(agent: AgentState, outage: Outage) -> Event | None:
    """Turn to the first model that is not resting, or sit out what this one's vendor asked for."""
    if outage.fresh or not agent.run.settings.fallbacks:
        return None
    models = _candidates(agent, outage)
    best = next((each for each in models if not _rest_left(agent, each)), None)
    left = 0.0 if outage.waits_for == agent.binding else _must_wait(agent, agent.binding)
    if best is None and left:
        best = min(models, key=lambda each: _must_wait(agent, each), default=None)
    if best and best != agent.binding:
        back = agent.models.index(best) < agent.models.index(agent.binding)
        model, previous = best.model or "", agent.binding.model or ""
        return ModelSwitched(model, previous, "back" if back else "resting")
    if left and outage.seconds + left > patience_of(agent.run):
        return _too_long(agent, outage, left)
    return _wait(agent, _spread(agent, left), "rate-limit") if left else None


def _is_refusal(fault: ModelFailed) -> bool:
    return fault.kind in ("auth", "permanent") and fault.cause != "credit"


def _stated(fault: ModelFailed) -> float:
    """The wait that must be kept. A short hold may be another call's guess, and need not be."""
    seconds = fault.retry_after or 0.0
    return 0.0 if fault.cause == "held" and seconds <= LONG_WAIT else seconds


def _is_lost(agent: AgentState, failures: Failures) -> bool:
    """Whether this call has no more to hope from that model."""
    fault = failures.last
    if fault.kind in ("auth", "permanent"):
        return True
    # Someone is there to mend a wrong address. A queued run may be early for its server.
    unknown = fault.cause == "unreached" and not agent.run.queued
    answered = agent.binding in agent.health.answered or failures.alike < failures.tries
    if unknown and not answered:
        return failures.alike >= FEW_TRIES or failures.seconds >= FALL_BACK_AFTER
    if fault.cause == "recurring":
        return failures.alike >= FEW_TRIES or (fault.retry_after or 0.0) > FEW_SECONDS
    return False


def _candidates(agent: AgentState, outage: Outage) -> list[Binding]:
    """The agent's models in order of preference, less those that this call has given up on."""
    return [
        each for each in agent.models if each not in outage.models or not outage.models[each].lost
    ]


def _successor(agent: AgentState, outage: Outage, failures: Failures) -> Binding | None:
    others = [each for each in _candidates(agent, outage) if each != agent.binding]
    stated, lost = _stated(failures.last), _is_lost(agent, failures)
    ready = [each for each in others if not _rest_left(agent, each)]
    if outage.seconds + stated >= patience_of(agent.run):
        # However little patience there is, each model gets one try.
        return next((each for each in others if each not in outage.models), None)
    relapsed = agent.binding in agent.health.rests and failures.last.retry_after != 0
    at_once = lost or relapsed or stated > LONG_WAIT or failures.last.cause == "credit"
    if ready and (at_once or failures.seconds >= FALL_BACK_AFTER):
        return ready[0]
    if others and (lost or stated > LONG_WAIT):
        soonest = min(others, key=lambda each: _must_wait(agent, each))
        if lost or _must_wait(agent, soonest) < stated:
            return soonest
    return None


def _leave(agent: AgentState, failures: Failures, other: Binding) -> ModelSwitched:
    fault, rest = failures.last, agent.health.rests.get(agent.binding)
    # Finding out that a model still stalls takes minutes, so that is not done often.
    guess = max(FIRST_REST * 2 ** min(rest.times if rest else 0, 8), 3 * fault.seconds)
    lost, stated = _is_lost(agent, failures), _stated(fault)
    guess = MAX_REST if lost or fault.cause == "credit" else min(guess, MAX_REST)
    why: SwitchReason = "limit" if stated > LONG_WAIT else "failing"
    why = "credit" if fault.cause == "credit" else why
    until = timestamp(_now(agent) + timedelta(seconds=stated or guess))
    previous = agent.binding.model or ""
    return ModelSwitched(other.model or "", previous, why, until, stated > 0, lost)


def _rest_left(agent: AgentState, binding: Binding) -> float:
    rest = agent.health.rests.get(binding)
    return max((rest.until - _now(agent)).total_seconds(), 0.0) if rest else 0.0


def _must_wait(agent: AgentState, binding: Binding) -> float:
    rest = agent.health.rests.get(binding)
    return _rest_left(agent, binding) if rest and rest.stated else 0.0


def _interval(agent: AgentState, outage: Outage, failures: Failures) -> float:
    """Never less than the vendor asks for, and never past the end of patience."""
    stated, limit = failures.last.retry_after, patience_of(agent.run) - outage.seconds
    if stated is None:
        seconds = backoff(failures.tries)
        seconds *= 1 - _chance(agent) / 4 if seconds > PAUSE else 1
    else:
        # A server that keeps saying "at once" is not taken at its word for ever.
        floor = backoff(failures.tries - FEW_TRIES + 1) if failures.tries >= FEW_TRIES else 0.0
        seconds = _spread(agent, max(stated, floor))
    if failures.seconds < FALL_BACK_AFTER and len(agent.models) > 1:
        limit = min(limit, FALL_BACK_AFTER - failures.seconds)
    # The extra millisecond keeps rounding from leaving a sliver to wait again.
    return max(_stated(failures.last), round(min(seconds, limit + 0.001), 3))


def _spread(agent: AgentState, seconds: float) -> float:
    """Runs that were all told the same time do not all come back at it."""
    return seconds + _chance(agent) * min(seconds / 10, MAX_SPREAD) if seconds > PAUSE else seconds


def _chance(agent: AgentState) -> float:
    """A number in [0, 1) that differs from run to run and from try to try, yet replays."""
    seed = f"{agent.run.uid} {agent.path} {agent.model_calls} {agent.turn and agent.turn.attempts}"
    return int.from_bytes(sha256(seed.encode()).digest()[:4]) / 2**32


def _now(agent: AgentState) -> datetime:
    return datetime.fromisoformat(agent.run.updated)


def _wait(agent: AgentState, seconds: float, kind: FaultKind) -> ModelWaiting:
    seconds = round(seconds, 3)
    until = timestamp(_now(agent) + timedelta(seconds=seconds))
    return ModelWaiting(agent.binding.model or "", seconds, until, kind)


def _too_long(agent: AgentState, outage: Outage, seconds: float) -> TurnFinished:
    until = moment(timestamp(_now(agent) + timedelta(seconds=seconds)))
    lead = (
        f"The model cannot be called until {until}, in {duration(seconds)}, which is more than "
        "--patience allows. Resume the run then, or now with a larger --patience or a --fallback. "
    )
    return _give_up(agent, outage, lead)


def _give_up(agent: AgentState, outage: Outage, lead: str) -> TurnFinished:
    if list(outage.models) == [agent.binding]:
        return TurnFinished("failed", lead + outage.models[agent.binding].last.message)
    said = (f"{binding.model}: {each.last.message}" for binding, each in outage.models.items())
    return TurnFinished("failed", (lead + " ".join(said)).rstrip())
