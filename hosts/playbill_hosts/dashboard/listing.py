"""The rows of the runs screen, and its filters."""

from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from playbill_actors.runs.listing import LIVE, summary_of
from playbill_events.classes import frozen
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo


@frozen
class Listed:
    """One row of the list of runs."""

    info: RunInfo
    status: str

    @property
    def standing(self) -> str:
        """The status, or what has become of its changes."""
        state = (self.info.summary.get("landing") or {}).get("state")
        return (
            state if state in ("landed", "discarded") and self.status not in LIVE else self.status
        )

    @property
    def needs(self) -> str:
        """The kind of request that waits for a person, if any."""
        pending = self.info.summary["pending"]
        return pending[0]["kind"] if pending and self.status in ("running", "waiting") else ""

    def matches(self, search: str) -> bool:
        info, summary = self.info, self.info.summary
        facts = (info.id, info.workspace, self.status, self.standing, self.needs, *summary["tags"])
        more = (summary["title"], summary["program"], summary["model"], summary["batch"])
        text = " ".join(filter(None, facts + more)).casefold()
        return all(word in text for word in search.casefold().split())


FILTERS: dict[str, Callable[[Listed], bool]] = {
    "All": lambda run: True,
    "Needs you": lambda run: bool(run.needs),
    "Live": lambda run: run.status in LIVE,
    "Failed": lambda run: run.status in ("failed", "crashed", "aborted"),
    "This folder": lambda run: (
        str(Path.cwd()) in (run.info.workspace, run.info.summary.get("origin"))
    ),
}


def list_runs(store: Store) -> list[Listed]:
    """Every run, newest first. It blocks."""
    runs = (evolve(info, summary=summary_of(store, info)) for info in store.runs())
    return [Listed(info, info.summary["status"]) for info in runs]
