"""The fleet as it stands, added up by the database from the catalogue's summaries."""

from collections import Counter
from typing import TYPE_CHECKING, cast

from attrs import Factory, define, frozen

from playbill_events.store.base import Store
from playbill_events.store.sqlite import SqliteStore
from playbill_projections.text import count, money

if TYPE_CHECKING:
    from playbill_events.store.postgres import PostgresStore

WORKER = "worker "
"""A worker holds a lease named by this, its slots, a random word and its name."""

SHOWN_BATCHES = 4


def _field(name: str, value: str) -> str:
    # As text, since PostgreSQL's JSON types refuse a \u0000 anywhere in the summary.
    return f"""substring(summary FROM '"{name}": *{value}')"""


STATUS, BATCH = _field("status", '"([a-z]+)"'), _field("batch", '"([^"]*)"')
"""SQL for a row of `runs`. The batch is NULL if it was never queued, and empty for a lone run."""

_COST, _INPUT, _OUTPUT = (
    f"sum({_field(name, '([0-9.e+-]+)')}::float8)"
    for name in ("cost", "input_tokens", "output_tokens")
)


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


def survey(store: "PostgresStore") -> FleetStatus:
    from playbill_events.store.postgres_leases import LIVE

    total, batches = Tally(), dict[str, Tally]()
    if not store.has_table("schedules"):
        return FleetStatus(total, [], [], [])
    held = f"SELECT uid FROM leases WHERE {LIVE}"
    for batch, status, live, runs, cost, tokens in store.query(
        f"SELECT {BATCH}, {STATUS}, uid IN ({held}), count(*), {_COST}, {_INPUT} + {_OUTPUT}"
        f" FROM runs WHERE imported = 0 AND {BATCH} IS NOT NULL"
        " GROUP BY 1, 2, 3 ORDER BY max(created) DESC"
    ):
        if status in ("queued", "running"):
            status = "running" if live else "queued"
        for tally in (total, batches.setdefault(batch, Tally(batch))):
            tally.statuses[status] += runs
            tally.tokens += int(tokens or 0)
            tally.cost += cost or 0.0
    batches.pop("", None)
    names = store.query(f"{held} AND starts_with(uid, ?)", WORKER)
    words = (name.split(" ", 3) for (name,) in names)
    return FleetStatus(
        total,
        sorted(batches.values(), key=lambda tally: not tally.busy),
        sorted((Worker(word[3], int(word[1])) for word in words), key=lambda each: each.name),
        [
            ScheduleStatus(*row)
            for row in store.query("SELECT name, cron, runs FROM schedules ORDER BY 1")
        ],
    )


def glance(store: Store) -> list[tuple[str, str]]:
    """Labels and values for a small panel; none for a store that has no fleet."""
    if isinstance(store, SqliteStore):
        return []
    fleet = survey(cast("PostgresStore", store))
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
