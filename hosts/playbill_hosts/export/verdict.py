"""Says how far the record of a run or a bundle can be trusted."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from playbill_actors.config.home import Home
from playbill_events.amending import Erasure
from playbill_events.base import Record
from playbill_events.chain import Entry
from playbill_events.classes import frozen
from playbill_events.codec import decode
from playbill_events.errors import Damaged, StoreError, UsageError
from playbill_events.evidence import History, check_pins, signers
from playbill_events.signing import PublicKey, existing_key
from playbill_projections.erasure import describe_erasure
from playbill_projections.text import count


@frozen
class Signer:
    """A key that signed the log, and whether it is one that we know."""

    key: PublicKey
    pinned: bool
    ours: bool

    def __str__(self) -> str:
        whose = "this home's key" if self.ours else "not this home's key"
        return f"{self.key.fingerprint} ({whose}; {'pinned' if self.pinned else 'not pinned'})"


@frozen
class LogVerdict:
    """What checking a log found: its first damage, or who signed it and how far."""

    run: str
    events: int
    damage: Damaged | None = None
    signers: tuple[Signer, ...] = ()
    sealed: int = 0
    """The last event that a signature covers."""
    head: str = ""
    withheld: int = 0
    erasures: tuple[Erasure, ...] = ()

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
        for each in self.erasures:
            yield describe_erasure(each.by, each.events, each.files, each.time)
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
    ours: PublicKey | None,
    pinned: Sequence[PublicKey] = (),
    visit: Callable[[Entry], None] | None = None,
) -> LogVerdict:
    """Check the whole history. `visit` sees each event that has passed so far."""
    try:
        for entry, _ in history.checked():
            if visit:
                visit(entry)
        if pinned:
            check_pins(history, pinned)
    except Damaged as damage:
        return LogVerdict(history.id, history.events, damage)
    return _intact(history, ours, pinned)


class Examination:
    """Verifies a history in the pass that reads it, for a report that states the verdict."""

    def __init__(self, history: History, ours: PublicKey | None) -> None:
        self._history, self._ours = history, ours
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
                yield from history.remains(seq)

    def verdict(self) -> LogVerdict:
        """Once the records are read."""
        if self._damage:
            return LogVerdict(self._history.id, self._history.events, self._damage)
        return _intact(self._history, self._ours, ())


def _intact(history: History, ours: PublicKey | None, pinned: Sequence[PublicKey]) -> LogVerdict:
    found = tuple(Signer(key, key in pinned, key == ours) for key in signers(history))
    seals = history.seals()
    sealed = history.events if history.exporter else seals[-1].seq if seals else 0
    rest = history.head, history.withheld, tuple(history.erasures)
    return LogVerdict(history.id, history.events, None, found, sealed, *rest)


def key_of(home: Home) -> PublicKey | None:
    try:
        key = existing_key(home.data, os.environ)
    except (UsageError, OSError):
        return None  # Checking someone else's signature needs no key of ours.
    return key.public if key else None
