"""A bundle's signed account of what it holds."""

import json
from base64 import b64decode

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UNREADABLE, UsageError, too_new
from playbill_events.signing import PublicKey, Seal, SigningKey

KIND = "playbill-bundle"
BUNDLE_FORMAT = 1
MANIFEST, EVENTS, BLOBS = "manifest.json", "events.jsonl", "blobs/"


@frozen
class Manifest:
    """What a bundle says that it holds."""

    id: str
    uid: str
    events: int
    head: str
    withheld: int
    seals: tuple[Seal, ...]


def write_manifest(manifest: Manifest, key: SigningKey) -> str:
    fields = {
        "kind": KIND,
        "format": BUNDLE_FORMAT,
        "run": manifest.id,
        "uid": manifest.uid,
        "events": manifest.events,
        "head": manifest.head,
        "withheld": manifest.withheld,
        "seals": [json.loads(seal.text) for seal in manifest.seals],
        "key": key.public.text,
    }
    return json.dumps(fields | {"signature": key.sign(_signed_part(fields))}, indent=2) + "\n"


def read_manifest(content: bytes, name: object) -> tuple[Manifest, PublicKey, bool]:
    """The manifest, its signer, and whether the signature holds. UsageError if it is foreign."""
    try:
        fields = json.loads(content, object_pairs_hook=without_repeats)
        match fields:
            case {"format": int(format)} if format > BUNDLE_FORMAT:
                raise too_new(str(name), format, BUNDLE_FORMAT)
            case {
                "kind": "playbill-bundle",
                "format": 1,
                "run": str(run),
                "uid": str(uid),
                "events": int(events),
                "head": str(head),
                "withheld": int(withheld),
                "seals": list(listed),
                "key": str(key),
            }:
                seals = sorted((Seal.parse(json.dumps(s)) for s in listed), key=lambda s: s.seq)
                signer, signature = PublicKey(b64decode(key)), fields.pop("signature", "")
                genuine = signer.signed(_signed_part(fields), str(signature))
                return Manifest(run, uid, events, head, withheld, tuple(seals)), signer, genuine
    except UNREADABLE:
        pass
    raise UsageError(
        f"{name} is not a Playbill bundle: its {MANIFEST} is of another kind. "
        "`playbill export RUN --format bundle` makes one."
    )


def without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    """Parsers differ on which of two equal keys counts, so a forger could show each another."""
    fields = dict(pairs)
    if len(fields) != len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _signed_part(fields: dict[str, Json]) -> bytes:
    canonical = json.dumps(fields, sort_keys=True, separators=(",", ":"))
    return f"playbill bundle 1\n{canonical}".encode()
