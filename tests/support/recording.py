"""A run that is nothing but a real store, journal and recorder, driven by hand."""

from pathlib import Path
from uuid import uuid4

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.recorder import Recorder
from playbill_actors.workspace.restore import restore_files
from playbill_actors.workspace.undo import undo_files
from playbill_events.base import HOST
from playbill_events.files import FilesChanged
from playbill_events.program import CommandFinished, CommandStarted
from playbill_events.run import RunConfigured, RunStarted
from playbill_events.settings import Settings
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import Changes
from playbill_projections.run_state import RunState
from tests.support.folders import write


class Recording:
    def __init__(self, store, workspace, resumes=None):
        self.store, self.workspace, self.secrets = store, workspace, Secrets()
        self.home = Home(Path(store.name).parent, Path(store.name).parent, store.name)
        run, ledger, uid = RunState(), FileLedger(), uuid4().hex

        def fold(record):
            run.evolve(record)
            ledger.evolve(record)

        info = resumes or RunInfo(uid, uid, str(workspace), "", 0, {})
        for record in store.records(info):
            fold(record)
        self.journal = Journal(store, info, run, fold, self.secrets, creates=resumes is None)
        self.files = Recorder(self.journal, ledger, self.secrets, self.home)
        settings = Settings(str(workspace))
        opening = RunStarted(uid, uid, "", settings, 1, 1, "0")
        self.journal.append(HOST, RunConfigured(settings, "test") if resumes else opening)

    async def resumed(self, workspace=None):
        await self.journal.flush()
        return Recording(self.store, workspace or self.workspace, self.journal.info)

    async def begin(self, actor="step", paths=None, job=None):
        self.journal.append(actor, CommandStarted("a command"))
        return await self.files.begin(paths, job=job)

    async def end(self, watch, actor="step"):
        await self.files.end(watch, actor, CommandFinished("exited", 0))
        await self.journal.flush()
        return self.journal.run.seq

    async def effect(self, change):
        """Record a command that writes these files, or calls this function. Returns its seq."""
        watch = await self.begin()
        change() if callable(change) else write(self.workspace, change)
        return await self.end(watch)

    def records(self):
        return list(self.store.records(self.journal.info))

    def changed(self, cause="effect"):
        events = [r.event for r in self.records() if isinstance(r.event, FilesChanged)]
        return [[change.path for change in e.changes] for e in events if e.cause == cause]

    def patch(self):
        changes = Changes()
        for record in self.records():
            changes.evolve(record)
        return changes.patch(self.store.blob)

    async def undo(self, to=None, turn=False, force=False):
        return await undo_files(self.journal, self.workspace, self.home, to, turn=turn, force=force)

    def restore(self, target, upto=None, fork=False):
        info = self.journal.info
        return restore_files(self.store, info, upto or info.head, target, fork=fork, home=self.home)
