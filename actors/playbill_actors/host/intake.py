"""Takes a run's commands, from its frontends and its inbox, and obeys them in order."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

import trio
from attrs import evolve

from playbill_actors.commands.names import command_in
from playbill_actors.host.broker import Broker
from playbill_actors.host.commands import Dispatcher
from playbill_actors.host.frontend_queue import FrontendQueue, LocalLink, is_patient, steers
from playbill_actors.host.meaning import LeaveRunning, Suspend, take_letter, with_attachments
from playbill_actors.host.replies import granted_for_good
from playbill_actors.host.stopping import Stopping
from playbill_actors.protocol import frames
from playbill_actors.protocol.port import FrontendPort, Refused
from playbill_actors.runs.holding import HeldRun
from playbill_actors.runs.settings import check_images
from playbill_actors.runtime.mailboxes import MAILBOX, Asked
from playbill_events.base import HOST
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_events.run import RunConfigured, RunFinished, RunNoted, RunOutcome

TICK = 0.2
"""Seconds between looks at the inbox and the clock."""

CROWD = 50
"""With so many runs in a process, looking would cost more than working, so each looks less."""


@frozen
class _Commanded:
    """A frontend's command. The sender waits on `verdict`, which is None if it was obeyed."""

    command: frames.Command
    source: str
    verdict: trio.MemorySendChannel[PlaybillError | None]


@frozen
class _Left:
    """A frontend has given up its place."""

    port: FrontendPort


_Message: TypeAlias = Asked | _Commanded | _Left


class Intake:
    """The host's mailbox."""

    def __init__(
        self,
        held_run: HeldRun,
        broker: Broker,
        stopping: Stopping,
        frontends: Sequence[FrontendPort],
        watchers: Sequence[FrontendPort],
    ) -> None:
        self._held, self._broker, self._stopping = held_run, broker, stopping
        self._journal, self._folds = held_run.journal, held_run.folds
        self.post, self._mailbox = trio.open_memory_channel[_Message](MAILBOX)
        self.frontends = FrontendQueue(
            self._journal,
            self._folds.transcript,
            self._folds.steps,
            broker,
            self._deliver,
            self._let_go,
            frontends,
            watchers,
        )
        self._in_order: deque[_Commanded | _Left] = deque()
        """Bounded by its senders, each of which waits for its verdict."""

    async def start(
        self, dispatcher: Dispatcher, nursery: trio.Nursery, rest_until: Callable[[], str]
    ) -> None:
        """Obey what came while the run was stopped, then go on listening in `nursery`."""
        self._dispatcher, self._nursery, self._rest_until = dispatcher, nursery, rest_until
        if self._held.first_seq > 1:
            await self._read_inbox()
        nursery.start_soon(self._receive)
        nursery.start_soon(self._tick)

    async def serve(self, link: LocalLink) -> None:
        """Run a frontend. Its failure is a warning, and the next in line takes over."""
        try:
            await link.port.serve(link)
        except Exception as error:
            if not self._stopping.ending:
                why = str(error) if isinstance(error, OSError | PlaybillError) else repr(error)
                text = f"A frontend has failed ({link.port.name}): {why.rstrip('.')}."
                self._journal.append(HOST, RunNoted(text, "warning"))
        await self._let_go(link.port)

    async def _let_go(self, port: FrontendPort) -> None:
        with suppress(trio.BrokenResourceError):
            await self.post.send(_Left(port))

    async def _deliver(self, command: frames.Command, source: str) -> None:
        verdict, verdicts = trio.open_memory_channel[PlaybillError | None](1)
        try:
            await self.post.send(_Commanded(command, source, verdict))
            refusal = await verdicts.receive()
        except (trio.BrokenResourceError, trio.EndOfChannel):
            refusal = Refused(f"Run {self._journal.info.id} has stopped.")
        if refusal:
            raise Refused(str(refusal))
        await self._journal.flush()

    def refuse_the_rest(self) -> None:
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
                    self._broker.ask(message, self._nursery)
                case _Commanded(frames.Cancel() | frames.Abort() | frames.Reply()):
                    self._answer(message)
                case _:
                    self._in_order.append(message)
                    if len(self._in_order) == 1:
                        self._nursery.start_soon(self._take_in_order)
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
            try:
                self._obey(message.command, message.source)
                message.verdict.send_nowait(None)
            except PlaybillError as refusal:
                message.verdict.send_nowait(refusal)

    def _obey(self, command: frames.Command, source: str) -> None:
        """Log what a command means, with no checkpoint, or raise why not."""
        run = self._journal.run
        if self._stopping.ending and not isinstance(command, frames.Abort | frames.Shutdown):
            raise Refused(f"Run {self._journal.info.id} has stopped.")
        if isinstance(command, frames.Submit):
            check_images(run.settings, command.images)
        match command:
            case frames.Submit(text) if command_in(text):
                self._dispatcher.obey(text, source)
            case frames.Submit() if self._dispatcher.calls_a_file(command):
                # Its `@files` are read by the agent, under the rules.
                self._broker.log(command, source)
            case frames.Submit(text, images):
                if not text.strip() and not images:
                    raise Refused("There is nothing in that message.")
                whole = with_attachments(command, run.settings.workspace, run.settings.policies)
                self._broker.log(whole, source)
            case frames.Inject():
                self._broker.log(command, source)
            case frames.Reply():
                grants = granted_for_good(run, command)
                self._broker.log(command, source)
                self._dispatcher.always_allow(grants, command.by or source)
            case frames.Cancel():
                self._nursery.start_soon(self._interrupt, source)
            case LeaveRunning():
                self._stopping.leaving, self._broker.suspended = command, True
                for port in self.frontends.waiting:
                    self._leave(port)
            case frames.Shutdown():
                self._broker.suspended |= isinstance(command, Suspend)
                for port in self.frontends.waiting:
                    self._leave(port)
                self._nursery.start_soon(self._stopping.stop_after_grace)
            case frames.Abort(reason):
                self._stopping.stop(RunFinished(RunOutcome.ABORTED, reason=reason))

    async def _interrupt(self, by: str) -> None:
        self._dispatcher.cancel_commands()
        for path, agent in list(self._folds.agent_states.active.items()):
            if not agent.parent:
                with trio.move_on_after(5):
                    await self._journal.mailboxes.interrupt(path, by)

    def _leave(self, port: FrontendPort) -> None:
        if not any(port is other for other in self.frontends.waiting):
            return
        self.frontends.leave(port)
        settings = self._journal.run.settings
        if settings.listening and not any(map(steers, self.frontends.waiting)):
            quiet = evolve(settings, listening=False, attended=False)
            self._journal.append(HOST, RunConfigured(quiet, f"{port.name} left"))

    async def _read_inbox(self) -> None:
        journal = self._journal
        for letter in await trio.to_thread.run_sync(journal.store.inbox, journal.info.uid):
            if self._stopping.ending:
                break
            take_letter(journal, letter, self._obey)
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
            if overdue and (port := self.frontends.live) and is_patient(port):
                self._time_out(port)
            self._park_if_stuck()

    def _time_out(self, port: FrontendPort) -> None:
        if not self._folds.at_rest:
            for request in self._broker.offered:
                self._stopping.explain_staying(request)
            return
        self._journal.append(HOST, RunNoted(f"Nobody came to the {port.name} in time."))
        if len(self.frontends.waiting) == 1:
            self._broker.park_offered()
        self._leave(port)

    def _park_if_stuck(self) -> None:
        quiet = not self._in_order and self._dispatcher.settled.is_set()
        self._stopping.park_if_stuck(self._rest_until, quiet=quiet)
