"""A folder with a run's files as of one event, in which commands run and nothing is logged."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.config.home import Home
from playbill_actors.runs.names import new_id
from playbill_actors.runs.scratch import run_in_scratch
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.restore import lay_out
from playbill_events.classes import frozen
from playbill_events.program import CommandFinished, CommandStarted
from playbill_events.settings import Settings
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.checks import has_passed
from playbill_projections.run_state import RunState


@frozen
class Scratch:
    folder: Path
    lacks: list[str]
    """In sentences, what the log could not supply."""
    _store: Store
    _info: RunInfo
    _home: Home

    def set_up(self, settings: Settings) -> CommandFinished | None:
        """Run the setup command, if there is one. Returns how it ended only if it failed."""
        if not settings.setup:
            return None
        finished = self.run(CommandStarted(settings.setup, "setup"), settings)
        return None if has_passed(finished) else finished

    def run(self, started: CommandStarted, settings: Settings) -> CommandFinished:
        """As a run with these settings would. It blocks, and leaves no process behind."""
        run = RunState(uid=new_id(), settings=evolve(settings, workspace=str(self.folder)))
        run.models.update((settings.binding.model or "", *settings.fallbacks))
        secrets = Secrets()
        learn_environment(secrets, os.environ, self._home)

        async def perform() -> CommandFinished:
            journal = Journal(self._store, self._info, run, run.evolve, secrets, creates=False)
            return await run_in_scratch(journal, secrets, self._home, self.folder, started)

        try:
            return trio.run(perform)
        except BaseExceptionGroup as group:
            raise group.exceptions[0] from None


@contextmanager
def scratch(store: Store, info: RunInfo, upto: int, home: Home) -> Iterator[Scratch]:
    """Each is new, so that no cache or build of other files can sway a verdict."""
    with tempfile.TemporaryDirectory(prefix="playbill-", ignore_cleanup_errors=True) as root:
        folder = Path(root).resolve() / (Path(info.workspace).name or "files")
        yield Scratch(folder, lay_out(store, info, upto, folder, home), store, info, home)
