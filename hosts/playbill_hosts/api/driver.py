"""Takes one run from its options to its outcome. Every way in to Playbill ends up here."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import trio
from attrs import evolve

from playbill_actors.config.python_tools import naming
from playbill_actors.credentials.keys import RunKeys
from playbill_actors.host.frontend_queue import is_patient, steers
from playbill_actors.host.host import Host
from playbill_actors.protocol.port import FrontendPort
from playbill_actors.runs.holding import HeldRun, hold_run, surroundings
from playbill_actors.runs.opening import FrontendPresence
from playbill_actors.runs.options import ProgramInput
from playbill_actors.secrets.known import Secrets
from playbill_events.agent import AgentPrompted
from playbill_events.base import Record
from playbill_events.classes import frozen
from playbill_events.run import RunFinished, RunOutcome
from playbill_hosts.api.abort import AbortSignal, on_abort
from playbill_hosts.api.answerers import CallerAnswers, Interaction, Workflow
from playbill_hosts.api.callers import Caller
from playbill_hosts.api.indexing import index_as_written
from playbill_hosts.api.results import ProgramOutcome, program_outcome
from playbill_hosts.notices.following import Notifier, vet_urls

Observer: TypeAlias = Callable[[list[Record]], None]
"""A plain function that is given every new record, in batches. It may be slow."""

BATCH_SECONDS = 0.05
"""The least time between two batches, each of which costs a trip to another thread."""


@frozen
class _Credentials:
    """A caller's provider, whose methods run where the caller expects them to."""

    provider: Any
    caller: Caller

    def __getattr__(self, name: str) -> Callable[[str], Awaitable[Any]]:
        return partial(self.caller.ask, getattr(self.provider, name))


@frozen
class RunDriver:
    """Takes a run's lease, finds its keys, and runs its host until the run stops."""

    program: str | AgentPrompted | None
    options: ProgramInput
    credentials: Any = None
    interaction: Interaction | None = None
    workflow: Workflow | None = None
    observer: Observer | None = None
    signal: AbortSignal | None = None
    frontends: Sequence[FrontendPort] = ()
    watchers: Sequence[FrontendPort] = ()
    by_worker: bool = False

    async def run(self, caller: Caller, cancelled: AbortSignal) -> ProgramOutcome:
        with naming(self.options.extra_tools):
            return await self._run(caller, cancelled)

    async def _run(self, caller: Caller, cancelled: AbortSignal) -> ProgramOutcome:
        provider: Any = self.credentials and _Credentials(self.credentials, caller)
        secrets, options = Secrets(), self.options
        home, environ = surroundings(options)
        await vet_urls(options, secrets, check=not self.by_worker)
        keys_for = partial(RunKeys, provider, environ=environ, home=home, secrets=secrets)
        keys = keys_for(Path(self.program).stem) if isinstance(self.program, str) else None
        if keys and (named := await keys.named_secrets()):
            options = evolve(options, flags={**options.flags, "credentials": named})
        steering = [port for port in self.frontends if steers(port)]
        attended = not all(map(is_patient, steering))
        presence = FrontendPresence(
            bool(steering), attended, provider is not None, self.by_worker, works_here=True
        )
        shown = bool(self.frontends or self.watchers)
        async with hold_run(self.program, options, presence, secrets, shown=shown) as held_run:
            if keys is None:
                # Only the log knows which program is being resumed.
                keys = keys_for(held_run.folds.run.program)
                await keys.named_secrets()
            answerer = CallerAnswers(caller, self.interaction, self.workflow)
            host = Host(held_run, keys, answerer, self.frontends, self.watchers, caller.run_tool)
            notifier = Notifier(held_run)
            await notifier.begin()
            await self._host(host, held_run, notifier, caller, cancelled)
            if not self.by_worker:
                await notifier.finish()
            return program_outcome(held_run.folds)

    async def _host(
        self,
        host: Host,
        held_run: HeldRun,
        notifier: Notifier,
        caller: Caller,
        cancelled: AbortSignal,
    ) -> None:
        token = trio.lowlevel.current_trio_token()

        def stop(reason: str) -> None:
            host.stop(RunFinished(RunOutcome.ABORTED, reason=reason))

        failure, indexing, ended = None, trio.CancelScope(), trio.Event()
        with ExitStack() as listening:
            for signal in filter(None, (self.signal, cancelled)):
                listening.enter_context(on_abort(signal, lambda r: token.run_sync_soon(stop, r)))
                if signal.reason is not None:
                    stop(signal.reason)
            async with trio.open_nursery() as nursery:
                if self.observer:
                    nursery.start_soon(_observe, held_run, self.observer, caller, ended)
                nursery.start_soon(notifier.follow)
                nursery.start_soon(index_as_written, held_run.journal, indexing)
                try:
                    await host.run()
                except Exception as error:
                    # Raised outside the nursery, so that the caller is not handed a group.
                    failure = error
                finally:
                    held_run.journal.close()
                    ended.set()
                    notifier.following.cancel()
                    indexing.cancel()
        if failure:
            raise failure


async def _observe(
    held_run: HeldRun, observer: Observer, caller: Caller, ended: trio.Event
) -> None:
    journal, after = held_run.journal, held_run.first_seq - 1
    while records := await journal.read(after):
        await caller.notify(partial(observer, records))
        after = records[-1].seq
        if journal.durable - after < 100:
            with trio.move_on_after(BATCH_SECONDS):
                await ended.wait()
