"""Which notices a run, and its batch, call for as they stand. It does no I/O."""

from collections import Counter
from collections.abc import Iterator, Sequence

from playbill_actors.credentials.vendors import backend_of
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.store.rows import RunInfo
from playbill_hosts.notices.courier import Message
from playbill_hosts.notices.situation import Outage, Situation
from playbill_hosts.notices.wording import Wording
from playbill_projections.answering import BATCH_COST
from playbill_projections.run_state import RunState
from playbill_projections.times import seconds

LONG_OUTAGE = 30.0
"""Seconds. A shorter one is no news, unless a run fails of it."""


@frozen
class Notice:
    """Something to be told once."""

    subject: str
    """A run's uid, or the name of what many runs share."""
    key: str
    """Which of that subject's notices it is."""
    message: Message
    span: tuple[float, float] | None = None
    """For trouble that may come again, when it began and how long it is known to last."""
    model: str = ""
    """For an outage, the model with which a run's success shows that it is over."""


def grace(run: RunState) -> float:
    """Seconds for which a running run's request may be answered with no notice."""
    return 30.0 if run.settings.attended else 1.0


def may_be_due(summary: Json) -> bool:
    """Whether the log is worth reading."""
    is_news = not summary or summary["status"] in ("waiting", "failed")
    return is_news or any(map(summary.get, ("failure", "pending", "wakes_at")))


def of_run(seen: Situation, batch: Sequence[RunInfo], now: float, say: Wording) -> Iterator[Notice]:
    run = seen.run
    if run.failure:
        if seen.ended_by:
            yield _of_outage(seen.ended_by, run, say)
        elif not seen.declined:
            yield Notice(run.uid, f"failed {seen.ended_at}", say.failure(run))
    if run.status not in ("running", "queued", "waiting"):
        return
    for outage in map(seen.outages.get, run.waits.models):
        if outage and outage.lasts_to - outage.began >= LONG_OUTAGE:
            yield _of_outage(outage, run, say)
    for request in (held.request for held in run.pending.values()):
        if run.status == "running" and now - seen.asked_at[request.id] < grace(run):
            continue
        if request.option == BATCH_COST and batch:
            yield Notice(batch[0].uid, f"cap {seen.batch_cap:f}", say.cap(run, request))
        elif run.status != "queued" or request.kind != "budget":
            yield Notice(run.uid, request.id, say.request(run, request))
    if run.status == "waiting" and seen.held_up and run.seq == seen.ended_at:
        # One restart from the wrong shell holds up every run of a batch alike.
        subject, key = run.uid, f"held {seen.ended_at}"
        if batch:
            subject, key = batch[0].uid, f"held {run.reason.partition('. ')[0]}"
        yield Notice(subject, key, say.held_up(run), (seconds(run.updated),) * 2)


def _of_outage(outage: Outage, run: RunState, say: Wording) -> Notice:
    back_end, refused = backend_of(outage.model), outage.fault.kind == "auth"
    key = f"{'key' if refused else 'outage'} {run.settings.binding.base_url or ''}"
    message = say.outage(run, outage.model, outage.fault)
    # Under a rate limit some runs succeed all the time.
    model = "" if outage.fault.kind == "rate-limit" else outage.model
    return Notice(f"back end {back_end}", key, message, (outage.began, outage.lasts_to), model)


def of_batch(batch: Sequence[RunInfo], say: Wording) -> Iterator[Notice]:
    """One notice when all have ended, and before it, one if only runs that wait are left."""
    runs = [info.summary for info in batch]
    statuses = Counter(run["status"] for run in runs)
    if statuses["queued"] or statuses["running"] or statuses["waiting"] == len(runs):
        return
    if any(request.get("option") == BATCH_COST for run in runs for request in run["pending"]):
        return
    key = "rests" if statuses["waiting"] else f"ended {sorted(statuses.items())}"
    yield Notice(batch[0].uid, key, say.batch(runs))
