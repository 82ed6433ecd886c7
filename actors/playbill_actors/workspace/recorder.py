"""Logs what effects do to the workspace.

The files are compared with the log before and after each effect. What differs before is a
person's doing, and what differs after is the effect's. A run that only reads compares nothing.
"""

import os
import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

import trio
from attrs import Factory, define, evolve

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.env_files import is_env_file, learn_env_files
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST, Event, Record
from playbill_events.errors import PlaybillError
from playbill_events.files import (
    FileChange,
    FilesBased,
    FilesChanged,
    FileVersion,
    disk_name,
    logged_name,
    same_version,
)
from playbill_events.run import RunNoted
from playbill_projections.open_writes import Writes

if TYPE_CHECKING:
    from playbill_actors.workspace.survey import Difference, Survey

_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\\n|\s)+[\w+/=:, -]{20}")
_CREDENTIALS = ("/.netrc", "/.git-credentials", "/.pgpass", "/.pypirc", "/.aws/credentials")


@define(eq=False)
class Watch:
    """One effect that may change files, from `begin` to `end`."""

    paths: frozenset[str] | None = None
    shared: bool = False


@define
class FileLedger:
    """The fold of a run's file events that the recorder goes on from after a resume."""

    base: FilesBased | None = None
    files: dict[str, FileVersion | None] = Factory(dict)
    """Each file that may differ from the base revision, by its name on disk."""
    writes: Writes = Factory(Writes)

    def evolve(self, record: Record) -> None:
        """Called with every record of the run, old and new."""
        self.writes.evolve(record)
        event = record.event
        if type(event) is FilesBased:
            self.base = event
            self.files = {disk_name(change.path): change.after for change in event.uncommitted}
        elif type(event) is FilesChanged:
            self.files.update((disk_name(change.path), change.after) for change in event.changes)


class Recorder:
    def __init__(self, journal: Journal, ledger: FileLedger, secrets: Secrets, home: Home) -> None:
        self._journal, self.ledger, self._secrets, self._home = journal, ledger, secrets, home
        self._survey: Survey | None = None
        self._given_up = False
        self._inherited_secrets: set[str] = set()
        self._open: WeakSet[Watch] = WeakSet()
        self._lock = trio.Lock()

    @property
    def writes(self) -> Writes:
        return self.ledger.writes

    async def begin(self, paths: Sequence[Path] | None = None) -> Watch:
        """Call just before an effect that may change files: only `paths`, if those are known.

        Makes the baseline durable if there is none, and logs changes made from outside.
        """
        watch = Watch(None if paths is None else self._relative(paths))
        async with self._lock:
            before = self._journal.run.seq
            # While a command runs, whatever differs may be its work, and is left for its end.
            if all(other.paths is not None for other in self._open):
                self._log_outside(await self._compare(watch.paths))
            for other in self._open:
                if watch.paths is None or other.paths is None or watch.paths & other.paths:
                    watch.shared = other.shared = True
            self._open.add(watch)
            logged = self._journal.run.seq > before
        if logged or watch.shared:
            await self._journal.flush()
        return watch

    async def end(self, watch: Watch, actor: str, *results: Event, call_id: str = "") -> None:
        """Append what changed, then `results`, so that they commit together. Not cancellable."""
        with trio.CancelScope(shield=True):
            async with self._lock:
                self._open.discard(watch)
                found = await self._compare(watch.paths)
                self._log_outside([each for each in found if each.unveiled])
                if changes := self._admit([each for each in found if not each.unveiled]):
                    results = (FilesChanged(changes, "effect", call_id, watch.shared), *results)
                self._journal.append(actor, *results)

    async def catch_up(self, interrupted: str | None) -> list[str]:
        """On resume, once orphans are ended: log how the files differ from the log.

        The differences are the work of the actor `interrupted`, if one had a write in flight.
        Returns the paths that differ.
        """
        if self.ledger.base is None:
            return []
        async with self._lock:
            self._open.clear()
            base, files = self.ledger.base, self.ledger.files
            found = await self._compare(None)
            differing = {each.path for each in found}
            if self._survey and self.ledger.base is not base:
                # A new baseline takes the files as it finds them, so the old one is asked.
                now = {path: self._survey.known(path, self.ledger.files) for path in files}
                differing |= {path for path in files if not same_version(files[path], now[path])}
            interrupted = next((actor for actor, _ in self.ledger.writes.open), interrupted)
            reach = self.ledger.writes.reach() if interrupted else frozenset()
            # With new rules, a file that was ignored cannot be told from one that was made.
            new_rules = any(os.path.basename(each.path) == ".gitignore" for each in found)
            own = {
                each.path
                for each in found
                if (reach is None and (each.before or not new_rules)) or each.path in (reach or ())
            }
            self._log_outside([each for each in found if each.path not in own])
            changes = self._admit([each for each in found if each.path in own])
            if interrupted and changes:
                self._journal.append(interrupted, FilesChanged(changes, shared=reach is None))
        return [logged_name(path) for path in sorted(differing)]

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Keep effects from starting meanwhile. Raises PlaybillError if one is running."""
        async with self._lock:
            if self.ledger.writes.open:
                raise PlaybillError("A command or edit is running. Wait for it, or cancel it.")
            yield

    async def fingerprint(self) -> str:
        """A digest of the files as they are now, the same in any clone with the same files."""
        from playbill_actors.workspace.survey import fingerprint

        return await trio.to_thread.run_sync(fingerprint, self._root(), self._home)

    def _root(self) -> Path:
        return Path(self._journal.run.settings.workspace).resolve()

    def _relative(self, paths: Sequence[Path]) -> frozenset[str] | None:
        root = self._root()
        real = [Path(os.path.realpath(root / path)) for path in paths]
        real += [Path(os.path.realpath((root / path).parent), path.name) for path in paths]
        if any(path.name == ".gitignore" or os.path.isdir(path) for path in real):
            return None
        return frozenset(str(path.relative_to(root)) for path in real if path.is_relative_to(root))

    async def _compare(self, only: Collection[str] | None) -> list["Difference"]:
        """The caller holds the lock, and logs what is found before its next checkpoint."""
        if self._given_up:
            return []
        skip = {path for watch in self._open for path in watch.paths or ()}
        try:
            if self._survey is None:
                self._survey = await self._start()
            files = self.ledger.files
            found = await trio.to_thread.run_sync(self._survey.compare, files, only, skip)
        except PlaybillError as error:
            self._given_up = True
            text = f"Changes to files are not recorded, so diff and undo miss them. {error}"
            self._journal.append(HOST, RunNoted(text, "warning"))
            return []
        return found

    async def _start(self) -> "Survey":
        from playbill_actors.workspace.survey import Survey

        base, files = self.ledger.base, self.ledger.files
        # The process that withheld these may have known secrets that this one does not.
        self._inherited_secrets = {p for p, v in files.items() if v and v.withheld == "secret"}
        survey = await trio.to_thread.run_sync(Survey, self._root(), self._home, base, True)
        if base and base.revision is None:
            survey.forget_revision()
        elif base is None or base.revision != survey.revision:
            found = await trio.to_thread.run_sync(lambda: survey.compare({}, with_old=False))
            self._journal.append(
                HOST, FilesBased(survey.revision, self._admit(found), survey.prefix)
            )
        return survey

    def _log_outside(self, found: list["Difference"]) -> None:
        if changes := self._admit(found):
            self._journal.append(HOST, FilesChanged(changes, "outside"))

    def _admit(self, found: list["Difference"]) -> tuple[FileChange, ...]:
        """Differences as the log may hold them. Their content is offered to the journal."""
        if not found:
            return ()
        from playbill_actors.workspace.survey import stamp_digest

        places = (os.path.split(each.path) for each in found)
        for folder in {folder for folder, name in places if is_env_file(name)}:
            learn_env_files(self._secrets, self._root() / folder)
        changes = []
        for each in found:
            if self._secrets.found_in(each.path):
                continue
            before = self._keep(each.path, each.before, each.old, "")
            stand_in = stamp_digest(each.stamp) if each.stamp else ""
            after = self._keep(each.path, each.after, each.new, stand_in)
            changes.append(FileChange(logged_name(each.path), before, after))
        return tuple(changes)

    def _keep(
        self, path: str, version: FileVersion | None, content: bytes | None, stand_in: str
    ) -> FileVersion | None:
        if version is None or content is None:
            return version
        if (
            path in self._inherited_secrets
            or self._secrets.found_in(content)
            or _PRIVATE_KEY.search(content)
            or f"/{path}".endswith(_CREDENTIALS)
        ):
            return FileVersion(version.mode, stand_in, withheld="secret")
        return evolve(version, content=self._journal.put_blob(content))
