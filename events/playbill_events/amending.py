"""Gives an event another payload and keeps its hash, as erasing does. See docs/reference/format.md.

Each amendment has its own signature, so it holds in any fork or part of a log that has the event.
"""

import json
import os
from base64 import b64decode
from collections.abc import Iterator
from json.encoder import encode_basestring_ascii as quoted

from attrs import evolve

from playbill_events.chain import SALT_BYTES, Amendment, Entry, payload_digest
from playbill_events.classes import frozen
from playbill_events.erasure import TextErased
from playbill_events.errors import UNREADABLE, Damaged
from playbill_events.signing import PublicKey, SigningKey


def amended(entry: Entry, payload: bytes, by: str, time: str, key: SigningKey) -> Entry:
    """The old salt goes, so the digest that stays cannot confirm a guess at the old payload."""
    said = Amendment(chained_digest(entry), time, by, key.public.text, "")
    entry = evolve(entry, salt=os.urandom(SALT_BYTES), payload=payload)
    return evolve(entry, amendment=said._replace(signature=key.sign(_signed_part(entry, said))))


def chained_digest(entry: Entry) -> str:
    """The digest that the event's hash covers. Raises Damaged for a false amendment."""
    if (said := entry.amendment) is None:
        return payload_digest(entry.salt, entry.payload)
    if not signer_of(said).signed(_signed_part(entry, said), said.signature):
        raise Damaged(entry.seq, "it is not as the erasure left it, so it was edited")
    return said.digest


def signer_of(said: Amendment) -> PublicKey:
    return PublicKey(b64decode(said.key, validate=True))


def _signed_part(entry: Entry, said: Amendment) -> bytes:
    now = payload_digest(entry.salt, entry.payload)
    return (
        f"playbill erasure 1\n{entry.hash}\n{now}\n{quoted(said.time)}\n{quoted(said.by)}".encode()
    )


@frozen
class Erasure:
    """One erasing of a text, as a history shows it."""

    time: str
    by: str
    events: tuple[int, ...]
    files: tuple[str, ...] = ()


class Erasures:
    """Takes a history's checked entries. A later fork has amendments, and no `text.erased`."""

    def __init__(self) -> None:
        self.signers: dict[PublicKey, int] = {}
        """Each with the first event that it amended."""
        self._amended: dict[tuple[str, str], list[int]] = {}
        self._told: dict[tuple[str, str], Erasure] = {}

    def take(self, entry: Entry) -> None:
        if said := entry.amendment:
            self.signers.setdefault(signer_of(said), entry.seq)
            self._amended.setdefault((said.time, said.by), []).append(entry.seq)
        if entry.type == TextErased.TYPE:
            try:
                fields = json.loads(entry.payload)
                # A long list is moved out of the payload, and the amendments say the same.
                events, files = (fields.get(name) or () for name in ("events", "files"))
                named = tuple(map(int, events)), tuple(map(str, filter(None, files)))
                by = str(fields["by"])
            except (OverflowError, *UNREADABLE):
                raise Damaged(entry.seq, f"it is not a valid {entry.type}") from None
            self._told[entry.time, by] = Erasure(entry.time, by, *named)

    def __iter__(self) -> Iterator[Erasure]:
        for key in sorted(self._amended.keys() | self._told.keys()):
            told = self._told.get(key, Erasure(*key, ()))
            yield evolve(told, events=tuple(sorted({*told.events, *self._amended.get(key, ())})))
