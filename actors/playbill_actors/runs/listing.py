"""What is true of a stored run right now, which takes the lease as well as the log."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from playbill_events.base import Json, Record
from playbill_events.errors import Damaged, StoreError
from playbill_events.settings import Settings
from playbill_events.store.base import PAGE, Store
from playbill_events.store.rows import RunInfo

if TYPE_CHECKING:
    from playbill_projections.run_state import RunState

LIVE = ("running", "queued")
"""The statuses of a run that goes on without a resume."""


class UpToDamage:
    """Reads records for a view, which shows a run as far as it is sound and then says so."""

    def __init__(self) -> None:
        self.damage: Damaged | None = None

    def __call__(self, records: Iterator[Record]) -> Iterator[Record]:
        """Raises Damaged only if there is nothing to show."""
        try:
            yield from records
        except Damaged as damage:
            if damage.seq == 1:
                raise
            self.damage = self.damage or damage

    def report(self) -> None:
        if self.damage:
            raise StoreError(f"This shows only what came before the damage. {self.damage}")


def local_settings(store: Store, info: RunInfo) -> Settings:
    """The settings that say where a run's commands are. A bundle's name no folder of ours."""
    run = fold_run(store, info)
    return run.settings if run.configured_at > info.imported else Settings("")


def fold_run(store: Store, info: RunInfo, upto: int | None = None) -> "RunState":
    from playbill_projections.run_state import RunState

    run = RunState()
    for record in store.records(info, upto=upto):
        run.evolve(record)
    return run


def summary_of(store: Store, info: RunInfo) -> dict[str, Json]:
    """The catalogue's summary, rebuilt from the log if it was deleted, with the live status."""
    summary: dict[str, Json] = info.summary
    # One that an older release wrote lacks the newest key.
    if "user" not in summary:
        from playbill_projections.run_state import RunState
        from playbill_projections.run_summary import summarise

        run, sound = RunState(), UpToDamage()
        with suppress(Damaged):
            for record in sound(store.records(info, upto=info.head)):
                run.evolve(record)
        if sound.damage or not run.seq:
            # One damaged run must not hide the others from a listing.
            reason = str(sound.damage or "Its log is damaged from the first event.")
            known = {"id": info.id, "title": run.title or info.id, "created": info.created}
            return summarise(run) | known | {"status": "failed", "reason": reason}
        summary = summarise(run)
        # A store that is read-only can still be listed.
        with suppress(StoreError):
            store.set_summary(info.uid, info.head, summary)
    if summary["status"] != "running" or store.is_held(info.uid):
        return summary
    # It may have finished since its row was read.
    latest = store.run(info.uid)
    if latest and latest.head != info.head:
        return summary_of(store, latest)
    return summary | {"status": "crashed"}


def status_of(store: Store, info: RunInfo) -> str:
    return str(summary_of(store, info)["status"])


def is_a_workers(info: RunInfo, summary: Json = None) -> bool:
    """Whether the run was queued here, so that it is a worker that goes on with it.

    Give `summary_of` the run if it is at hand, since the catalogue's may have been deleted.
    """
    return (summary or info.summary).get("batch") is not None and not info.imported


def is_live(store: Store, info: RunInfo) -> bool:
    """As of now, however old `info` is."""
    return status_of(store, store.run(info.uid) or info) in LIVE


def tail(store: Store, info: RunInfo, after: int) -> list[Record] | None:
    """The next records, after a short wait for some; None if the run has nobody to write more."""
    if store.wait(info.uid, after, 0.25):
        return list(store.records(info, after, after + PAGE))
    latest = store.run(info.uid)
    queued = latest and (latest.summary or {}).get("status") == "queued"
    return [] if queued or store.is_held(info.uid) or store.head(info.uid) > after else None
