"""The DSSE envelope of an in-toto statement, as cosign and other verifiers read it."""

import json
from base64 import b64decode, b64encode

from playbill_events.bundle.manifest import without_repeats
from playbill_events.classes import frozen
from playbill_events.signing import PublicKey, SigningKey

PAYLOAD_TYPE = "application/vnd.in-toto+json"


@frozen
class Signed:
    """A statement's bytes, and signatures that may or may not hold."""

    payload: bytes
    signatures: tuple[str, ...]

    @classmethod
    def by(cls, key: SigningKey, payload: bytes) -> "Signed":
        return cls(payload, (key.sign(_signed_part(payload)),))

    @classmethod
    def parse(cls, text: str) -> "Signed":
        """Raises one of UNREADABLE."""
        fields = json.loads(text, object_pairs_hook=without_repeats)
        if fields["payloadType"] != PAYLOAD_TYPE:
            raise ValueError("not an in-toto statement")
        signatures = tuple(str(each["sig"]) for each in fields["signatures"])
        return cls(b64decode(fields["payload"], validate=True), signatures)

    @property
    def text(self) -> str:
        """One line."""
        # A verifier skips a signature whose `keyid` is not spelled its own way, but tries this.
        signatures = [{"keyid": "", "sig": each} for each in self.signatures]
        payload = b64encode(self.payload).decode()
        fields = {"payloadType": PAYLOAD_TYPE, "payload": payload, "signatures": signatures}
        return json.dumps(fields, separators=(",", ":"))

    def is_by(self, key: PublicKey) -> bool:
        return any(key.signed(_signed_part(self.payload), each) for each in self.signatures)


def _signed_part(payload: bytes) -> bytes:
    kind = PAYLOAD_TYPE.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
