"""The lines of `events.jsonl`: event records that also carry the bytes that were hashed."""

import json
from collections.abc import Callable
from json.encoder import encode_basestring_ascii as quoted

from playbill_events.base import Json
from playbill_events.bundle.manifest import without_repeats
from playbill_events.chain import SALT_BYTES, Amendment, Entry, Envelope
from playbill_events.codec import fields_of

_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_parse = json.JSONDecoder().decode


def _opening(run: str, event: Entry | Envelope) -> str:
    return (
        f'{{"run":{quoted(run)},"seq":{event.seq},"time":{quoted(event.time)},'
        f'"actor":{quoted(event.actor)},"type":{quoted(event.type)},'
    )


def full_line(run: str, entry: Entry, load_blob: Callable[[str], bytes]) -> str:
    payload = entry.payload.decode()
    plain = payload.isascii() and '"$' not in payload and "\n" not in payload
    data = payload if plain else _compact(_restored(entry.payload, load_blob))
    amendment = f',"amendment":{_compact(entry.amendment._asdict())}' if entry.amendment else ""
    return (
        f'{_opening(run, entry)}"data":{data},"hash":"{entry.hash}","format":{entry.format},'
        f'"salt":"{entry.salt.hex()}","payload":{quoted(payload)}{amendment}}}\n'
    )


def bare_line(run: str, event: Entry | Envelope, digest: str) -> str:
    return (
        f'{_opening(run, event)}"data":null,"hash":"{event.hash}","format":{event.format},'
        f'"digest":"{digest}"}}\n'
    )


def _restored(payload: bytes, load_blob: Callable[[str], bytes]) -> Json:
    _parse(payload.decode())  # Nothing may follow the object.
    fields = fields_of(payload, load_blob)
    fields.pop("$blobs", None)
    return fields


def read_line(line: str) -> Entry | tuple[Envelope, str]:
    """The entry, or the envelope and digest of one left out. Raises one of UNREADABLE."""
    fields = _parse(line)
    seq, time, actor = fields["seq"], fields["time"], fields["actor"]
    name, format, hashed = fields["type"], fields["format"], fields["hash"]
    if not type(seq) is type(format) is int:
        raise TypeError("seq and format are integers")
    if not type(time) is type(actor) is type(name) is type(hashed) is str:
        raise TypeError("time, actor, type and hash are text")
    if "payload" not in fields:
        digest = bytes.fromhex(fields["digest"]).hex()
        return Envelope(seq, time, actor, name, format, hashed), digest
    salt = bytes.fromhex(fields["salt"])
    # With a salt of any length, bytes could pass between it and the payload under one digest.
    if len(salt) != SALT_BYTES:
        raise ValueError("the salt has the wrong length")
    said = Amendment.parse(fields["amendment"]) if "amendment" in fields else None
    return Entry(seq, time, actor, name, format, salt, fields["payload"].encode(), hashed, said)


def says_the_same(line: str, expected: str) -> bool:
    """Whether two lines differ at most in spacing, escapes and the order of keys."""
    return line == expected or _canonical(line) == _canonical(expected)


def _canonical(line: str) -> str:
    return json.dumps(json.loads(line, object_pairs_hook=without_repeats), sort_keys=True)
