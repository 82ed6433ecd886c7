"""Logs what effects do to the workspace, and whose doing it is.

The files are compared with the log before and after each effect. What differs before is a
person's doing, and what differs after is the effect's. A run that only reads compares nothing.
"""

import os
import time
from collections.abc import AsyncIterator, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

import trio
from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.neighbours import Neighbours
from playbill_actors.workspace.stamps import Stamp, stamp_of
from playbill_events.base import HOST, Event
from playbill_events.classes import define
from playbill_events.errors import PlaybillError
from playbill_events.files import (
    FilesChanged,
    FilesNoted,
    Gap,
    Unsure,
    logged_name,
    same_version,
)
from playbill_events.run import RunNoted
from playbill_projections.open_writes import Writes
from playbill_projections.unrecorded import STOPPED

if TYPE_CHECKING:
    from playbill_actors.workspace.inspection import Inspection
    from playbill_actors.workspace.margins import Findings
    from playbill_projections.patches import Edit


@define(eq=False)
class Watch:
    """One effect that may change files, from `begin` to `end`."""

    paths: frozenset[str] | None = None
    job: tuple[str, str] | None = None
    """The actor and the call id of a background job."""
    elsewhere: dict[str, Stamp | None] = Factory(dict)
    """The files outside the workspace that it may change, as they were."""
    shared: bool = False
    beside_job: bool = False


class Recorder:
    """One run's bookkeeper of files. Every effect that may write goes through `begin` and `end`."""

    def __init__(self, journal: Journal, ledger: FileLedger, secrets: Secrets, home: Home) -> None:
        self._journal, self.ledger, self._secrets, self._home = journal, ledger, secrets, home
        self._inspection: Inspection | None = None
        self._given_up = False
        self._open: WeakSet[Watch] = WeakSet()
        self._unended = self._unended_jobs = 0
        """Unlike `_open`, these still count an effect that was cancelled."""
        self._writing_since = 0
        self._lock = trio.Lock()

    @property
    def writes(self) -> Writes:
        return self.ledger.writes

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self._home, self._journal.store, self._journal.info, self._root())

    async def arrive(self) -> None:
        """When the run starts or resumes: warn if another works in its folder."""
        if other := await trio.to_thread.run_sync(self._neighbours.arrive):
            text = (
                f"Run {other} is also working in this folder, so the two may mix up their changes. "
                "--worktree gives a run a folder of its own."
            )
            self._journal.append(HOST, RunNoted(text, "warning"))

    async def leave(self, *, done: bool = True) -> None:
        """When the run stops: commit to a branch of ours, and clear away what is not needed."""
        self._journal.append(HOST, *await trio.to_thread.run_sync(self._leave, done))

    def _leave(self, done: bool) -> list[Event]:
        self._neighbours.leave()
        if self._inspection:
            self._inspection.spares.drop(but=self.ledger.replaced)
        if {self._home.worktrees, self._home.clones}.isdisjoint(self._root().parents):
            return []
        from playbill_actors.workspace.branches import leave_branch

        parts = self._home, self._secrets, self._journal, self.ledger
        note, commits = leave_branch(self._root(), *parts, draft=not done)
        return [*commits, *([RunNoted(note)] if note else [])]

    @asynccontextmanager
    async def setting_up(self) -> AsyncIterator[None]:
        """What happens to the files meanwhile is the setup's doing, and no change of the run's."""
        async with self._lock:
            await self._log_outside(None)
            try:
                yield
            finally:
                with trio.CancelScope(shield=True):
                    await self.after_setup()

    async def after_setup(self) -> None:
        """Also for a resume, if a crash cut the setup short. New files are only named."""
        from playbill_actors.workspace.installed import newly_installed

        def log(paths: Collection[str]) -> None:
            named = (path for path in paths if not self._secrets.found_in(path))
            if installed := tuple(map(logged_name, named)):
                self._journal.append(HOST, FilesNoted(installed=installed))

        with self._giving_up():
            if self.ledger.base and not self._given_up:
                arguments = self._root(), self._home, self.ledger
                log(await trio.to_thread.run_sync(newly_installed, *arguments))
        self._inspection, before = None, dict(self.ledger.files)
        await self._log_outside(None)
        now = self.ledger.files.items()
        log([path for path, file in now if path not in before or before[path] != file])

    async def begin(
        self, paths: Sequence[Path] | None = None, *, job: tuple[str, str] | None = None
    ) -> Watch:
        """Call just before an effect that may change files: only `paths`, if those are known.

        Makes the baseline durable if there is none, and logs changes made from outside.
        """
        watch = self._watch(paths, job)
        async with self._lock:
            before = self._journal.run.seq
            if not self._open:
                self._writing_since = time.time_ns()
                self._neighbours.set_writing(True)
            commands = [other for other in self._open if other.paths is None]
            await self._settle_earlier(watch, commands)
            for other in self._open:
                if watch.paths is None or other.paths is None or watch.paths & other.paths:
                    watch.shared = other.shared = True
                    other.beside_job |= watch.beside_job and other.paths is None
            # An edit beside jobs alone has just been parted from whatever else happened.
            if watch.paths is None or not all(other.job for other in commands):
                watch.beside_job |= any(other.job for other in commands)
            self._open.add(watch)
            self._unended, self._unended_jobs = self._unended + 1, self._unended_jobs + bool(job)
            logged = self._journal.run.seq > before
        if logged or watch.shared:
            await self._journal.flush()
        return watch

    async def _settle_earlier(self, watch: Watch, commands: list[Watch]) -> None:
        """Log what has happened so far to the files that an effect is about to change."""
        if not (inspection := await self._inspect()):
            return
        ignored = inspection.include(watch.paths or ())
        if commands and (gaps := inspection.changed_unseen(ignored)):
            self._journal.append(HOST, FilesNoted(gaps))
        # While a command runs, whatever else differs may be its work, and is left for its end.
        if not commands or ignored:
            await self._log_outside(ignored if commands else watch.paths)
        if watch.paths and commands and all(other.job for other in commands):
            actor, call_id = commands[0].job or (HOST, "")
            like = FilesChanged((), "effect", call_id, True, unsure="job")
            findings = await self._look(watch.paths, own=True)
            self._journal.append(actor, *self._events(findings, like))

    async def end(self, watch: Watch, actor: str, *results: Event, call_id: str = "") -> None:
        """Append what changed, then `results`, so that they commit together. Not cancellable."""
        with trio.CancelScope(shield=True):
            async with self._lock:
                self._open.discard(watch)
                self._unended -= 1
                self._unended_jobs -= bool(watch.job)
                findings = await self._look(watch.paths, own=True)
                unsure = await self._doubt(findings, watch.beside_job, watch.paths is None)
                if not self._open:
                    self._neighbours.set_writing(False)
                like = FilesChanged((), "effect", call_id, watch.shared, unsure=unsure)
                edited = [path for path, old in watch.elsewhere.items() if stamp_of(path) != old]
                gaps = (Gap("elsewhere", tuple(map(logged_name, edited))),) if edited else ()
                self._journal.append(actor, *self._events(findings, like, gaps), *results)

    async def _doubt(self, findings: "Findings | None", beside_job: bool, command: bool) -> Unsure:
        if beside_job:
            return "job"
        if not (command and findings and (findings.changed or findings.noted.moves)):
            return ""
        wrote = await trio.to_thread.run_sync(self._neighbours.wrote_since, self._writing_since)
        return "run" if wrote else ""

    async def catch_up(self, interrupted: str | None) -> list[str]:
        """On a resume or a stop, once commands are ended: log how the files differ from the log.

        The differences are the work of the actor `interrupted`, if one had a write in flight.
        Returns the paths that differ.
        """
        if self.ledger.base is None:
            return []
        async with self._lock:
            self._open.clear()
            base, files, crashed = self.ledger.base, self.ledger.files, not self._unended
            interrupted = self.writes.writer or interrupted
            reach = self.writes.reach() if interrupted else frozenset()
            findings = await self._look(None, own=reach is None)
            if not (findings and self._inspection):
                return []
            if reach is None:
                await trio.to_thread.run_sync(self._inspection.look_at_head, findings)
            survey, found = self._inspection.survey, findings.changed
            differing = {each.path for each in found}
            if self.ledger.base is not base:
                # A new baseline takes the files as it finds them, so the old one is asked.
                now = {path: survey.known(path, self.ledger.files) for path in files}
                differing |= {path for path in files if not same_version(files[path], now[path])}
            # With new rules, a file that was ignored cannot be told from one that was made.
            new_rules = crashed and any(os.path.basename(p) == ".gitignore" for p in differing)
            own = {
                each.path
                for each in found
                if (reach is None and (each.before or each.path in files or not new_rules))
                or each.path in (reach or ())
            }
            findings.uncovered += [each for each in found if each.path not in own]
            findings.changed = [each for each in found if each.path in own]
            with trio.CancelScope(shield=True):
                doubt = await self._doubt(findings, bool(self._unended_jobs), reach is None)
            unsure = "crash" if crashed else doubt
            blind = crashed and reach is None
            like = FilesChanged((), shared=reach is None, unsure=unsure)
            events = self._events(findings, like, (Gap("interrupted"),) if blind else ())
            self._journal.append(interrupted or HOST, *events)
            self._unended = self._unended_jobs = 0
        return [logged_name(path) for path in sorted(differing)]

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        """Keep effects from starting meanwhile. Raises PlaybillError if one is running."""
        async with self._lock:
            if self.ledger.writes.open:
                raise PlaybillError("A command or edit is running. Wait for it, or cancel it.")
            yield

    def in_log(self, paths: Collection[str]) -> dict[str, Stamp]:
        """Between `begin` and `end`: the stamps of those files whose content the log or git has."""
        inspection = None if self._given_up else self._inspection
        return inspection.in_log(paths) if inspection else {}

    async def fingerprint(self, copy: Path | None = None) -> str:
        """A digest of the files as they are now, the same in any clone with the same files."""
        from playbill_actors.workspace.copying import fingerprint

        place = copy or self._root(), self._home, self.ledger.installed
        return await trio.to_thread.run_sync(fingerprint, *place)

    async def commit_around(self) -> str:
        """In a subfolder of a repository: the commit that the files outside it are at, if any."""
        if not (self.ledger.base and self.ledger.base.prefix):
            return ""
        from playbill_actors.workspace.around import commit_around

        return await trio.to_thread.run_sync(commit_around, self._root())

    async def since_base(self, copy: Path | None = None) -> tuple[list["Edit"], list[str]]:
        """How the workspace, or an item's copy, differs from the base; and where others wrote."""
        from playbill_actors.workspace.reviewing import edits_since_base

        async with self._lock:
            if self.ledger.base is None:
                await self._inspect()
        own, load = {} if copy else dict(self._journal.run.changes), self._journal.store.blob
        await self._journal.flush()
        place = copy or self._root(), self._home, self._secrets
        edits, others = await trio.to_thread.run_sync(
            edits_since_base, *place, self.ledger.base, own, load, self.ledger.installed
        )
        # What an item does in its copy is not recorded, so there nobody can be told apart.
        return edits, [] if copy else others

    def _root(self) -> Path:
        return Path(self._journal.run.settings.workspace).resolve()

    def _watch(self, paths: Sequence[Path] | None, job: tuple[str, str] | None) -> Watch:
        watch, root = Watch(job=job, beside_job=bool(job)), self._root()
        real = {Path(os.path.realpath(root / path)) for path in paths or ()}
        real |= {Path(os.path.realpath((root / path).parent), path.name) for path in paths or ()}
        inside = {path for path in real if path.is_relative_to(root)}
        # An item's working copy is recorded when it is merged.
        apart = (
            p for p in real - inside if not p.is_relative_to(self._home.data.resolve() / "copies")
        )
        watch.elsewhere = {str(path): stamp_of(str(path)) for path in apart}
        if paths is not None and not any(p.name == ".gitignore" or os.path.isdir(p) for p in real):
            watch.paths = frozenset(str(path.relative_to(root)) for path in inside)
        return watch

    async def _inspect(self) -> "Inspection | None":
        """None once recording has stopped."""
        if self._inspection is None and not self._given_up:
            from playbill_actors.workspace.inspection import Inspection

            arguments = self._root(), self._journal, self.ledger, self._secrets, self._home
            with self._giving_up():
                inspection = await trio.to_thread.run_sync(Inspection, *arguments)
                await inspection.ensure_baseline()
                self._inspection = inspection
        return None if self._given_up else self._inspection

    async def _look(self, only: Collection[str] | None, *, own: bool) -> "Findings | None":
        """The caller holds the lock, and logs what is found before it can be cancelled."""
        skip = {path for watch in self._open for path in watch.paths or ()}
        if inspection := await self._inspect():
            with self._giving_up():
                return await trio.to_thread.run_sync(lambda: inspection.look(only, skip, own=own))
        return None

    @contextmanager
    def _giving_up(self) -> Iterator[None]:
        try:
            yield
        except PlaybillError as error:
            self._given_up = True
            stopped = FilesNoted((Gap("stopped", reason=str(error)),))
            self._journal.append(HOST, stopped, RunNoted(f"{STOPPED}{error}", "warning"))

    async def _log_outside(self, only: Collection[str] | None) -> None:
        if (findings := await self._look(only, own=False)) and self._inspection:
            self._inspection.log_outside(findings.changed)

    def _events(
        self, findings: "Findings | None", like: FilesChanged, gaps: tuple[Gap, ...] = ()
    ) -> list[Event]:
        return (
            self._inspection.events(findings, like, gaps) if findings and self._inspection else []
        )
