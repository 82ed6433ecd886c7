"""The host of one run: it takes every command, in order, and decides when the run stops."""

import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import trio
from attrs import evolve, frozen

from playbill_actors.agent.entry import Agents
from playbill_actors.credentials.keys import RunKeys
from playbill_actors.host.broker import Answerer, Broker
from playbill_actors.host.commands import Dispatcher
from playbill_actors.host.frontend_queue import FrontendQueue, LocalLink, is_patient, steers
from playbill_actors.host.work import catch_up, do_work
from playbill_actors.protocol import frames, wire
from playbill_actors.protocol.port import FrontendPort, Refused
from playbill_actors.runs.holding import HeldRun, sign
from playbill_actors.runs.opening import new_id
from playbill_actors.runtime.actor import Crash
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.mailboxes import MAILBOX
from playbill_actors.runtime.messages import Asked
from playbill_actors.tools.services import ToolServices
from playbill_actors.triggers.keeping import Triggers
from playbill_actors.workspace.recorder import Recorder
from playbill_events.base import HOST
from playbill_events.errors import Fenced, PlaybillError, StoreError
from playbill_events.requests import Question, RequestOpened
from playbill_events.run import (
    HANDED_BACK,
    ActorCrashed,
    Failure,
    InputReceived,
    RunConfigured,
    RunFinished,
    RunNoted,
    RunOutcome,
)

TICK = 0.2
"""Seconds between looks at the inbox and the clock."""

CROWD = 50
"""With so many runs in a process, looking would cost more than working, so each looks less."""

SHUTDOWN_GRACE = 3.0
"""Seconds that work under way gets after a `shutdown`."""

FAREWELL = 10.0
"""Seconds that frontends get to read the last events."""


@frozen
class _Commanded:
    command: frames.Command
    source: str
    verdict: trio.MemorySendChannel[PlaybillError | None]


@frozen
class _Left:
    port: FrontendPort


_Message: TypeAlias = Asked | _Commanded | _Left


class Host:
    def __init__(
        self,
        held_run: HeldRun,
        keys: RunKeys,
        answerer: Answerer | None,
        frontends: Sequence[FrontendPort],
        watchers: Sequence[FrontendPort],
    ) -> None:
        self._held, self._keys = held_run, keys
        self._journal, self._folds = held_run.journal, held_run.folds
        self._post, self._mailbox = trio.open_memory_channel[_Message](MAILBOX)
        self._broker = Broker(self._journal, held_run.secrets, held_run.options.answers, answerer)
        self._frontends = FrontendQueue(
            self._journal,
            self._folds.transcript,
            self._folds.steps,
            self._broker,
            self._deliver,
            self._let_go,
            frontends,
            watchers,
        )
        self._files = Recorder(self._journal, self._folds.files, held_run.secrets, held_run.home)
        self._in_order: deque[_Commanded | _Left] = deque()
        """Bounded by its senders, each of which waits for its verdict."""
        self._working = trio.CancelScope()
        self._ending: RunFinished | None = None

    def stop(self, ending: RunFinished) -> None:
        """End the run with this, unless it is ending already."""
        self._ending = self._ending or ending
        self._working.cancel()

    async def run(self) -> None:
        """Work until the run stops, log how, and release it. Raises if the store fails."""
        failure: PlaybillError | None = None
        await self._journal.flush()
        async with trio.open_nursery() as ports:
            for link in self._frontends.links:
                ports.start_soon(self._serve, link)
            try:
                if self._journal.run.seq >= self._held.first_seq:
                    await self._work_and_finish()
            except PlaybillError as error:
                failure = error
            finally:
                self._refuse_the_rest()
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
            self._ending = self._log_crash(group)
        except BaseException:
            self._ending = self._ending or RunFinished(RunOutcome.ABORTED, reason="cancelled")
            with trio.CancelScope(shield=True), suppress(PlaybillError):
                await self._finish()
            raise
        with trio.CancelScope(shield=True):
            await self._finish()

    async def _work(self, nursery: trio.Nursery) -> None:
        held_run = self._held
        self._context = context = RunContext(
            self._journal,
            held_run.secrets,
            self._files,
            held_run.home,
            held_run.environ,
            self._keys,
            self._post.send,
            nursery,
            held_run.options.mcp_servers,
        )
        states = self._folds.agent_states
        triggers = Triggers(context, states.background)
        agents = Agents(context, states, ToolServices(context, triggers))
        self._dispatcher = Dispatcher(context, self._folds, triggers)
        nursery.start_soon(self._journal.keep_flushing)
        nursery.start_soon(self._keep_time)
        nursery.start_soon(self._keys.keep_fresh)
        if held_run.first_seq > 1:
            await catch_up(context, held_run)
            await self._read_inbox()
        nursery.start_soon(self._receive)
        nursery.start_soon(self._tick)
        nursery.start_soon(agents.keep_background)
        ending = await do_work(context, held_run, agents)
        await triggers.settle()
        self.stop(ending)

    async def _finish(self) -> None:
        held_run, ending = self._held, self._ending
        assert ending
        self._broker.withdraw(keep_parked=ending.outcome == RunOutcome.WAITING)
        if writer := self._folds.writing:
            await self._files.catch_up(writer)
        workspace = Path(self._journal.run.settings.workspace)
        if workspace.is_relative_to(held_run.home.data.resolve()):
            from playbill_actors.workspace.worktrees import leave_branch

            if note := await trio.to_thread.run_sync(leave_branch, workspace, held_run.home):
                self._journal.append(HOST, RunNoted(note))
        self._journal.append(HOST, ending)
        sign(self._journal, held_run.home, held_run.environ)
        if ending.reason == HANDED_BACK and (queued := self._journal.run.queued):
            self._journal.append(HOST, queued)
            sign(self._journal, held_run.home, held_run.environ)
        await self._journal.flush()

    def _log_crash(self, group: ExceptionGroup[Exception]) -> RunFinished:
        path = HOST
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup | Crash):
            if isinstance(error, Crash):
                path, error = error.path, error.__cause__ or Exception()
            else:
                error = error.exceptions[0]
        if isinstance(error, StoreError | Fenced):
            raise error from None
        message = str(error)
        if not isinstance(error, PlaybillError):
            message = f"Playbill crashed: {type(error).__name__}: {error}"
        self._journal.append(
            path, ActorCrashed(message, "".join(traceback.format_exception(error)))
        )
        step = None if path == HOST else path
        return RunFinished(RunOutcome.FAILED, Failure(step, self._journal.run.seq, message))

    async def _serve(self, link: LocalLink) -> None:
        try:
            await link.port.serve(link)
        except Exception as error:
            if not self._ending:
                why = str(error) if isinstance(error, OSError | PlaybillError) else repr(error)
                text = f"A frontend has failed ({link.port.name}): {why.rstrip('.')}."
                self._journal.append(HOST, RunNoted(text, "warning"))
        await self._let_go(link.port)

    async def _let_go(self, port: FrontendPort) -> None:
        with suppress(trio.BrokenResourceError):
            await self._post.send(_Left(port))

    async def _deliver(self, command: frames.Command, source: str) -> None:
        verdict, verdicts = trio.open_memory_channel[PlaybillError | None](1)
        try:
            await self._post.send(_Commanded(command, source, verdict))
            refusal = await verdicts.receive()
        except (trio.BrokenResourceError, trio.EndOfChannel):
            refusal = Refused(f"Run {self._journal.info.id} has stopped.")
        if refusal:
            raise Refused(str(refusal))
        await self._journal.flush()

    def _refuse_the_rest(self) -> None:
        with self._mailbox, suppress(trio.WouldBlock):
            while True:
                if isinstance(message := self._mailbox.receive_nowait(), _Commanded):
                    self._in_order.append(message)
        for unheard in self._in_order:
            if isinstance(unheard, _Commanded):
                unheard.verdict.close()

    async def _receive(self) -> None:
        async for message in self._mailbox:
            match message:
                case Asked():
                    self._broker.ask(message, self._context.nursery)
                case _Commanded(frames.Cancel() | frames.Abort() | frames.Reply()):
                    self._answer(message)
                case _:
                    self._in_order.append(message)
                    if len(self._in_order) == 1:
                        self._context.nursery.start_soon(self._take_in_order)
            self._park_if_stuck()

    async def _take_in_order(self) -> None:
        """Input, and the end of it, waits behind a slow command such as `!make`."""
        while self._in_order:
            await self._dispatcher.settled.wait()
            message = self._in_order[0]
            if isinstance(message, _Left):
                self._leave(message.port)
            else:
                self._answer(message)
            self._in_order.popleft()
        self._park_if_stuck()

    def _answer(self, message: _Commanded) -> None:
        with message.verdict:
            message.verdict.send_nowait(self._obey(message.command, message.source))

    def _obey(self, command: frames.Command, source: str) -> PlaybillError | None:
        """Log what a command means, with no checkpoint, or return why not."""
        if self._ending and not isinstance(command, frames.Abort | frames.Shutdown):
            return Refused(f"Run {self._journal.info.id} has stopped.")
        try:
            match command:
                case frames.Submit():
                    self._dispatcher.submit(command, source)
                case frames.Inject(text):
                    self._journal.append(HOST, InputReceived(new_id(), text, "inject", (), source))
                case frames.Reply():
                    request = self._broker.answer(command, source)
                    if command.always and command.answer not in (False, {"allow": False}):
                        self._dispatcher.always_allow(request.always, command.by or source)
                case frames.Cancel():
                    self._context.nursery.start_soon(self._interrupt, source)
                case frames.Shutdown():
                    for port in self._frontends.waiting:
                        self._leave(port)
                    self._context.nursery.start_soon(self._stop_after_grace)
                case frames.Abort(reason):
                    self.stop(RunFinished(RunOutcome.ABORTED, reason=reason))
        except PlaybillError as error:
            return error
        return None

    async def _interrupt(self, by: str) -> None:
        self._dispatcher.cancel_commands()
        for path, agent in list(self._folds.agent_states.active.items()):
            if not agent.parent:
                with trio.move_on_after(5):
                    await self._journal.mailboxes.interrupt(path, by)

    async def _stop_after_grace(self) -> None:
        await trio.sleep(SHUTDOWN_GRACE)
        self.stop(RunFinished(RunOutcome.ABORTED, reason="shutdown"))

    def _leave(self, port: FrontendPort) -> None:
        if not any(port is other for other in self._frontends.waiting):
            return
        self._frontends.leave(port)
        settings = self._journal.run.settings
        if settings.listening and not any(map(steers, self._frontends.waiting)):
            quiet = evolve(settings, listening=False, attended=False)
            self._journal.append(HOST, RunConfigured(quiet, f"{port.name} left"))

    async def _read_inbox(self) -> None:
        journal = self._journal
        for letter in await trio.to_thread.run_sync(journal.store.inbox, journal.info.uid):
            if self._ending:
                break
            command, source = wire.parse_command(letter.body["command"]), letter.body["source"]
            if refusal := self._obey(command, source):
                journal.append(HOST, RunNoted(f"Refused, from {source}: {refusal}", "warning"))
            journal.consume(letter.id)
        await journal.flush()

    async def _tick(self) -> None:
        journal = self._journal
        seq, since = journal.run.seq, trio.current_time()
        while True:
            await trio.sleep(TICK * (1 + journal.store.users // CROWD))
            if journal.store.has_mail(journal.info.uid):
                await self._read_inbox()
            self._broker.tidy()
            if journal.run.seq != seq:
                seq, since = journal.run.seq, trio.current_time()
            overdue = trio.current_time() - since > self._held.options.control_timeout
            if (
                overdue
                and (port := self._frontends.live)
                and is_patient(port)
                and self._folds.at_rest
            ):
                journal.append(HOST, RunNoted(f"Nobody came to the {port.name} in time."))
                self._leave(port)
            self._park_if_stuck()

    def _park_if_stuck(self) -> None:
        parked = self._broker.parked
        if parked and not self._broker.busy and self._folds.at_rest:
            self.stop(RunFinished(RunOutcome.WAITING, reason=parked[0].questions[0].prompt))

    async def _keep_time(self) -> None:
        run = self._journal.run
        if (limit := run.settings.budget.seconds) is not None:
            await trio.sleep(max(limit - run.seconds, 0))
            seconds = "1 second" if limit == 1 else f"{limit:g} seconds"
            reason = f"The run has used its budget of {seconds} (--timeout)."
            question = Question("budget", reason, "confirm")
            self._journal.append(
                HOST, RequestOpened(run.next_request_id, "budget", (question,), True)
            )
            self.stop(RunFinished(RunOutcome.WAITING, reason=reason))
