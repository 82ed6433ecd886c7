"""What a worker does with one job: hold the run, get its files, and resume it."""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path

import trio
from attrs import Factory, evolve, field

from playbill_actors.agent import batch_cost
from playbill_actors.agent.budgets import budget_request
from playbill_actors.config.home import Home
from playbill_actors.host.remote import withdraw_requests
from playbill_actors.models.endpoints import PROCESS_CLOCK
from playbill_actors.processes.commands import end_orphans
from playbill_actors.runs.holding import amend
from playbill_actors.runs.leases import keep_hold
from playbill_actors.runs.listing import fold_run, summary_of
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from playbill_actors.runs.variables import differences, way_out
from playbill_actors.runtime import clock
from playbill_events.base import HOST, Json
from playbill_events.classes import frozen
from playbill_events.errors import Damaged, Fenced, RunHeld, UsageError
from playbill_events.files import FilesBased
from playbill_events.run import HANDED_BACK, Failure, RunFinished, RunNoted, RunOutcome, RunQueued
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal, until_aborted
from playbill_hosts.api.callers import run_for_caller
from playbill_hosts.api.driver import RunDriver
from playbill_hosts.api.ending import write_lines
from playbill_hosts.background.desk import Desk
from playbill_hosts.background.handover import Handover
from playbill_hosts.fleet import clones, workspaces
from playbill_hosts.fleet.forge_replies import ReplyWatch
from playbill_hosts.fleet.queue import TRIES, Queue
from playbill_hosts.notices.outbox import Outbox
from playbill_hosts.notices.urls import with_urls
from playbill_projections.answering import BATCH_COST
from playbill_projections.run_state import RunState
from playbill_projections.text import moment, money, one_line

LEAVING_SECONDS = 20
"""How long a worker tries to hand its runs back. After that they are taken over as from a crash."""

_TAKEN = "Taken by a worker on "


@frozen
class Attendant:
    """Does a worker's jobs. `machine` is the name that it logs when it takes a run."""

    queue: Queue
    home: Home
    machine: str
    answers: Mapping[str, Json] = field(factory=dict, repr=False)
    tidy: bool = False
    notify: Sequence[str] = field(default=(), repr=False)
    desk: Desk | None = None
    """On the local store, where each run has an environment of its own."""
    stopping: AbortSignal = Factory(AbortSignal)

    @cached_property
    def outbox(self) -> Outbox:
        return Outbox(self.queue.store, self.home, self._environ_of, self.say)

    @cached_property
    def replies(self) -> ReplyWatch:
        return ReplyWatch(self.queue.store, self.home, self._environ_of, self.say)

    def _environ_of(self, uid: str) -> Mapping[str, str]:
        return with_urls(self.desk.offers(uid)[0].environ if self.desk else os.environ, self.notify)

    def say(self, text: str) -> None:
        write_lines(sys.stdout, [f"{datetime.now():%H:%M:%S} {one_line(text, 400)}"])

    def announce(self, slots: int) -> None:
        self.say(f"Worker {os.getpid()} takes {slots} at a time from {self.queue.store.name}.")

    def leave(self, signal: int) -> None:
        """Hand the runs back. A second signal ends the process as a crash would."""
        if self.stopping.aborted:
            os._exit(128 + signal)
        self.say("Stopping: runs are handed back.")
        deadline = threading.Timer(LEAVING_SECONDS, os._exit, [128 + signal])
        deadline.daemon = True
        deadline.start()
        self.outbox.hurry()
        self.stopping.abort(HANDED_BACK)

    def attend(self, uid: str, lost: int) -> None:
        """Blocks until the run stops. `lost` is how many workers this job has lost so far."""
        # The desk forgets an environment that does not suit the run, and its URLs with it.
        environ = self._environ_of(uid)
        try:
            self._hold_and_attend(uid, lost)
        finally:
            is_kept = self.desk and self.desk.holds(uid)
            self.outbox.add(uid, self._environ_of(uid) if is_kept else environ)
            self.replies.nudge()

    def _hold_and_attend(self, uid: str, lost: int) -> None:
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
        info = store.run(uid) or info
        if info.summary.get("status") == "queued" and not self.home.is_local:
            # It was handed back, or waits for the clock.
            self.queue.defer(info, fold_run(store, info).queued or RunQueued(), urgent=True)

    async def _attend(self, info: RunInfo, lost: int) -> None:
        run, base, taker = RunState(), None, ""
        for record in self.queue.store.records(info):
            run.evolve(record)
            if isinstance(event := record.event, FilesBased):
                base = event
            elif isinstance(event, RunNoted) and event.text.startswith(_TAKEN):
                taker = event.text
        due = run.due_at
        # A job too many may come at any time, and must not wake a run that sleeps.
        if due is None or not run.queued or (due and datetime.fromisoformat(due) > clock.now()):
            return
        self.outbox.expect(info, run, self._environ_of(info.uid))
        if lost >= TRIES:
            advice = f"`playbill submit --resume {run.id}` tries again."
            await self._fail(info, f"The run has lost its worker {lost} times. {advice}")
            return
        if (handover := await self._handover(info, run)) is None or await self._is_spent(info, run):
            return
        machine = taker.removeprefix(_TAKEN).rpartition(", process ")[0] or self.machine
        taken = f"{_TAKEN}{self.machine}, process {os.getpid()}."
        if not (run.wakes_at and taker == taken):
            self.say(f"{run.id}: {'taken over' if run.status == 'running' else 'started'}")
        try:
            workspace = await self._provide(info, run.queued.source, base, machine)
            if workspace is None:
                return
            options = self._options(run, workspace.folder, handover)
            if notes := [*([taken] if taken != taker else []), *workspace.notes]:
                async with amend(self.queue.store, info, self.home) as journal:
                    journal.append(HOST, *map(RunNoted, notes))
            driver = RunDriver(None, options, signal=self.stopping, by_worker=True)
            ended = await run_for_caller(driver.run, apart=False)
        except UsageError as error:
            await self._fail(info, str(error))
            return
        summary = (self.queue.store.run(info.uid) or info).summary
        if summary["status"] == "queued" and not self.stopping.aborted:
            if summary["wakes_at"] and not run.wakes_at:
                self.say(f"{run.id}: waits until {moment(summary['wakes_at'])}")
            return
        reason = ended.failure.message if ended.failure else ended.reason
        cost = ended.snapshot.usage.cost
        facts = f"{ended.outcome}, {money(cost)}" if cost else ended.outcome
        self.say(f"{run.id}: {facts}{': ' * bool(reason)}{reason}")
        tidy = self.tidy and ended.outcome == RunOutcome.SUCCESS
        if why := tidy and clones.remove(workspace.folder, self.home, self.queue.store, info):
            self.say(f"{run.id}: {why}")

    async def _handover(self, info: RunInfo, run: RunState) -> Handover | None:
        """The first environment on offer that is like the run's own. With none, the run waits."""
        if self.desk is None:
            return Handover({**os.environ})
        offers = self.desk.offers(run.uid)
        for offer in offers:
            if not differences(run.settings, offer.environ, self.home):
                self.desk.keep(run.uid, offer)
                return offer
        self.desk.forget(run.uid)
        other = differences(run.settings, offers[0].environ, self.home)
        await self._park(info, self.home.worded(f"{other} {way_out(run.id)}"))
        return None

    async def _is_spent(self, info: RunInfo, run: RunState) -> bool:
        """A run of a batch at its cap is parked before it gets a folder, if it has not begun."""
        if run.epoch > 1 or not batch_cost.is_capped(run):
            return False
        if reason := batch_cost.over_cap(batch_cost.count_batch(self.queue.store, run)):
            await self._park(info, reason, BATCH_COST)
        return bool(reason)

    async def _park(self, info: RunInfo, reason: str, option: str = "") -> None:
        async with amend(self.queue.store, info, self.home) as journal:
            if option:
                withdraw_requests(journal)
                journal.append(HOST, budget_request(journal.run, reason, option))
            journal.append(HOST, RunFinished(RunOutcome.WAITING, reason=reason))
        self.say(f"{info.id}: waiting: {reason}")

    async def _provide(
        self, info: RunInfo, source: str, base: FilesBased | None, last_machine: str
    ) -> workspaces.Workspace | None:
        """None if the worker is told to stop first."""
        store, moved = self.queue.store, last_machine != self.machine
        with until_aborted(self.stopping):
            found = await workspaces.provide(store, info, source, base, self.home, moved=moved)
            return None if self.stopping.aborted else found
        return None

    def _options(self, run: RunState, folder: Path, handover: Handover) -> ProgramInput:
        """The worker's settings, and the clone's, may narrow what was submitted: never widen it."""
        answers, environ = {**self.answers, **handover.answers}, handover.environ
        options = ProgramInput(
            folder, resume=run.id, home=self.home, answers=answers, environ=environ
        )
        local = SettingsResolver(ProgramInput(), self.home, environ).asked(folder)
        binding = None if run.settings.binding.model else local.binding
        if binding and run.settings.binding.base_url:
            binding = evolve(binding, base_url=run.settings.binding.base_url)
        options = evolve(options, notify=self.notify)
        return evolve(options, binding=binding, deny=local.rules.deny, sandbox=local.sandbox)

    async def _fail(self, info: RunInfo, message: str) -> None:
        await end_orphans(info.uid)
        async with amend(self.queue.store, info, self.home) as journal:
            withdraw_requests(journal)
            failure = Failure(None, journal.run.seq, message)
            journal.append(HOST, RunFinished(RunOutcome.FAILED, failure, message))
        self.say(f"{info.id}: failed: {journal.run.reason}")
