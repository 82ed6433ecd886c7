"""The queue as it stands, added up from the catalogue's summaries."""

from collections import Counter

from attrs import Factory

from playbill_events.classes import define, frozen
from playbill_events.store.base import Store
from playbill_projections.text import count, money

SHOWN_BATCHES = 4


@define
class Tally:
    """A run whose worker has died counts as queued."""

    name: str = ""
    statuses: Counter[str] = Factory(Counter)
    tokens: int = 0
    cost: float = 0.0

    @property
    def runs(self) -> int:
        return self.statuses.total()

    @property
    def busy(self) -> int:
        return self.statuses["queued"] + self.statuses["running"]

    @property
    def done(self) -> int:
        return self.runs - self.busy - self.statuses["waiting"]

    def progress(self, width: int) -> str:
        filled = width * self.done // max(self.runs, 1)
        named = ("running", "waiting", "failed", "aborted")
        rest = "".join(f", {self.statuses[s]:,} {s}" for s in named if self.statuses[s])
        return f"{'█' * filled}{'░' * (width - filled)} {self.done:,}/{self.runs:,} done{rest}"


@frozen
class Worker:
    """A live worker, and how many runs it takes at once."""

    name: str
    slots: int


@frozen
class ScheduleStatus:
    """One recurring submission."""

    name: str
    cron: str
    runs: int


@frozen
class FleetStatus:
    """What `playbill fleet` shows."""

    total: Tally
    batches: list[Tally]
    """Those with work to do first, then the newest."""
    workers: list[Worker]
    schedules: list[ScheduleStatus]


def schedules_of(store: Store) -> list[ScheduleStatus]:
    listed = "SELECT name, cron, runs FROM schedules ORDER BY 1"
    found = store.query(listed) if store.has_table("schedules") else ()
    return [ScheduleStatus(*row) for row in found]


def survey(store: Store) -> FleetStatus:
    if store.is_local:
        from playbill_hosts.fleet.sqlite_catalogue import shares, workers
    else:
        from playbill_hosts.fleet.postgres_catalogue import shares, workers

    total, batches = Tally(), dict[str, Tally]()
    for batch, status, live, runs, cost, tokens in shares(store):
        if status in ("queued", "running"):
            status = "running" if live else "queued"
        for tally in (total, batches.setdefault(batch, Tally(batch))):
            tally.statuses[status] += runs
            tally.tokens += int(tokens or 0)
            tally.cost += cost or 0.0
    batches.pop("", None)
    return FleetStatus(
        total,
        sorted(batches.values(), key=lambda tally: not tally.busy),
        [Worker(*each) for each in sorted(workers(store))],
        schedules_of(store),
    )


def glance(store: Store) -> list[tuple[str, str]]:
    return facts_of(survey(store))


def facts_of(fleet: FleetStatus) -> list[tuple[str, str]]:
    """Labels and values for a small panel; none for a store in which nothing was queued."""
    if not (fleet.total.runs or fleet.workers or fleet.schedules):
        return []
    shown = fleet.batches[:SHOWN_BATCHES]
    return [*headlines(fleet), *((batch.name, batch.progress(12)) for batch in shown)]


def headlines(fleet: FleetStatus) -> list[tuple[str, str]]:
    total, slots = fleet.total, sum(worker.slots for worker in fleet.workers)
    queue = f"{total.statuses['queued']:,} queued, {total.statuses['running']:,} running"
    waiting = total.statuses["waiting"]
    return [
        ("Queue", queue),
        ("Workers", f"{len(fleet.workers)}, with {count(slots, 'slot')}" if slots else "none"),
        ("Spend", f"{money(total.cost)}, {count(total.tokens, 'token')}"),
        *([("Waiting", f"{count(waiting, 'run')} for a person")] if waiting else []),
    ]
