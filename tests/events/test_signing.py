from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest
from attrs import evolve
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from playbill_events.errors import UsageError
from playbill_events.signing import (
    KEY_FILE,
    KEY_VARIABLE,
    PublicKey,
    Seal,
    parse_public_keys,
    seal_head,
    signing_key,
)

KEY = ed25519.Ed25519PrivateKey.generate()
PUBLIC = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def private(key, encryption=None):
    return key.private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, encryption or NoEncryption()
    ).decode()


def test_racing_first_uses_agree_on_one_private_file(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: signing_key(tmp_path / "home", {}).public, range(16)))
    assert len(keys) == 1
    assert [path.name for path in (tmp_path / "home").iterdir()] == [KEY_FILE]
    assert (tmp_path / "home" / KEY_FILE).stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("line_end", ["\n", "\r\n", " ", "\\n"])
def test_a_supplied_key_survives_what_ci_does_to_line_ends(tmp_path, line_end):
    key = signing_key(tmp_path, {KEY_VARIABLE: private(KEY).replace("\n", line_end)})
    assert key.public.pem == PUBLIC
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_supplied_key_may_be_a_path(tmp_path, encoding):
    (tmp_path / "ci.pem").write_text(private(KEY), encoding)
    assert signing_key(tmp_path, {KEY_VARIABLE: str(tmp_path / "ci.pem")}).public.pem == PUBLIC


@pytest.mark.parametrize(
    "value",
    [
        PUBLIC,
        private(ec.generate_private_key(ec.SECP256R1())),
        private(KEY, BestAvailableEncryption(b"words")),
        private(KEY).splitlines()[1],
        private(KEY)[:50],
    ],
    ids=["public", "other curve", "encrypted", "bare body", "cut"],
)
def test_an_unusable_key_is_refused_without_being_quoted(value, tmp_path):
    with pytest.raises(UsageError, match=KEY_VARIABLE) as caught:
        signing_key(tmp_path, {KEY_VARIABLE: value})
    assert value[-25:] not in str(caught.value)


def test_a_seal_holds_for_its_own_run_event_and_hash_only(tmp_path):
    seal = Seal.parse(seal_head(tmp_path, {}, "uid", 7, "ab" * 32))
    assert seal.genuine
    for change in ({"uid": "other"}, {"seq": 8}, {"hash": "cd" * 32}, {"signature": "?"}):
        assert not evolve(seal, **change).genuine


def test_signatures_are_those_of_another_library_which_older_releases_used(tmp_path):
    key = signing_key(tmp_path, {KEY_VARIABLE: private(KEY)})
    assert b64decode(key.sign(b"words")) == KEY.sign(b"words")
    assert key.public.signed(b"words", b64encode(KEY.sign(b"words")).decode())


def test_a_key_or_a_signature_of_the_wrong_length_proves_nothing():
    raw, signature = KEY.public_key().public_bytes_raw(), KEY.sign(b"words")
    for key, message, given in [
        (raw[:-1], b"words", signature),
        (raw, b"words", b""),
        (raw, b"ords", signature + b"w"),
        (raw, signature[-1:] + b"words", signature[:-1]),
    ]:
        assert not PublicKey(key).signed(message, b64encode(given).decode())


def test_one_file_may_pin_several_keys_but_no_private_one(tmp_path):
    other = signing_key(tmp_path, {}).public
    assert [key.pem for key in parse_public_keys(PUBLIC + other.pem, "f")] == [PUBLIC, other.pem]
    with pytest.raises(UsageError, match="holds a private key"):
        parse_public_keys(private(KEY), "f")
