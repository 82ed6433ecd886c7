"""Ed25519 keys, and the seals that sign the head of a run's chain.

Every run signs, so this uses PyNaCl, which takes a fifth of the memory that `cryptography` does.
It is imported on use, because a command that only reads a log imports this module too.
"""

import json
import os
import tempfile
from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from playbill_events.classes import frozen
from playbill_events.errors import UsageError

KEY_VARIABLE = "PLAYBILL_SIGNING_KEY"
KEY_FILE = "signing-key.pem"
_MAKE_ONE = "Make one with `openssl genpkey -algorithm ed25519`."

# An Ed25519 key has exactly one DER form without attributes (RFC 8410): this, then its 32 bytes.
_PRIVATE_DER = bytes.fromhex("302e020100300506032b657004220420")
_PUBLIC_DER = bytes.fromhex("302a300506032b6570032100")


@frozen
class PublicKey:
    """An Ed25519 key that verifies seals and bundles."""

    raw: bytes

    @property
    def text(self) -> str:
        return b64encode(self.raw).decode()

    @property
    def fingerprint(self) -> str:
        return f"SHA256:{sha256(self.raw).hexdigest()}"

    @property
    def pem(self) -> str:
        return _pem("PUBLIC KEY", _PUBLIC_DER + self.raw)

    def signed(self, message: bytes, signature: str) -> bool:
        from nacl.exceptions import BadSignatureError
        from nacl.signing import VerifyKey

        try:
            VerifyKey(self.raw).verify(message, b64decode(signature, validate=True))
        except (BadSignatureError, ValueError):
            return False
        return True


class SigningKey:
    """The Ed25519 key with which this installation signs."""

    def __init__(self, seed: bytes) -> None:
        import nacl.signing

        self._key = nacl.signing.SigningKey(seed)
        self.public = PublicKey(bytes(self._key.verify_key))

    def sign(self, message: bytes) -> str:
        return b64encode(self._key.sign(message).signature).decode()

    def seal(self, uid: str, seq: int, hash: str) -> "Seal":
        return Seal(uid, seq, hash, self.public, self.sign(_sealed(uid, seq, hash)))


@frozen
class Seal:
    """A signer's word that the run `uid` had this hash at this event."""

    uid: str
    seq: int
    hash: str
    key: PublicKey
    signature: str

    @property
    def genuine(self) -> bool:
        return self.key.signed(_sealed(self.uid, self.seq, self.hash), self.signature)

    @property
    def text(self) -> str:
        fields = {"uid": self.uid, "seq": self.seq, "hash": self.hash}
        signed = {"key": self.key.text, "signature": self.signature}
        return json.dumps(fields | signed, separators=(",", ":"))

    @classmethod
    def parse(cls, text: str) -> "Seal":
        """Raises ValueError for anything but the form that `text` gives."""
        match json.loads(text):
            case {
                "uid": str(uid),
                "seq": int(seq),
                "hash": str(hashed),
                "key": str(key),
                "signature": str(signature),
            } if (uid + hashed).isascii():
                return cls(uid, seq, hashed, PublicKey(b64decode(key, validate=True)), signature)
        raise ValueError("not a seal")


def _sealed(uid: str, seq: int, hash: str) -> bytes:
    return f"playbill seal 1\n{uid}\n{seq}\n{hash}".encode()


def seal_head(home_data: Path, environ: Mapping[str, str], uid: str, seq: int, hash: str) -> str:
    """Sign the head of a run, as text for the store. Raises UsageError if there can be no key."""
    return signing_key(home_data, environ).seal(uid, seq, hash).text


def existing_key(home_data: Path, environ: Mapping[str, str]) -> SigningKey | None:
    """The supplied key, or else the home's if it has been made."""
    path = home_data / KEY_FILE
    return _supplied_key(environ) or (_read_private(path, str(path)) if path.exists() else None)


def signing_key(home_data: Path, environ: Mapping[str, str]) -> SigningKey:
    """The supplied key, or else the home's, which is made on first use."""
    if key := existing_key(home_data, environ):
        return key
    path = home_data / KEY_FILE
    try:
        home_data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=home_data, prefix=".key-") as draft:
            draft.write(_pem("PRIVATE KEY", _PRIVATE_DER + os.urandom(32)))
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole and never replaces, so of racing processes all use the first key.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    except OSError as error:
        raise UsageError(
            f"Cannot make the signing key {path}: {error.strerror}. "
            f"Set PLAYBILL_HOME to a folder that you can write, or set {KEY_VARIABLE}."
        ) from None
    return _read_private(path, str(path))


def parse_public_keys(text: str, name: object) -> list[PublicKey]:
    """Every public key in PEM text; there must be at least one."""
    bodies = _pem_bodies(text, "PUBLIC KEY")
    if bodies and all(len(body) == 44 and body.startswith(_PUBLIC_DER) for body in bodies):
        return [PublicKey(body[-32:]) for body in bodies]
    what = "holds a private key" if "PRIVATE KEY" in text else "is not an Ed25519 public key"
    raise UsageError(f"{name} {what}. Give the PEM text that `playbill key` prints for the signer.")


def _supplied_key(environ: Mapping[str, str]) -> SigningKey | None:
    value = environ.get(KEY_VARIABLE, "").strip()
    if not value:
        return None
    if "-----BEGIN" in value:
        return _parse_private(value, KEY_VARIABLE)
    # The value may be a mangled key, so no message repeats it.
    return _read_private(Path(os.path.expanduser(value)), f"the file that {KEY_VARIABLE} names")


def _read_private(path: Path, name: str) -> SigningKey:
    try:
        with path.open("rb") as file:
            content = file.read(65536)
    except OSError as error:
        raise UsageError(
            f"Cannot read {name}: {error.strerror}. "
            f"{KEY_VARIABLE} takes a private key as PEM text, or the path of one."
        ) from None
    wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return _parse_private(content.decode("utf-16" if wide else "utf-8", "replace"), name)


def _parse_private(text: str, name: str) -> SigningKey:
    for body in _pem_bodies(text, "PRIVATE KEY"):
        if len(body) == 48 and body.startswith(_PRIVATE_DER):
            return SigningKey(body[-32:])
    raise UsageError(f"There is no unencrypted Ed25519 private key in {name}. {_MAKE_ONE}")


def _pem(label: str, der: bytes) -> str:
    return f"-----BEGIN {label}-----\n{b64encode(der).decode()}\n-----END {label}-----\n"


def _pem_bodies(text: str, label: str) -> list[bytes]:
    """Lenient, because CI systems turn a secret's line breaks into blanks or a literal `\\n`."""
    blocks = text.replace("\\n", "").split(f"-----BEGIN {label}-----")[1:]
    try:
        return [b64decode("".join(block.split("-----")[0].split())) for block in blocks]
    except ValueError:
        return []
