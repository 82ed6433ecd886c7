"""What a worker does with one job: hold the run, get its files, and resume it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import trio
from attrs import evolve, field, frozen

from playbill_actors.config.home import Home
from playbill_actors.models.endpoints import PROCESS_CLOCK
from playbill_actors.processes.commands import end_orphans
from playbill_actors.runs.holding import amend
from playbill_actors.runs.leases import keep_hold
from playbill_actors.runs.listing import LIVE, summary_of
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from playbill_events.base import HOST, Json
from playbill_events.errors import Damaged, Fenced, RunHeld, UsageError
from playbill_events.files import FilesBased
from playbill_events.requests import RequestClosed
from playbill_events.run import Failure, RunFinished, RunNoted, RunOutcome
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal, on_abort
from playbill_hosts.api.running import run_program
from playbill_hosts.fleet import workspaces
from playbill_hosts.fleet.jobs import TRIES, URGENT, Queue
from playbill_projections.run_state import RunState
from playbill_projections.text import money

_TAKEN = "Taken by a worker on "


@frozen
class Attendant:
    """Does a worker's jobs. `machine` is the name that it logs when it takes a run."""

    queue: Queue
    home: Home
    machine: str
    stopping: AbortSignal
    say: Callable[[str], None]
    answers: Mapping[str, Json] = field(repr=False)
    tidy: bool

    def attend(self, uid: str, lost: int) -> None:
        """Blocks until the run stops. `lost` is how many workers this job has lost so far."""
        store = self.queue.store
        if (info := store.run(uid)) is None or info.imported:
            return
        try:
            with keep_hold(store, info) as info:
                trio.run(self._attend, info, lost, clock=PROCESS_CLOCK)
        except Fenced:
            self.say(f"{info.id}: taken over by another worker")
        except RunHeld:
            return
        except Damaged as damage:
            self.say(f"{info.id}: failed: {damage}")
            # Nothing may be added to such a log, so only its summary takes it out of the queue.
            info, failed = store.run(uid) or info, {"status": "failed", "reason": str(damage)}
            store.set_summary(uid, info.head, summary_of(store, info) | failed)
            return
        except Exception as error:
            self.say(f"{info.id}: {error or type(error).__name__}")
            raise
        if self.stopping.aborted:
            self.queue.defer(store.run(uid) or info, URGENT)

    async def _attend(self, info: RunInfo, lost: int) -> None:
        run, base, machine = RunState(), None, self.machine
        for record in self.queue.store.records(info):
            run.evolve(record)
            if isinstance(event := record.event, FilesBased):
                base = event
            elif isinstance(event, RunNoted) and event.text.startswith(_TAKEN):
                machine = event.text.removeprefix(_TAKEN).rpartition(", process ")[0]
        if run.status not in LIVE or not run.queued:
            return
        if lost >= TRIES:
            advice = f"`playbill submit --resume {run.id}` tries again."
            await self._fail(info, f"The run has lost its worker {lost} times. {advice}")
            return
        self.say(f"{run.id}: {'taken over' if run.status == 'running' else 'started'}")
        try:
            workspace = await self._provide(info, run.queued.source, base, machine)
            if workspace is None:
                return
            options = self._options(run, workspace.folder)
            notes = [f"{_TAKEN}{self.machine}, process {os.getpid()}.", *workspace.notes]
            async with amend(self.queue.store, info, self.home) as journal:
                journal.append(HOST, *map(RunNoted, notes))
            ended = await run_program(None, options, signal=self.stopping)
        except UsageError as error:
            await self._fail(info, str(error))
            return
        reason = ended.failure.message if ended.failure else ended.reason
        cost = ended.snapshot.usage.cost
        facts = f"{ended.outcome}, {money(cost)}" if cost else ended.outcome
        self.say(f"{run.id}: {facts}{': ' * bool(reason)}{reason}")
        tidy = self.tidy and ended.outcome == RunOutcome.SUCCESS
        if why := tidy and workspaces.discard(workspace.folder, self.home, self.queue.store, info):
            self.say(f"{run.id}: {why}")

    async def _provide(
        self, info: RunInfo, source: str, base: FilesBased | None, last_machine: str
    ) -> workspaces.Workspace | None:
        """None if the worker is told to stop first."""
        token, scope = trio.lowlevel.current_trio_token(), trio.CancelScope()
        store, moved = self.queue.store, last_machine != self.machine
        with scope, on_abort(self.stopping, lambda _: token.run_sync_soon(scope.cancel)):
            found = await workspaces.provide(store, info, source, base, self.home, moved=moved)
            return None if self.stopping.aborted else found
        return None

    def _options(self, run: RunState, folder: Path) -> ProgramInput:
        """The worker's settings, and the clone's, may narrow what was submitted: never widen it."""
        options = ProgramInput(folder, resume=run.id, home=self.home, answers=self.answers)
        local = SettingsResolver(ProgramInput(), self.home, os.environ).fresh(folder)
        binding = None if run.settings.binding.model else local.binding
        if binding and run.settings.binding.base_url:
            binding = evolve(binding, base_url=run.settings.binding.base_url)
        return evolve(options, binding=binding, deny=local.rules.deny, sandbox=local.sandbox)

    async def _fail(self, info: RunInfo, message: str) -> None:
        await end_orphans(info.uid)
        async with amend(self.queue.store, info, self.home) as journal:
            for held in list(journal.run.pending.values()):
                journal.append(held.actor, RequestClosed(held.request.id, "withdrawn"))
            failure = Failure(None, journal.run.seq, message)
            journal.append(HOST, RunFinished(RunOutcome.FAILED, failure, message))
        self.say(f"{info.id}: failed: {journal.run.reason}")
