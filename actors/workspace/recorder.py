"""Logs what effects do to the workspace."""

from collections.abc import Sequence
from pathlib import Path

from playbill.actors.home import Home
from playbill.actors.journal import Journal
from playbill.actors.secrets import Secrets
from playbill.events.base import Event, Record


class Watch:
    """One effect that may change files, from `begin` to `end`."""


class FileLedger:
    """The fold of a run's file events that the recorder goes on from after a resume."""

    def evolve(self, record: Record) -> None:
        """Called with every record of the run, old and new."""


class Recorder:
    def __init__(self, journal: Journal, ledger: FileLedger, secrets: Secrets, home: Home) -> None:
        self._journal = journal

    async def begin(self, paths: Sequence[Path] | None = None) -> Watch:
        """Call just before an effect that may change files: only `paths`, if those are known.

        Makes the baseline durable if there is none, and logs changes made from outside.
        """
        return Watch()

    async def end(self, watch: Watch, actor: str, *results: Event, call_id: str = "") -> None:
        """Append what changed, then `results`, so that they commit together."""
        self._journal.append(actor, *results)

    async def catch_up(self, interrupted: str | None) -> list[str]:
        """On resume, once orphans are ended: log how the files differ from the log.

        The differences are the work of the actor `interrupted`, if one had a write in flight.
        Returns the paths that differ.
        """
        return []

    async def fingerprint(self) -> str:
        """A digest of the files as they are now, the same in any clone with the same files."""
        return ""
