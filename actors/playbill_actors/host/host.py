"""The host of one run: it builds the run's services, starts its work, and logs how it ends."""

import traceback
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING

import trio
from attrs import evolve

from playbill_actors.agent.budgets import budget_request, used_up
from playbill_actors.agent.entry import Agents
from playbill_actors.config.python_tools import python_tools
from playbill_actors.credentials.keys import RunKeys
from playbill_actors.host.broker import Answerer, Broker
from playbill_actors.host.commands import Dispatcher
from playbill_actors.host.intake import Intake
from playbill_actors.host.stopping import Stopping, rest_until
from playbill_actors.host.work import catch_up, do_work, prepare_folder
from playbill_actors.protocol.port import FrontendPort
from playbill_actors.runs.holding import HeldRun, sign
from playbill_actors.runs.variables import models_ahead
from playbill_actors.runtime.actor import cause_of
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.services import InLoop, ToolServices
from playbill_actors.triggers.keeping import Triggers
from playbill_actors.workspace.recorder import Recorder
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError
from playbill_events.run import (
    HANDED_BACK,
    ActorCrashed,
    Failure,
    RunFinished,
    RunOutcome,
)
from playbill_projections.policy import ceiling

if TYPE_CHECKING:
    from playbill_actors.host.forge_thread import ForgeThread

FAREWELL = 10.0
"""Seconds that frontends get to read the last events."""

LAST_HOOKS = 5.0
"""Seconds that the hooks of an aborted run's end get."""


class Host:
    """Runs one held run in this process, until it ends, parks or is stopped.

    It is no `Actor`: what it does depends on people and clocks, so replay does not check it.
    """

    def __init__(
        self,
        held_run: HeldRun,
        keys: RunKeys,
        answerer: Answerer | None,
        frontends: Sequence[FrontendPort],
        watchers: Sequence[FrontendPort],
        in_callers_loop: InLoop,
    ) -> None:
        self._held, self._keys, self._in_callers_loop = held_run, keys, in_callers_loop
        self._journal, self._folds = held_run.journal, held_run.folds
        run = self._folds.run
        earlier = run.trial.answers if run.trial and not run.imported else {}
        answers = {**earlier, **held_run.options.answers}
        self._broker = Broker(self._journal, held_run.secrets, answers, answerer)
        self._stopping = Stopping(held_run, self._broker, self.stop)
        self._intake = Intake(held_run, self._broker, self._stopping, frontends, watchers)
        self._files = Recorder(self._journal, self._folds.files, held_run.secrets, held_run.home)
        self._working = trio.CancelScope()
        self._forge_thread: ForgeThread | None = None
        self._hooked: RunContext | None = None
        """The context of a run that has got as far as its work, if it has hooks."""
        self._last_hooks: trio.CancelScope | None = None

    def stop(self, ending: RunFinished) -> None:
        """End the run with this, unless it is ending already."""
        self._stopping.ending = self._stopping.ending or ending
        self._working.cancel()
        if self._last_hooks:
            self._last_hooks.cancel()

    async def run(self) -> None:
        """Work until the run stops, log how, and release it. Raises if the store fails."""
        failure: PlaybillError | None = None
        await self._journal.flush()
        async with trio.open_nursery() as ports:
            for link in self._intake.frontends.links:
                ports.start_soon(self._intake.serve, link)
            try:
                if self._journal.run.seq >= self._held.first_seq:
                    await self._work_and_finish()
            except PlaybillError as error:
                failure = error
            finally:
                self._intake.refuse_the_rest()
                self._held.leases.close()
                self._journal.close()
            ports.cancel_scope.deadline = trio.current_time() + FAREWELL
        if failure:
            raise failure

    async def _work_and_finish(self) -> None:
        try:
            with self._working:
                async with trio.open_nursery() as nursery:
                    await self._work(nursery)
        except ExceptionGroup as group:
            self._stopping.ending, self._stopping.requeued = self._log_crash(group), None
        except BaseException:
            self._stopping.ending = self._stopping.ending or RunFinished(
                RunOutcome.ABORTED, reason="cancelled"
            )
            with trio.CancelScope(shield=True), suppress(PlaybillError):
                await self._finish()
            raise
        with trio.CancelScope(shield=True):
            await self._finish()

    async def _work(self, nursery: trio.Nursery) -> None:
        held_run = self._held
        context = RunContext(
            self._journal,
            held_run.secrets,
            self._files,
            held_run.home,
            held_run.environ,
            self._keys,
            self._intake.post.send,
            nursery,
            held_run.options.mcp_servers,
            sign_ins=held_run.sign_ins,
            refuses=self._broker.refuses,
            has_answers=bool(held_run.options.answers),
            halted=lambda: self._stopping.leaving is not None,
            models_ahead=cache(partial(models_ahead, self._folds)),
            named_secrets=lambda: self._folds.program.secrecy.granted,
        )
        states = self._folds.agent_states
        triggers = Triggers(context, states.background)
        functions = python_tools(held_run.options.extra_tools)
        tools = ToolServices(context, triggers, functions, self._in_callers_loop)
        agents = Agents(context, states, tools)
        nursery.start_soon(self._journal.keep_flushing)
        nursery.start_soon(self._keep_time)
        nursery.start_soon(self._keys.keep_fresh)
        await self._files.arrive()
        if held_run.first_seq > 1:
            await catch_up(context, held_run)
        if context.run.forge.in_use or context.run.forge.unsettled:
            await self._join_forge_thread(context, nursery)
        dispatcher = Dispatcher(context, self._folds, triggers)
        await self._intake.start(
            dispatcher, nursery, partial(rest_until, self._folds, context, tools)
        )
        if failed := await prepare_folder(context):
            self.stop(failed)
            return
        if context.run.settings.hooks or self._folds.hooks.running:
            from playbill_actors.host.hooks import run_start_hooks

            self._hooked = context
            await run_start_hooks(context, self._folds)
        nursery.start_soon(agents.keep_background)
        ending = await do_work(context, held_run, agents)
        await triggers.settle()
        self.stop(ending)

    async def _join_forge_thread(self, context: RunContext, nursery: trio.Nursery) -> None:
        from playbill_actors.forge.errand import Sender
        from playbill_actors.host.forge_thread import ForgeThread

        self._forge_thread = ForgeThread(Sender.of(context), self._broker)
        await self._forge_thread.catch_up()
        nursery.start_soon(self._forge_thread.attend)

    async def _finish(self) -> None:
        held_run, ending, requeued = self._held, self._stopping.ending, self._stopping.requeued
        assert ending
        waits = ending.outcome == RunOutcome.WAITING
        self._broker.withdraw([each.id for each in self._stopping.answerable_later if waits])
        if writer := self._folds.files.writes.writer:
            await self._files.catch_up(writer)
        if self._hooked and not (waits or requeued or ending.reason == HANDED_BACK):
            await self._run_end_hooks(self._hooked, ending)
        await self._files.leave(done=ending.outcome == RunOutcome.SUCCESS)
        if self._forge_thread:
            await self._forge_thread.post([] if requeued else [*self._journal.run.pending])
        if self._journal.run.forge.read and not waits:
            from playbill_actors.forge.pull_folders import clear_away

            await trio.to_thread.run_sync(clear_away, held_run.home, self._journal.run)
        self._journal.append(HOST, requeued or ending)
        sign(self._journal, held_run.home, held_run.environ)
        if ending.reason == HANDED_BACK and (queued := self._journal.run.queued):
            self._journal.append(HOST, evolve(queued, not_before=""))
            sign(self._journal, held_run.home, held_run.environ)
        await self._journal.flush()

    async def _run_end_hooks(self, context: RunContext, ending: RunFinished) -> None:
        """A run that is being aborted gives them little time, and a further `stop` ends them."""
        from playbill_actors.host.hooks import run_end_hooks

        async with trio.open_nursery() as nursery:
            self._last_hooks = nursery.cancel_scope
            if ending.outcome == RunOutcome.ABORTED:
                nursery.cancel_scope.relative_deadline = LAST_HOOKS
            await run_end_hooks(evolve(context, nursery=nursery), self._folds, ending)
            nursery.cancel_scope.cancel()

    def _log_crash(self, group: ExceptionGroup[Exception]) -> RunFinished:
        error, path = cause_of(group)
        message = str(error)
        if not isinstance(error, PlaybillError):
            message = f"Playbill crashed: {type(error).__name__}: {error}"
        self._journal.append(
            path, ActorCrashed(message, "".join(traceback.format_exception(error)))
        )
        step = None if path == HOST else path
        return RunFinished(RunOutcome.FAILED, Failure(step, self._journal.run.seq, message))

    async def _keep_time(self) -> None:
        run = self._journal.run
        limit, policy = run.settings.budget.seconds, ""
        top = ceiling(run.settings.policies, "--timeout")
        before = 0.0
        if top and (limit is None or top.amount - run.before_fork.seconds <= limit):
            limit, policy, before = top.amount, top.file, run.before_fork.seconds
        if limit is not None:
            await trio.sleep(max(limit - before - run.seconds, 0))
            seconds = "1 second" if limit == 1 else f"{limit:g} seconds"
            what = f"budget of {seconds}"
            reason, *way = used_up("run", what, "--timeout", policy, forked=before > 0)
            self._journal.append(HOST, budget_request(run, reason, *way))
            self.stop(RunFinished(RunOutcome.WAITING, reason=reason))
