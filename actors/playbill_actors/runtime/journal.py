"""A run's one writer.

Appending is synchronous: it numbers, hashes and folds the event, so `decide` always sees
exactly the events before the one that it returns. That is what replay checks. Durability
comes with `flush`, which an actor awaits before it starts an effect; observers see only
what has been flushed.
"""

from collections import deque
from collections.abc import Callable
from itertools import islice
from math import inf

import trio
from attrs import evolve

from playbill_actors.runtime import clock
from playbill_actors.runtime.committing import commit
from playbill_actors.runtime.mailboxes import Mailboxes
from playbill_actors.secrets.known import Secrets
from playbill_events import chain, codec
from playbill_events.base import Blob, Event, Record, timestamp
from playbill_events.blobs import name_blob
from playbill_events.errors import PlaybillError
from playbill_events.store.base import PAGE, Store
from playbill_events.store.rows import Batch, RunInfo
from playbill_projections.run_state import RunState
from playbill_projections.run_summary import summarise

LINGER = 0.01
"""How long an event that no effect waits for may stay uncommitted, to share a commit."""

RECENT = 256


class Journal:
    """Takes a run's events, folds them, wakes whom they concern, and commits them in batches."""

    def __init__(
        self,
        store: Store,
        info: RunInfo,
        run: RunState,
        fold: Callable[[Record], None],
        secrets: Secrets,
        *,
        creates: bool,
    ) -> None:
        """The caller holds the lease. `fold` takes each appended record, and evolves `run`."""
        self.store, self.info, self.run = store, info, run
        self._fold, self._secrets, self._creates = fold, secrets, creates
        self._staged: list[tuple[chain.Entry, Record]] = []
        self._blobs: dict[str, bytes] = {}
        self._offered: dict[str, bytes] = {}
        self._consumed: list[str] = []
        self._seals: list[tuple[int, str]] = []
        self._recent: deque[Record] = deque(maxlen=RECENT)
        self.durable = run.seq
        self._committing = trio.Lock()
        self._linger: trio.CancelScope | None = None
        self.committed = trio.Event()
        """Set at the next commit, and then replaced."""
        self._awaited: list[tuple[int, trio.Event]] = []
        self.mailboxes = Mailboxes()
        self.effects = 0
        """How many the actors have in flight. An agent at work is one of whoever started it."""
        self._error: PlaybillError | None = None
        self.closed = False

    def append(self, actor: str, *events: Event) -> None:
        """Add events, less their secrets. With no checkpoint between, they commit together."""
        for event in events:
            text = codec.event_json(event)
            if self._secrets.taints_json(text):
                event = self._secrets.redact_data(event)
                text = codec.event_json(event)
            payload, moved = codec.encode(event, text)
            self._blobs.update(moved)
            if self._offered:
                for blob_id in codec.blob_ids(payload):
                    if blob_id in self._offered:
                        self._blobs[blob_id] = self._offered.pop(blob_id)
            time = timestamp(clock.now())
            previous, seq = self.run.hash or chain.GENESIS, self.run.seq + 1
            entry = chain.extend(previous, seq, time, actor, event.TYPE, payload)
            record = Record(self.info.id, seq, time, actor, event, entry.hash)
            self._staged.append((entry, record))
            self._fold(record)
            self.mailboxes.wake_for(actor, event)
        self._commit_soon()

    def put_blob(self, content: bytes) -> Blob:
        """Offer bytes, already free of secrets. They commit with the event that holds the Blob."""
        blob = name_blob(content)
        self._offered[blob.id] = content
        return blob

    def consume(self, letter_id: str) -> None:
        """Remove an inbox letter in the commit that logs it."""
        self._consumed.append(letter_id)
        self._commit_soon()

    def seal(self, signature: str) -> None:
        """Store a signature of the current head in the commit that holds it."""
        self._seals.append((self.run.seq, signature))

    async def flush(self, *, idle: bool = False) -> None:
        """Return once everything appended so far is durable. After one failure, always raises.

        `idle` says that the run has nothing else to do meanwhile.
        """
        wanted = self.run.seq
        if idle and not self._committing.locked():
            await trio.lowlevel.checkpoint_if_cancelled()
            self._committing.acquire_nowait()
        else:
            # Other tasks get a turn here, so what they append shares the commit.
            await self._committing.acquire()
        try:
            if self._error:
                raise self._error
            if self.durable >= wanted and not (self._consumed or self._seals):
                return
            staged, self._staged = self._staged, []
            if self._linger:
                self._linger.deadline = inf
            try:
                await commit(self.store, self._take_batch(staged), idle=idle)
            except PlaybillError as error:
                self._error = error
                raise
            self._creates, self.durable = False, self.info.head
            self._recent.extend(record for _, record in staged)
            self.announce()
        finally:
            self._committing.release()

    def _take_batch(self, staged: list[tuple[chain.Entry, Record]]) -> Batch:
        run = self.run
        ours = run.configured_at > self.info.imported
        self.info = evolve(
            self.info,
            workspace=run.settings.workspace if ours else self.info.workspace,
            created=run.created,
            head=run.seq,
            summary=summarise(run),
        )
        entries = tuple(entry for entry, _ in staged)
        consumed, seals = tuple(self._consumed), tuple(self._seals)
        batch = Batch(self.info, entries, self._blobs, self._creates, consumed, seals)
        self._blobs, self._consumed, self._seals = {}, [], []
        return batch

    async def keep_flushing(self) -> None:
        """Commit the events that nobody flushes, such as streamed text."""
        while True:
            with trio.CancelScope() as self._linger:
                if self._staged or self._consumed:
                    self._commit_soon()
                await trio.sleep_forever()
            self._linger = None
            await self.flush()

    def _commit_soon(self) -> None:
        # A deadline that a flush calls off costs far less than a task that wakes to look.
        if self._linger and self._linger.deadline == inf:
            self._linger.deadline = trio.current_time() + LINGER

    def close(self) -> None:
        """Nothing more will be committed, so followers may end."""
        self.closed = True
        self.announce()

    def announce(self) -> None:
        """Set `committed`, and put a fresh one in its place."""
        self.committed.set()
        self.committed = trio.Event()
        for seq, reached in self._awaited:
            if seq <= self.durable:
                reached.set()

    async def reach(self, seq: int) -> None:
        """Return once this event is durable. Unlike `committed`, it wakes nobody until then."""
        if seq > self.durable:
            self._awaited.append(awaited := (seq, trio.Event()))
            try:
                await awaited[1].wait()
            finally:
                self._awaited.remove(awaited)

    async def read(self, after: int) -> list[Record]:
        """The next durable records, waiting for some if need be; none once the journal is closed.

        A reader that has fallen behind is served from the store, so it costs the run nothing.
        """
        while after >= self.durable:
            if self.closed:
                return []
            await self.committed.wait()
        behind = self.durable - after
        if behind <= len(self._recent):
            return list(islice(self._recent, len(self._recent) - behind, None))
        upto = min(self.durable, after + PAGE // 4)
        return await trio.to_thread.run_sync(list, self.store.records(self.info, after, upto))
