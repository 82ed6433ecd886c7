"""The frontends of a run: the first in line answers, the rest wait their turn or watch."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

from playbill_actors.host.broker import Broker
from playbill_actors.protocol.frames import Command, Frame, Ready, Reply, Snapshot
from playbill_actors.protocol.port import FrontendPort, Refused
from playbill_actors.runtime.journal import Journal
from playbill_events.codec import to_data
from playbill_projections.run_state import RunState
from playbill_projections.run_summary import describe
from playbill_projections.steps import StepTree, steps_data
from playbill_projections.transcript import Transcript


def steers(port: FrontendPort) -> bool:
    return bool(getattr(port, "steers", True))


def is_patient(port: FrontendPort) -> bool:
    return bool(getattr(port, "patient", False))


def snapshot_of(
    run: RunState, transcript: Transcript | None, steps: StepTree, *, live: bool
) -> Snapshot:
    entries = tuple(map(to_data, transcript.entries)) if transcript else ()
    pending = tuple(held.request for held in run.pending.values())
    return Snapshot(run.seq, describe(run) | {"steps": steps_data(steps)}, entries, pending, live)


class FrontendQueue:
    """Who is attached to the run. The first of `waiting` is live: it may answer and steer."""

    def __init__(
        self,
        journal: Journal,
        transcript: Transcript | None,
        steps: StepTree,
        broker: Broker,
        deliver: Callable[[Command, str], Awaitable[None]],
        let_go: Callable[[FrontendPort], Awaitable[None]],
        frontends: Sequence[FrontendPort],
        watchers: Sequence[FrontendPort],
    ) -> None:
        self.journal, self.transcript, self.broker = journal, transcript, broker
        self.steps, self.deliver, self.let_go = steps, deliver, let_go
        self.waiting = list(frontends)
        broker.present = bool(frontends)
        self.links = [LocalLink(self, port) for port in (*frontends, *watchers)]

    @property
    def live(self) -> FrontendPort | None:
        return self.waiting[0] if self.waiting else None

    def leave(self, port: FrontendPort) -> None:
        self.waiting = [other for other in self.waiting if other is not port]
        if not self.waiting:
            self.broker.deserted()
        self.journal.announce()


class LocalLink:
    """A Link to a run of this process. It holds no queue: it reads the log at its own pace."""

    def __init__(self, queue: FrontendQueue, port: FrontendPort) -> None:
        self._queue, self._journal, self.port = queue, queue.journal, port
        # Taken now, so that however late the frontend starts to read, it misses no event.
        self._first = None if is_patient(port) else self._look()

    @property
    def run_id(self) -> str:
        return self._journal.info.id

    @property
    def seq(self) -> int:
        return self._journal.durable

    @property
    def _live(self) -> bool:
        return self._queue.live is self.port

    def _look(self) -> Snapshot:
        return snapshot_of(
            self._journal.run, self._queue.transcript, self._queue.steps, live=self._live
        )

    async def snapshot(self) -> Snapshot:
        snapshot = self._look()
        await self._journal.flush()
        return snapshot

    async def frames(self, after: int | None = None) -> AsyncIterator[Frame]:
        journal = self._journal
        snapshot, self._first = self._first or await self.snapshot(), None
        yield Ready()
        yield snapshot
        cursor = snapshot.seq if after is None else after
        was_live, shown = snapshot.live, set[str]()
        while True:
            committed, closed = journal.committed, journal.closed
            takeover = await self.snapshot() if self._live and not was_live else None
            offered = self._queue.broker.offered if self._live and (was_live or takeover) else []
            upto = takeover.seq if takeover else journal.durable
            while cursor < upto:
                for record in await journal.read(cursor):
                    if record.seq <= upto:
                        yield record
                        cursor = record.seq
            if takeover:
                was_live = True
                yield takeover
            for request in offered:
                if request.id not in shown and request.id in journal.run.pending:
                    yield request
            shown = {request.id for request in offered}
            if closed:
                return
            if not takeover:
                await committed.wait()

    async def send(self, command: Command) -> None:
        if not self._live:
            raise Refused("This frontend only watches: another one is live, or it has left.")
        if not steers(self.port) and not isinstance(command, Reply):
            raise Refused("This frontend may only reply to requests.")
        await self._queue.deliver(command, self.port.name)

    async def leave(self) -> None:
        await self._queue.let_go(self.port)
