"""Raising the budget that a run has stopped on."""

import math
import os
from contextlib import suppress

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.policy.applying import under_policy
from playbill_actors.protocol.port import Refused
from playbill_actors.runs.holding import amend
from playbill_events.base import HOST, Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, quoted
from playbill_events.messages import Usage
from playbill_events.requests import RequestOpened
from playbill_events.run import RunConfigured
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.answering import BATCH_COST
from playbill_projections.policy import ceiling
from playbill_projections.view_snapshot import ViewSnapshot


@frozen
class _Limit:
    field: str
    """Of a `Budget`."""
    unit: str
    whole: bool = True


_LIMITS = {
    "--max-calls": _Limit("calls", "model calls"),
    "--max-tokens": _Limit("tokens", "tokens"),
    "--max-cost": _Limit("cost", "dollars", whole=False),
    "--timeout": _Limit("seconds", "seconds"),
}


def _used(limit: _Limit, usage: Usage, calls: int, seconds: float) -> float:
    tokens = usage.input_tokens + usage.output_tokens
    spent = {"calls": calls, "tokens": tokens, "cost": usage.cost or 0.0, "seconds": seconds}
    return spent[limit.field]


def budget_data(
    request: RequestOpened, snapshot: ViewSnapshot, run: dict[str, Json]
) -> dict[str, Json] | None:
    """What the run has used of the budget that it has stopped on, and a new limit to offer."""
    if (option := request.option) == BATCH_COST:
        # The request's own words say what the batch has spent.
        return {"unit": "dollars for the batch", "offered": 2 * (run["batch_cost"] or 1)}
    if (limit := _LIMITS.get(option)) is None or request.policy:
        return None
    used = _used(limit, snapshot.usage, run["calls"], snapshot.seconds)
    twice = 2 * max(used, getattr(snapshot.settings.budget, limit.field) or 0)
    offered = max(math.ceil(twice), 1) if limit.whole else max(math.ceil(twice * 100), 1) / 100
    if top := ceiling(snapshot.settings.policies, option):
        offered = min(offered, top.amount)
    return {"unit": limit.unit, "used": round(used, 0 if limit.whole else 4), "offered": offered}


def amount_in(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text)) < math.inf:
            return number
    raise UsageError(f"Give a number above 0, not {quoted(text[:40])}.")


async def log_limit(
    store: Store, info: RunInfo, home: Home, request_id: str, number: float, by: str
) -> None:
    """Log the new limit of a run that has stopped. It holds when the run goes on, wherever."""
    async with amend(store, info, home) as journal:
        run = journal.run
        held = run.pending.get(request_id)
        if held is None or (limit := _LIMITS.get(held.request.option)) is None:
            raise Refused(f"Run {run.id} no longer waits for that budget.")
        # New settings would make those of a bundle pass for our own.
        if run.configured_at <= journal.info.imported:
            raise Refused(f"Run {run.id} was imported. Resume it in a terminal, in your folder.")
        used = _used(limit, run.usage, run.calls, run.seconds)
        if number <= used:
            raise UsageError(f"The run has used {used:,g} {limit.unit}. Give a larger number.")
        top = ceiling(under_policy(run.settings, os.environ).policies, held.request.option)
        if top and number > top.amount:
            raise UsageError(f"The policy {top.file} allows at most {top.amount:,g} {limit.unit}.")
        raised: dict[str, Json] = {limit.field: math.ceil(number) if limit.whole else number}
        settings = evolve(run.settings, budget=evolve(run.settings.budget, **raised))
        journal.append(HOST, RunConfigured(settings, by))
