"""Events as stored, and the hash chain over them. docs/reference/format.md is the specification."""

import os
from hashlib import sha256
from json.encoder import encode_basestring_ascii as quoted
from typing import NamedTuple

from playbill_events.base import FORMAT
from playbill_events.classes import frozen
from playbill_events.errors import Damaged

GENESIS = "0" * 64
SALT_BYTES = 16


class Amendment(NamedTuple):
    """A signer's word that an event's payload replaces the first, from which a text was erased."""

    digest: str
    """Of the first payload, which the event's hash covers."""
    time: str
    by: str
    key: str
    signature: str

    @classmethod
    def parse(cls, fields: dict[str, str]) -> "Amendment":
        """Raises one of UNREADABLE."""
        if not all(type(value) is str for value in fields.values()):
            raise TypeError("an amendment has only text")
        return cls(**fields)


@frozen
class Entry:
    """An event's bytes as first written. Only erasing changes them, whatever release reads them."""

    seq: int
    time: str
    actor: str
    type: str
    format: int
    salt: bytes
    payload: bytes
    hash: str
    amendment: Amendment | None = None


class Envelope(NamedTuple):
    """What is left of an event whose payload was left out."""

    seq: int
    time: str
    actor: str
    type: str
    format: int
    hash: str


def payload_digest(salt: bytes, payload: bytes) -> str:
    """Salted, so that a payload left out of an export cannot be guessed from its digest."""
    return sha256(salt + payload).hexdigest()


def link(
    previous: str, seq: int, time: str, actor: str, type: str, format: int, digest: str
) -> str:
    """The hash of an event, from the hash before it, its envelope and its payload's digest."""
    # Only the actor path is free text, so quoting it keeps the fields apart.
    line = f"{previous}\n{format}\n{seq}\n{time}\n{quoted(actor)}\n{type}\n{digest}"
    return sha256(line.encode()).hexdigest()


def check_link(previous: str, seq: int, event: Entry | Envelope, digest: str) -> None:
    """Raise Damaged unless this is event `seq` of the chain whose hash so far is `previous`."""
    if event.seq != seq:
        raise Damaged(seq, f"it is missing or out of place; number {event.seq} stands there")
    if link(previous, seq, event.time, event.actor, event.type, event.format, digest) != event.hash:
        raise Damaged(seq, "it does not match its hash, so it was edited or put in")


def check_length(found: int, listed: int, sealed: int) -> None:
    """Raise Damaged unless a log of `found` events ends where its listing and last seal say."""
    if found < (expected := max(listed, sealed)):
        raise Damaged(found + 1, f"the tail is cut; the log ends at {found} of {expected} events")
    if found > listed:
        raise Damaged(listed + 1, f"it was added after the last of {listed} events")


def extend(previous: str, seq: int, time: str, actor: str, type: str, payload: bytes) -> Entry:
    salt = os.urandom(SALT_BYTES)
    hashed = link(previous, seq, time, actor, type, FORMAT, payload_digest(salt, payload))
    return Entry(seq, time, actor, type, FORMAT, salt, payload, hashed)
