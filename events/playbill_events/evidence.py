"""Checks a run's history against its hashes and seals, wherever the history is kept."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial

from playbill_events.amending import Erasures, chained_digest
from playbill_events.base import FORMAT, Record
from playbill_events.chain import GENESIS, Entry, Envelope, check_length, check_link
from playbill_events.codec import blob_ids
from playbill_events.errors import UNREADABLE, Damaged, StoreError, too_new
from playbill_events.run import RunFinished, RunForked, RunStarted
from playbill_events.signing import PublicKey, Seal
from playbill_events.store.base import PAGE, Store
from playbill_events.store.rows import Ahead, RunInfo


class ChainCheck:
    """Takes a history's events in order, and raises Damaged at the first that does not fit."""

    def __init__(self, seals: Sequence[Seal]) -> None:
        self.seq, self.hash = 0, GENESIS
        self._identity: tuple[str, str] | None = None
        self._sealed = 0
        self.erasures = Erasures()
        self._seals = sorted(seals, key=lambda seal: -seal.seq)

    def take(self, event: Entry | Envelope, digest: str) -> None:
        seq = self.seq + 1
        check_link(self.hash, seq, event, digest)
        if event.format > FORMAT:
            raise too_new(f"Event {seq}", event.format, FORMAT)
        if (seq == 1) != (event.type == RunStarted.TYPE):
            raise Damaged(seq, "a log has one run.started, which comes first")
        if isinstance(event, Entry) and (seq == 1 or event.type == RunForked.TYPE):
            self._identify(event)
        if isinstance(event, Entry):
            self.erasures.take(event)
        self.seq, self.hash = seq, event.hash
        while self._seals and self._seals[-1].seq <= seq:
            self._check_seal(self._seals.pop())
        if event.type == RunFinished.TYPE and self._sealed != seq:
            raise Damaged(
                self._sealed + 1, f"the seal of events {self._sealed + 1} to {seq} is missing"
            )

    def _identify(self, entry: Entry) -> None:
        try:
            fields = json.loads(entry.payload)
            self._identity = fields["id"], fields["uid"]
            follows = entry.seq == 1 or fields["parent_hash"] == self.hash
        except UNREADABLE:
            raise Damaged(entry.seq, "it does not name its run") from None
        if not follows:
            raise Damaged(
                entry.seq, "the fork was made from another history than the one before it"
            )

    def _check_seal(self, seal: Seal) -> None:
        first = min(self._sealed + 1, self.seq)
        if not seal.genuine:
            raise Damaged(first, f"the seal of events {first} to {self.seq} has a bad signature")
        if (seal.seq, seal.hash) != (self.seq, self.hash):
            problem = f"events {first} to {self.seq} are not those that were signed"
            raise Damaged(first, f"the chain was rewritten; {problem}")
        self._sealed = self.seq

    def finish(self, events: int, run: tuple[str, str] | None) -> None:
        """`events` is how many there should have been, `run` the id and uid they should name."""
        check_length(self.seq, events, self._seals[0].seq if self._seals else 1)
        if run and self._identity != run:
            raise Damaged(1, "the log is that of another run")


class History(ABC):
    """One run's events, its fork ancestry included, with their blobs and seals."""

    id: str
    uid: str
    events: int
    head = ""
    """The last event's hash, once `checked` has ended."""
    erasures = Erasures()
    """Once `checked` has ended."""
    withheld = 0
    """How many events have their payload left out."""
    exporter: PublicKey | None = None
    imported = 0
    """The last event that came in a bundle."""
    blob: Callable[[str], bytes]

    @property
    def unfinished(self) -> str:
        """The status of the run if its log has no ending: the log cannot tell a crash."""
        return "unfinished"

    @abstractmethod
    def seals(self) -> Sequence[Seal]:
        """In order of the event that they sign. Unchecked until `checked` has ended."""

    @abstractmethod
    def checked(self) -> Iterator[tuple[Entry, list[str]]]:
        """Each event that has its payload, with the ids of its blobs.

        Raises Damaged. Only reaching the end proves the history whole.
        """

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """Raises Damaged."""

    def remains(self, after: int) -> Iterator[Record]:
        """What can still be read past some damage, unchecked: to be shown, never acted on."""
        return iter(())


class StoredHistory(History):
    """A run in a store, as it stood when this was made: a live run may go on meanwhile."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info
        self.id, self.uid, self.events = info.id, info.uid, info.head
        self.imported = info.imported
        self._seals = store.seals(info.uid)
        # The catalogue could hide a tail by understating the head, so look past it.
        try:
            beyond = next(store.entries(info, info.head, info.head + 1), None) is not None
        except (StoreError, *UNREADABLE):
            beyond = True
        if store.head(info.uid) > info.head:
            self._seals, beyond = [row for row in self._seals if row[0] <= info.head], False
        self._upto = None if beyond else info.head
        self._seals += self._inherited_seals()
        self._ahead: Ahead = {}
        self.blob = lru_cache(maxsize=8)(partial(store.blob, ahead=self._ahead))

    def _inherited_seals(self) -> Iterator[tuple[int, str]]:
        _, *ancestors = self._store.lineage(self._info, self._info.parent_seq)
        for ancestor, upto in ancestors:
            yield from (row for row in self._store.seals(ancestor.uid) if row[0] <= upto)

    def seals(self) -> Sequence[Seal]:
        seals = []
        for seq, text in sorted(set(self._seals)):
            try:
                seals.append(Seal.parse(text))
            except UNREADABLE:
                raise Damaged(seq, "its seal cannot be read") from None
        return seals

    def checked(self) -> Iterator[tuple[Entry, list[str]]]:
        check = ChainCheck(self.seals())
        try:
            for entry in self._entries():
                check.take(entry, chained_digest(entry))
                for blob_id in (blobs := blob_ids(entry.payload)):
                    try:
                        self.blob(blob_id)
                    except StoreError:
                        raise Damaged(entry.seq, f"its blob {blob_id} is changed or gone") from None
                yield entry, blobs
        except Damaged:
            raise
        except (StoreError, *UNREADABLE) as error:
            raise Damaged(check.seq + 1, f"it cannot be read ({error})") from None
        check.finish(self.events, (self.id, self.uid))
        self.head, self.erasures = check.hash, check.erasures

    def _entries(self) -> Iterator[Entry]:
        seq = 0
        try:
            for entry in self._store.entries(self._info, 0, self._upto, self._ahead):
                yield entry
                seq = entry.seq
        except (StoreError, *UNREADABLE):
            # One bad row fails its whole page, so go on singly to find which it is.
            for after in range(seq, seq + PAGE):
                yield from self._store.entries(self._info, after, after + 1)
            raise

    def records(self) -> Iterator[Record]:
        return self._store.records(self._info, 0, self._upto)

    def remains(self, after: int) -> Iterator[Record]:
        return self._store.remains(self._info, after)

    @property
    def unfinished(self) -> str:
        return "running" if self._store.is_held(self.uid) else "crashed"


def signers(history: History) -> list[PublicKey]:
    """Everyone who signed some of the history, in order."""
    keys = [seal.key for seal in history.seals()] + [*history.erasures.signers, history.exporter]
    return [key for key in dict.fromkeys(keys) if key]


def check_pins(history: History, pinned: Sequence[PublicKey]) -> None:
    """Raise Damaged unless every event is signed, and by pinned keys alone."""
    sealed = 0
    for seal in history.seals():
        if seal.key not in pinned:
            problem = f"signed by {seal.key.fingerprint}, which is not a pinned key"
            raise Damaged(min(sealed + 1, seal.seq), f"events up to {seal.seq} are {problem}")
        sealed = seal.seq
    for key, seq in history.erasures.signers.items():
        if key not in pinned:
            raise Damaged(seq, f"a text was erased by {key.fingerprint}, which is not a pinned key")
    if history.exporter and history.exporter not in pinned:
        signer = history.exporter.fingerprint
        raise Damaged(None, f"the bundle is signed by {signer}, which is not a pinned key")
    if sealed < history.events and not history.exporter:
        problem = f"no pinned key has signed events {sealed + 1} to {history.events}"
        raise Damaged(sealed + 1, f"{problem}; the run is live, or crashed, or was tampered with")
