"""Erases a text from a run and all its forks, which share events, in one commit or not at all."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from attrs import evolve, field

from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.leases import hold
from playbill_actors.runtime import clock
from playbill_events import chain, codec
from playbill_events.amending import amended
from playbill_events.base import HOST, timestamp
from playbill_events.classes import define, frozen
from playbill_events.erasure import TextErased
from playbill_events.errors import UNREADABLE, Damaged, PlaybillError, RunHeld, StoreError
from playbill_events.evidence import StoredHistory
from playbill_events.signing import SigningKey
from playbill_events.store.base import Store
from playbill_events.store.rows import Batch, RunInfo
from playbill_hosts.erasing.cleaning import Cleaned, Cleaner
from playbill_hosts.erasing.sought import Sought
from playbill_projections.run_summary import summarise

TRIES = 5


@frozen
class Found:
    """Where one run has the text, the events that it inherits included."""

    info: RunInfo
    events: tuple[int, ...]
    files: tuple[str, ...]


def families(runs: Sequence[RunInfo]) -> list[list[RunInfo]]:
    """Each run that is no fork, followed by its forks and theirs."""
    known, forks = {info.uid for info in runs}, dict[str | None, list[RunInfo]]()
    for info in sorted(runs, key=lambda info: info.created):
        forks.setdefault(info.parent_uid if info.parent_uid in known else None, []).append(info)
    found = [[first] for first in forks.get(None, ())]
    for family in found:
        for member in family:
            family += forks.get(member.uid, ())
    return found


@define
class Family:
    """`look` finds the text, and `erase` then takes it out. Both raise PlaybillError."""

    store: Store
    sought: Sought
    runs: list[RunInfo]
    """Parents first."""
    cleaner: Cleaner = field(init=False)

    def look(self) -> list[Found]:
        folders = dict.fromkeys(Path(info.workspace) for info in self.runs if info.workspace)
        self.cleaner = Cleaner(self.store, self.sought, [*folders])
        for info in self.runs:
            try:
                self.cleaner.read(info)
            except Damaged as damage:
                raise Damaged(damage.seq, damage.problem, info.id) from None
            except UNREADABLE:
                raise Damaged(None, "one of its events cannot be read", info.id) from None
        return self._found()

    def _found(self) -> list[Found]:
        return [
            Found(
                info,
                tuple(each.entry.seq for each in held),
                tuple(sorted({path for each in held for path in each.files})),
            )
            for info in self.runs
            if (held := self._in_history(info))
        ]

    def _in_history(self, info: RunInfo) -> list[Cleaned]:
        parent = next((each for each in self.runs if each.uid == info.parent_uid), None)
        inherited = self._in_history(parent) if parent else []
        own = self.cleaner.cleaned[info.uid]
        return [each for each in inherited if each.entry.seq <= info.parent_seq] + own

    def erase(self, by: str, key: SigningKey) -> list[Found]:
        """Raises RunHeld if a run that has the text is live: its writer has the text in memory."""
        for _ in range(TRIES):
            if not (found := self._found()):
                return []
            with ExitStack() as leases:
                for each in found:
                    self._hold(each.info, leases)
                if self._stands(found):
                    verdicts = self.store.commit_all(list(self._batches(found, by, key)))
                    if error := next(filter(None, verdicts), None):
                        raise error
                    return found
            self.runs = self._as_now()
            self.look()
        raise RunHeld("The run keeps changing. Erase again once it has stopped.")

    def _hold(self, info: RunInfo, leases: ExitStack) -> None:
        try:
            hold(self.store, info, leases)
        except RunHeld:
            raise RunHeld(
                f"Run {info.id} is live. Wait for it, or stop it with `playbill cancel {info.id}`, "
                "and erase again."
            ) from None

    def _as_now(self) -> list[RunInfo]:
        now = families(self.store.runs())
        return next((family for family in now if family[0].uid == self.runs[0].uid), [])

    def _stands(self, found: list[Found]) -> bool:
        """Whether those runs are as they were read, and have no new fork."""
        known, forks = {info.uid for info in self.runs}, "SELECT uid FROM runs WHERE parent_uid = ?"
        return all(
            self.store.head(each.info.uid) == each.info.head
            and all(uid in known for (uid,) in self.store.query(forks, each.info.uid))
            for each in found
        )

    def _batches(self, found: list[Found], by: str, key: SigningKey) -> Iterator[Batch]:
        time, cleaner = timestamp(clock.now()), self.cleaner
        new = {
            each.entry.hash: amended(each.entry, each.payload, by, time, key)
            for held in cleaner.cleaned.values()
            for each in held
        }
        for each in found:
            info, event = each.info, TextErased(by, each.events, each.files)
            folds = self._fold(info, new)
            payload, moved = codec.encode(event, codec.event_json(event))
            entry = chain.extend(folds.run.hash, info.head + 1, time, HOST, event.TYPE, payload)
            folds.evolve(codec.decode(info.id, entry, moved.__getitem__))
            own = tuple(new[held.entry.hash] for held in cleaner.cleaned[info.uid])
            needed = {blob for held in own for blob in codec.blob_ids(held.payload)}
            yield Batch(
                evolve(info, head=entry.seq, summary=summarise(folds.run)),
                (entry,),
                moved | {blob: cleaner.blobs[blob] for blob in needed & cleaner.blobs.keys()},
                seals=((entry.seq, key.seal(info.uid, entry.seq, entry.hash).text),),
                amended=own,
            )

    def _fold(self, info: RunInfo, new: dict[str, chain.Entry]) -> RunFolds:
        """Nothing is signed that is damaged, or that a resume could not read."""
        history, folds, blobs = StoredHistory(self.store, info), RunFolds(), self.cleaner.blobs

        def load(blob_id: str) -> bytes:
            return blobs[blob_id] if blob_id in blobs else history.blob(blob_id)

        try:
            for entry, _ in history.checked():
                try:
                    folds.evolve(codec.decode(info.id, new.get(entry.hash, entry), load))
                except (AssertionError, PlaybillError, *UNREADABLE):
                    raise StoreError(
                        f"Without the text, event {entry.seq} of run {info.id} could not be read."
                    ) from None
        except Damaged as damage:
            raise Damaged(damage.seq, damage.problem, info.id) from None
        return folds
