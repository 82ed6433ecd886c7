"""Brings a bundle's run into a store, byte for byte."""

import json
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from attrs import evolve

from playbill_events import codec
from playbill_events.base import Record, timestamp
from playbill_events.bundle.reading import MIB, Bundle
from playbill_events.chain import Entry
from playbill_events.classes import frozen
from playbill_events.errors import UNREADABLE, RunHeld, StoreError, UsageError
from playbill_events.run import RunForked, RunStarted
from playbill_events.store.base import PAGE, Store
from playbill_events.store.rows import Batch, RunInfo
from playbill_projections.run_state import RunState
from playbill_projections.run_summary import summarise

_NAME = re.compile(r"[A-Za-z0-9._-]{1,128}")
_UID = re.compile(r"[A-Za-z0-9._-]{1,100}")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", re.ASCII)
_BATCH_BYTES = 8 * MIB


@frozen
class Imported:
    """What importing one bundle did."""

    info: RunInfo
    added: int
    """How many events were new to the store."""


def check_readable(bundle: Bundle) -> None:
    """Raise unless the bundle is intact, and every event is one that Playbill could have written.

    A valid signature proves only that someone has a key, so it does not settle the second.
    """
    run = RunState()
    for entry in bundle.entries():
        try:
            record = codec.decode(bundle.id, entry, bundle.blob)
            _check_record(record, entry)
            run.evolve(record)
        except (StoreError, ArithmeticError, *UNREADABLE) as error:
            raise UsageError(
                f"Event {entry.seq} of the bundle is signed, but Playbill did not write it: "
                f"{str(error)[:200]!a}."
            ) from None


def _check_record(record: Record, entry: Entry) -> None:
    event = record.event
    if not _TIME.fullmatch(record.time):
        raise ValueError("its time is not in the log's form")
    datetime.fromisoformat(record.time)
    record.actor.encode()
    if isinstance(event, RunStarted | RunForked):
        named = _NAME.fullmatch(event.id) and event.id.strip(".") and event.id != "last"
        if not (named and _UID.fullmatch(event.uid) and event.uid.strip(".")):
            raise ValueError("a run's id has only letters, digits, '.', '_' and '-'")
    # A blob that the payload does not declare would be read from another run in our store.
    ours, _ = codec.encode(event, codec.event_json(event))
    if not set(json.loads(ours).get("$blobs", ())) <= set(codec.blob_ids(entry.payload)):
        raise ValueError("it refers to a blob that the bundle need not hold")


def import_bundle(store: Store, bundle: Bundle) -> Imported:
    """Add what the store lacks of a bundle that passed `check_readable`.

    Raises UsageError for a name taken by another history, and RunHeld for a live run. If the
    import is cut short, the store holds a prefix of the run, which importing again completes.
    """
    lease = store.acquire(bundle.uid)
    if lease is None:
        raise RunHeld(f"Run {bundle.id} is live here. Import it once it has stopped.")
    try:
        known = _known(store, bundle)
        if known and known.head >= bundle.events:
            return Imported(known, 0)
        info = known or RunInfo(bundle.uid, bundle.id, "", "", 0, {})
        for batch in _batches(bundle, info):
            store.commit(batch)
        return Imported(batch.info, bundle.events - info.head)
    finally:
        lease.release()


def _known(store: Store, bundle: Bundle) -> RunInfo | None:
    """The store's copy of the run, provided that one history is a prefix of the other."""
    named = (info for info in store.named(bundle.id) if info.id == bundle.id)
    known = next(named, None) or store.run(bundle.uid)
    if known is None:
        return None
    shared = min(known.head, bundle.events)
    ours = next(store.entries(known, shared - 1, shared), None)
    theirs = next(entry for entry in bundle.entries() if entry.seq == shared)
    if (known.id, known.uid) != (bundle.id, bundle.uid) or not ours or ours.hash != theirs.hash:
        raise UsageError(
            f"The store already has a run {known.id}, with another history. Remove it with "
            f"`playbill prune {known.id}`, or import into another PLAYBILL_HOME."
        )
    erased = {entry.seq for entry in bundle.entries() if entry.amendment and entry.seq <= shared}
    if erased and any(e.seq in erased and not e.amendment for e in store.entries(known, 0, shared)):
        raise UsageError(
            f"A text was erased from the bundle's run, and the store's {known.id} still has it. "
            f"Remove that with `playbill prune {known.id}`, and import again."
        )
    return known


def _batches(bundle: Bundle, info: RunInfo) -> Iterator[Batch]:
    run, size = RunState(), 0
    entries: list[Entry] = []
    blobs: dict[str, bytes] = {}
    now = timestamp(datetime.now(UTC))
    for entry in bundle.entries():
        run.evolve(codec.decode(bundle.id, entry, bundle.blob))
        if entry.seq <= info.head:
            continue
        needed = {blob_id: bundle.blob(blob_id) for blob_id in codec.blob_ids(entry.payload)}
        entries.append(entry)
        blobs |= needed
        size += len(entry.payload) + sum(map(len, needed.values()))
        if len(entries) >= PAGE or size >= _BATCH_BYTES or entry.seq == bundle.events:
            before = info.head
            # Neither a stranger's folder nor a date in the future may make this run `last`.
            info = evolve(info, workspace="", created=min(run.created, now), summary=summarise(run))
            info = evolve(info, head=entry.seq, imported=entry.seq)
            seals = tuple((s.seq, s.text) for s in bundle.seals() if before < s.seq <= entry.seq)
            yield Batch(info, tuple(entries), blobs, creates=before == 0, seals=seals)
            entries, blobs, size = [], {}, 0
