"""What goes into a store and comes out of it."""

import json
from json.encoder import encode_basestring_ascii as quoted
from typing import Literal, TypeAlias

from attrs import Factory
from eventsourcing.persistence import StoredEvent

from playbill_events.base import Json
from playbill_events.chain import SALT_BYTES, Amendment, Entry
from playbill_events.classes import frozen

Ahead: TypeAlias = dict[str, bytes]
"""Packed blobs by id."""
MarkKind: TypeAlias = Literal["notify", "owed", "sent", "served"]

_parse = json.JSONDecoder().raw_decode
"""Twice as fast as `json.loads` on text as short as an envelope."""


@frozen
class RunInfo:
    """A run's row in the catalogue."""

    uid: str
    id: str
    workspace: str
    created: str
    head: int
    summary: Json
    """A projection, kept here so that listing runs reads no log."""
    parent_uid: str | None = None
    parent_seq: int = 0
    """A fork's first events are stored once, under its parent."""
    imported: int = 0
    """Events up to this one came from a bundle, and carry no authority."""


@frozen
class Batch:
    """One run's part of a commit: stored whole or not at all."""

    info: RunInfo
    entries: tuple[Entry, ...]
    blobs: dict[str, bytes] = Factory(dict)
    """Unpacked content by id."""
    creates: bool = False
    consumed: tuple[str, ...] = ()
    """Inbox letters that these entries log."""
    seals: tuple[tuple[int, str], ...] = ()
    """Signatures of the chain, each with the sequence number that it signs."""
    amended: tuple[Entry, ...] = ()
    """These replace the run's own earlier entries."""

    @property
    def size(self) -> int:
        return sum(map(len, [*(entry.payload for entry in self.entries), *self.blobs.values()]))


@frozen
class Letter:
    """A command from a process that is not the run's writer."""

    id: str
    body: Json


def summary_in(text: str) -> Json:
    """One that is damaged counts as deleted, and so is made again from the log."""
    try:
        return json.loads(text)
    except ValueError:
        return {}


def to_stored(uid: str, entry: Entry) -> StoredEvent:
    amendment = f",{json.dumps(entry.amendment._asdict())}" if entry.amendment else ""
    envelope = f"[{entry.format},{quoted(entry.time)},{quoted(entry.actor)}{amendment}]\n"
    state = bytes.fromhex(entry.hash) + entry.salt + envelope.encode() + entry.payload
    return StoredEvent(
        originator_id=uid, originator_version=entry.seq, topic=entry.type, state=state
    )


def from_stored(stored: StoredEvent) -> Entry:
    state, start = bytes(stored.state), 32 + SALT_BYTES
    end = state.index(b"\n", start)
    format, time, actor, *more = _parse(state[start:end].decode())[0]
    seq, said = stored.originator_version, Amendment.parse(*more) if more else None
    salt, payload, hashed = state[32:start], state[end + 1 :], state[:32].hex()
    return Entry(seq, time, actor, stored.topic, format, salt, payload, hashed, said)
