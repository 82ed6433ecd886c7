"""The rows of the runs screen, and its filters."""

from collections.abc import Callable
from pathlib import Path

from attrs import evolve, frozen

from playbill_actors.runs.listing import LIVE, summary_of
from playbill_events.agent import AgentPrompted
from playbill_events.errors import PlaybillError
from playbill_events.program import ProgramLoaded
from playbill_events.run import InputReceived
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.text import one_line

OPENING = 16
"""Events that are read to learn what a run is about."""
READ_AT_ONCE = 200


@frozen
class Listed:
    """One row of the list of runs."""

    info: RunInfo
    status: str
    about: str

    @property
    def needs(self) -> str:
        """The kind of request that waits for a person, if any."""
        pending = self.info.summary["pending"]
        return pending[0]["kind"] if pending and self.status in ("running", "waiting") else ""

    def matches(self, search: str) -> bool:
        info, summary = self.info, self.info.summary
        facts = (info.id, info.workspace, self.status, self.about, self.needs, *summary["tags"])
        more = (summary["program"], summary["model"], summary["batch"])
        text = " ".join(filter(None, facts + more)).casefold()
        return all(word in text for word in search.casefold().split())


FILTERS: dict[str, Callable[[Listed], bool]] = {
    "All": lambda run: True,
    "Needs you": lambda run: bool(run.needs),
    "Live": lambda run: run.status in LIVE,
    "Failed": lambda run: run.status in ("failed", "crashed", "aborted"),
    "This folder": lambda run: run.info.workspace == str(Path.cwd()),
}


class Lister:
    """Reads the rows from the store, and remembers what each run is about. It blocks."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._about: dict[str, tuple[int, str]] = {}

    def runs(self) -> list[Listed]:
        """Every run, newest first. Blocks. What old runs are about fills in over a few calls."""
        runs, known = self._store.runs(), self._about
        unread = [r for r in runs if known.get(r.uid, (0, ""))[0] < min(r.head, OPENING)]
        for info in unread[:READ_AT_ONCE]:
            known[info.uid] = info.head, one_line(self._read_about(info), 300)
        runs = [evolve(info, summary=summary_of(self._store, info)) for info in runs]
        return [Listed(r, r.summary["status"], known.get(r.uid, (0, ""))[1]) for r in runs]

    def _read_about(self, info: RunInfo) -> str:
        described = ""
        try:
            for record in self._store.records(info, 0, OPENING):
                match event := record.event:
                    case ProgramLoaded() if event.inputs.get("message"):
                        return str(event.inputs["message"])
                    case ProgramLoaded():
                        described = event.description
                    case InputReceived() if event.text:
                        return event.as_typed
                    case AgentPrompted() if event.text and not described:
                        return event.text
        except PlaybillError as error:
            return str(error)
        return described
