"""The in-toto statement, whose keys are these classes' fields. See docs/reference/format.md."""

import json
from base64 import b64decode
from hashlib import sha256

from cattrs import BaseValidationError

from playbill_events.bundle.manifest import without_repeats
from playbill_events.classes import frozen
from playbill_events.codec import from_data, to_data
from playbill_events.dsse import Signed
from playbill_events.errors import UNREADABLE
from playbill_events.signing import PublicKey, SigningKey

STATEMENT = "https://in-toto.io/Statement/v1"
PREDICATE = "urn:playbill:checks:v1"


@frozen
class Checked:
    """One check's latest result."""

    command: str
    dir: str
    seq: int
    time: str
    where: str
    """`clone` for a landing's, or else `workspace`."""


@frozen
class Uncounted:
    """A check of the run that says nothing of this tree."""

    command: str
    dir: str
    seq: int
    because: str


@frozen
class Approval:
    """A person's yes, or their answer, whose text is left out."""

    seq: int
    time: str
    kind: str
    subject: str
    outcome: str
    by: str
    evidence: str


@frozen
class Log:
    """The run's log, as far as it went."""

    run: str
    uid: str
    events: int
    head: str
    foreign: int
    """So many of its first events came in a bundle that another key signed."""


@frozen
class Predicate:
    """What is said of the tree."""

    passed: tuple[Checked, ...]
    failed: tuple[Checked, ...]
    uncounted: tuple[Uncounted, ...]
    models: tuple[str, ...]
    approvals: tuple[Approval, ...]
    allowed: dict[str, int]
    log: Log
    key: str


@frozen
class Attestation:
    """Its text may be a stranger's, and counts only if it is `genuine`."""

    tree: str
    predicate: Predicate
    signer: PublicKey
    envelope: Signed

    @classmethod
    def signed(
        cls, tree: str, content: bytes, predicate: Predicate, key: SigningKey
    ) -> "Attestation":
        """`content` is the tree object's. Cosign matches a subject by no digest but SHA-256."""
        digest = {"gitTree": tree, "sha256": sha256(content).hexdigest()}
        statement = {
            "_type": STATEMENT,
            "subject": [{"name": "tree", "digest": digest}],
            "predicateType": PREDICATE,
            "predicate": to_data(predicate),
        }
        payload = json.dumps(statement, separators=(",", ":")).encode()
        return cls(tree, predicate, key.public, Signed.by(key, payload))

    @classmethod
    def parse(cls, text: str) -> "Attestation | None":
        """None for anything but an envelope with a statement of ours."""
        try:
            envelope = Signed.parse(text)
            fields = json.loads(envelope.payload, object_pairs_hook=without_repeats)
            if (fields["_type"], fields["predicateType"]) != (STATEMENT, PREDICATE):
                return None
            [subject], predicate = fields["subject"], from_data(fields["predicate"], Predicate)
            signer = PublicKey(b64decode(predicate.key, validate=True))
            return cls(str(subject["digest"]["gitTree"]), predicate, signer, envelope)
        except (BaseValidationError, OverflowError, *UNREADABLE):
            return None

    @property
    def genuine(self) -> bool:
        return self.envelope.is_by(self.signer)
