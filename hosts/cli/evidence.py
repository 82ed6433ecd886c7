"""Opens a run or a bundle by the name that a person gave, and says how far it can be trusted."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from zipfile import is_zipfile

from attrs import frozen

from playbill.events.base import Record
from playbill.events.bundle.reading import MAX_EXPANDED, open_bundle
from playbill.events.chain import Entry
from playbill.events.codec import decode
from playbill.events.errors import StoreError, UsageError
from playbill.events.evidence import Damaged, History, StoredHistory, check_pins, signers
from playbill.events.signing import PublicKey, existing_key
from playbill.hosts.cli.context import home, stored_run
from playbill.projections.text import count


def names_bundle(name: str) -> bool:
    """Whether a RUN|BUNDLE argument is a file. No run's id has a slash."""
    if "/" in name or name.lower().endswith(".zip"):
        return True
    # A file that happens to be called `last`, or like a run, must not hide that run.
    return os.path.isfile(name) and ("." in name or is_zipfile(name))


@contextmanager
def open_history(name: str, folder: Path | None, limit: int = MAX_EXPANDED) -> Iterator[History]:
    """A bundle is read without opening the store, so it needs no home."""
    if names_bundle(name):
        with open_bundle(Path(name), limit) as bundle:
            yield bundle
    else:
        with stored_run(name, folder=folder) as (store, info):
            yield StoredHistory(store, info)


@frozen
class Signer:
    key: PublicKey
    pinned: bool
    ours: bool

    def __str__(self) -> str:
        whose = "this home's key" if self.ours else "not this home's key"
        return f"{self.key.fingerprint} ({whose}; {'pinned' if self.pinned else 'not pinned'})"


@frozen
class Verdict:
    run: str
    events: int
    damage: Damaged | None = None
    signers: tuple[Signer, ...] = ()
    sealed: int = 0
    """The last event that a signature covers."""
    head: str = ""
    withheld: int = 0

    def lines(self) -> Iterator[str]:
        """They may quote a stranger's text."""
        if self.damage:
            where = f" at event {self.damage.seq}" if self.damage.seq else ""
            yield f"Run {self.run} fails verification{where}: {self.damage.problem}."
            return
        yield f"Run {self.run} is intact: {count(self.events, 'event')}, {self._standing}."
        yield f"Head: {self.head}"
        yield from (f"Signed by {signer}" for signer in self.signers)
        if self.sealed < self.events:
            yield (
                f"Events {self.sealed + 1} to {self.events} are not signed: the run is live or "
                "crashed. They could have been rewritten or cut without a trace."
            )
        if any(not (signer.pinned or signer.ours) for signer in self.signers):
            yield "Anyone can sign a forged run with a key of their own. Pin the signer with --key."
        if self.withheld:
            yield f"The content of {count(self.withheld, 'event')} was left out."

    @property
    def _standing(self) -> str:
        if not self.signers:
            return "not signed"
        how = "signed" if self.sealed == self.events else "partly signed"
        keys = "a key that is" if len(self.signers) == 1 else "keys that are"
        return f"{how} by {keys} {'pinned' if self.signers[0].pinned else 'not pinned'}"


def examine(
    history: History,
    pinned: Sequence[PublicKey] = (),
    visit: Callable[[Entry], None] | None = None,
) -> Verdict:
    """Check the whole history. `visit` sees each event that has passed so far."""
    try:
        for entry, _ in history.checked():
            if visit:
                visit(entry)
        if pinned:
            check_pins(history, pinned)
    except Damaged as damage:
        return Verdict(history.id, history.events, damage)
    return _intact(history, pinned)


class Examination:
    """Verifies a history in the pass that reads it, for a report that states the verdict."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._damage: Damaged | None = None

    def records(self) -> Iterator[Record]:
        """Past any damage, as many as can still be read."""
        history, seq = self._history, 0
        try:
            for entry, _ in history.checked():
                yield decode(history.id, entry, history.blob)
                seq = entry.seq
        except Damaged as damage:
            self._damage = damage
            if not seq:
                raise
            with suppress(StoreError):
                yield from islice(history.records(), seq, None)

    def verdict(self) -> Verdict:
        """Once the records are read."""
        if self._damage:
            return Verdict(self._history.id, self._history.events, self._damage)
        return _intact(self._history, ())


def _intact(history: History, pinned: Sequence[PublicKey]) -> Verdict:
    ours = _our_key()
    found = tuple(Signer(key, key in pinned, key == ours) for key in signers(history))
    seals = history.seals()
    sealed = history.events if history.exporter else seals[-1].seq if seals else 0
    return Verdict(history.id, history.events, None, found, sealed, history.head, history.withheld)


def _our_key() -> PublicKey | None:
    try:
        key = existing_key(home().data, os.environ)
    except (UsageError, OSError):
        return None  # Checking someone else's signature needs no key of ours.
    return key.public if key else None
