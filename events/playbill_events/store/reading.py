"""Turns stored entries into records. Every reader of a run comes through here, and so is checked.

The checks find damage. Signatures, which show who wrote a run, are left to `evidence`.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Protocol

from playbill_events.agent import AgentBriefed
from playbill_events.amending import chained_digest
from playbill_events.base import Event, Record
from playbill_events.chain import GENESIS, Entry, check_length, check_link
from playbill_events.codec import decode
from playbill_events.errors import UNREADABLE, Damaged, StoreError, UsageError
from playbill_events.signing import Seal
from playbill_events.store.rows import Ahead, RunInfo


class StoredLogs(Protocol):
    """The part of a store that is read."""

    def entries(
        self, info: RunInfo, after: int = 0, upto: int | None = None, ahead: Ahead | None = None
    ) -> Iterator[Entry]: ...

    def blob(self, blob_id: str, ahead: Ahead | None = None) -> bytes: ...

    def seals(self, uid: str) -> list[tuple[int, str]]: ...

    def extent(self, uid: str) -> tuple[int, int]: ...


class _Briefs:
    """The agents of a fan-out get the same large brief, so their records share one event."""

    def __init__(self) -> None:
        self._last: dict[tuple[int, bytes], Event] = {}

    def decode(self, run_id: str, entry: Entry, load_blob: Callable[[str], bytes]) -> Record:
        stored, amended = (entry.format, entry.payload), entry.amendment is not None
        event = self._last.get(stored) or decode(run_id, entry, load_blob).event
        self._last = {stored: event}
        return Record(run_id, entry.seq, entry.time, entry.actor, event, entry.hash, amended)


def checked_records(
    store: StoredLogs, info: RunInfo, after: int, upto: int | None
) -> Iterator[Record]:
    """The chain is followed from event `after`, whose own hash is taken on trust."""
    # Asked first, so that whatever a live writer adds meanwhile can only make the log longer.
    whole = not after and (upto is None or upto >= info.head)
    seals = dict(store.seals(info.uid)) if whole else {}
    stored, listed = store.extent(info.uid)
    ahead: Ahead = {}
    load, briefs = partial(store.blob, ahead=ahead), _Briefs()
    seq, previous, vouched = after, GENESIS, 0
    try:
        for entry in store.entries(info, max(after - 1, 0), upto, ahead):
            if entry.seq == after == seq:
                previous = entry.hash
                continue
            if after and previous == GENESIS:
                raise Damaged(after, "it is missing")
            check_link(previous, seq + 1, entry, chained_digest(entry))
            if entry.seq in seals:
                _check_seal(seals[entry.seq], entry, vouched + 1)
                vouched = entry.seq
            read = briefs.decode if entry.type == AgentBriefed.TYPE else decode
            record = read(info.id, entry, load)
            seq, previous = entry.seq, entry.hash
            yield record
        wanted = listed if upto is None else min(upto, listed)
        if seq < min(wanted, max(stored, info.parent_seq)):
            raise Damaged(seq + 1, "it is missing")
        if listed and (seq < wanted or wanted == listed):
            check_length(max(stored, info.parent_seq), listed, max(seals, default=0))
    except Damaged as damage:
        raise Damaged(damage.seq or seq + 1, damage.problem, info.id) from None
    except UNREADABLE:
        raise Damaged(seq + 1, "it cannot be read", info.id) from None


def _check_seal(text: str, entry: Entry, first: int) -> None:
    # A seal that is unreadable, like one that is missing, says nothing against the events.
    with suppress(*UNREADABLE):
        if Seal.parse(text).hash != entry.hash:
            raise Damaged(first, f"events {first} to {entry.seq} are not those that were signed")


def readable_records(store: StoredLogs, info: RunInfo, after: int) -> Iterator[Record]:
    """Passes over each event that is missing, cannot be read, or has lost a blob."""
    last = max(*store.extent(info.uid), info.parent_seq)
    while after < last:
        try:
            for entry in store.entries(info, after):
                after = entry.seq
                with suppress(StoreError, UsageError, *UNREADABLE):
                    yield decode(info.id, entry, store.blob)
            return
        except Damaged as damage:
            after = max(after + 1, damage.seq or 0)
