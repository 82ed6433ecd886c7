"""Every way of altering a bundle is caught, by Playbill and by a verifier of the written format."""

import json
import zipfile
from copy import deepcopy
from types import SimpleNamespace

import pytest
from cryptography.exceptions import InvalidSignature
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_events.bundle.reading import open_bundle
from playbill_events.errors import Damaged, UsageError
from playbill_events.evidence import check_pins
from playbill_events.run import RunNoted
from playbill_events.signing import signing_key
from playbill_events.store.opening import open_store
from tests.events.bundle.independent_verifier import verify
from tests.support.forgery import Parts, check, export
from tests.support.logs import Log, release

QUICK = settings(max_examples=25)


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with open_store(str(home / "store.db")) as store:
        parent = release(store).info
        fork = Log(store, "f1", fork=(parent, parent.head - 2))
        fork.add('é"\n\x7f😀', RunNoted("\u2028\x00$moved " * 200)).resume().finish()
        whole = export(store, fork.info, home / "whole.zip", home)
        bare = export(store, fork.info, home / "bare.zip", home, content=False)
    key = signing_key(home, {}).public
    return SimpleNamespace(whole=whole, bare=bare, key=key, folder=home, events=fork.info.head)


def damage_in(parts, signed):
    path = parts.pack(signed.folder / "altered.zip")
    with pytest.raises((ValueError, LookupError, InvalidSignature)):
        verify(path, [signed.key.pem])
    with pytest.raises(Damaged) as caught:
        check(path)
    return caught.value


def an_event(data, signed, last=0):
    return data.draw(st.integers(1, signed.events + last))


def test_both_verifiers_accept_a_fork_with_and_without_its_content(signed):
    assert check(signed.whole) == signed.events
    assert check(signed.bare) < 5
    for path in (signed.whole, signed.bare):
        assert verify(path, [signed.key.pem]) == signed.events


def test_repacking_with_other_spacing_is_no_damage(signed):
    assert check(Parts(signed.whole).pack(signed.folder / "same.zip")) == signed.events


def test_lines_are_event_records_with_their_large_values_in_place(signed):
    lines = Parts(signed.whole).lines
    assert [line["seq"] for line in lines] == list(range(1, signed.events + 1))
    assert {line["run"] for line in lines} == {"f1"}
    read = next(line for line in lines if line["type"] == "tool.finished")
    assert "$moved" in read["payload"]
    assert read["data"]["output"].count("def total") == 8


@QUICK
@given(st.data())
@pytest.mark.parametrize("kind", ["whole", "bare"])
def test_an_edit_to_any_field_names_that_event(signed, kind, data):
    parts, seq = Parts(getattr(signed, kind)), an_event(data, signed)
    line = parts.lines[seq - 1]
    name = data.draw(st.sampled_from([*line, "extra"]))
    value = line.get(name)
    if isinstance(value, str):
        at = data.draw(st.integers(0, len(value) - 1))
        line[name] = value[:at] + ("1" if value[at] == "0" else "0") + value[at + 1 :]
    else:
        line[name] = value + 1 if isinstance(value, int) else (value or {}) | {"by": "someone"}
    assert damage_in(parts, signed).seq == seq


@QUICK
@given(st.data())
def test_an_edit_to_data_and_payload_alike_names_that_event(signed, data):
    parts, seq = Parts(signed.whole), an_event(data, signed)
    parts.set_field(seq, "by", "someone")
    assert damage_in(parts, signed).seq == seq


@QUICK
@given(st.data())
def test_a_removed_event_is_named(signed, data):
    parts, seq = Parts(signed.whole), an_event(data, signed)
    del parts.lines[seq - 1]
    assert damage_in(parts, signed).seq == seq


@QUICK
@given(st.data())
def test_an_added_event_is_named(signed, data):
    parts, seq = Parts(signed.whole), an_event(data, signed, last=1)
    forged = deepcopy(data.draw(st.sampled_from([x for x in parts.lines if x["seq"] != seq])))
    parts.lines.insert(seq - 1, forged | {"seq": seq})
    assert damage_in(parts, signed).seq == seq


@QUICK
@given(st.data())
def test_of_two_swapped_events_the_first_is_named(signed, data):
    parts = Parts(signed.whole)
    places = st.sets(st.integers(0, signed.events - 1), min_size=2, max_size=2)
    one, two = sorted(data.draw(places))
    parts.lines[one], parts.lines[two] = parts.lines[two], parts.lines[one]
    if data.draw(st.booleans()):
        parts.lines[one]["seq"], parts.lines[two]["seq"] = one + 1, two + 1
    assert damage_in(parts, signed).seq == one + 1


@QUICK
@given(st.data())
def test_a_changed_or_removed_blob_names_the_first_event_that_needs_it(signed, data):
    parts = Parts(signed.whole)
    name = data.draw(st.sampled_from(parts.blobs))
    content = bytearray(parts.files.pop(name))
    if data.draw(st.booleans()):
        content[data.draw(st.integers(0, len(content) - 1))] ^= 1
        parts.files[name] = bytes(content)
    assert damage_in(parts, signed).seq == parts.first_use(name)


@QUICK
@given(st.data())
def test_a_cut_tail_is_caught_even_if_the_manifest_is_made_to_fit(signed, data):
    parts, kept = Parts(signed.whole), an_event(data, signed, last=-1)
    del parts.lines[kept:]
    assert damage_in(parts, signed).seq == kept + 1
    parts.rechain()
    parts.manifest["seals"] = [seal for seal in parts.manifest["seals"] if seal["seq"] <= kept]
    damage_in(parts, signed)


@QUICK
@given(st.data())
def test_a_rewritten_chain_is_caught_no_later_than_the_edit_or_its_fork(signed, data):
    parts, seq = Parts(signed.whole), an_event(data, signed)
    parts.set_field(seq, "by", "someone")
    parts.rechain()
    if data.draw(st.booleans()):
        parts.manifest["seals"] = []
    fork = next(line["seq"] for line in parts.lines if line["type"] == "run.forked")
    found = damage_in(parts, signed).seq
    assert found <= seq or found == fork


def test_a_forgery_under_another_key_is_caught_only_by_pinning(signed, tmp_path):
    parts = Parts(signed.whole)
    parts.set_field(signed.events - 1, "user", "someone")
    parts.sign(tmp_path)
    path = parts.pack(tmp_path / "forged.zip")
    assert check(path) == signed.events
    with open_bundle(path) as bundle, pytest.raises(Damaged, match="not a pinned key"):
        check_pins(bundle, [signed.key])
    with pytest.raises(ValueError, match="untrusted"):
        verify(path, [signed.key.pem])


def test_an_approval_cannot_be_hidden_by_leaving_its_payload_out(signed):
    parts, bare = Parts(signed.whole), Parts(signed.bare)
    seq = next(line["seq"] for line in parts.lines if line["type"] == "permission.decided")
    parts.lines[seq - 1] = bare.lines[seq - 1]
    assert damage_in(parts, signed).seq == seq
    parts.manifest["withheld"] = 1
    assert "signature" in str(damage_in(parts, signed))


def test_an_added_blob_is_caught(signed):
    parts = Parts(signed.whole)
    parts.files["blobs/" + "a" * 64] = b"extra"
    assert "was added" in str(damage_in(parts, signed))


def test_a_repeated_key_cannot_show_another_reader_something_else(signed, tmp_path):
    with zipfile.ZipFile(signed.whole) as old, zipfile.ZipFile(tmp_path / "b.zip", "w") as new:
        for name in old.namelist():
            content = old.read(name)
            if name == "events.jsonl":
                content = content.replace(b'{"run":', b'{"data":{"id":"other"},"run":', 1)
            new.writestr(name, content)
    with pytest.raises(Damaged, match="event 1"):
        check(tmp_path / "b.zip")


@settings(QUICK, max_examples=200)
@given(st.data())
def test_any_flipped_byte_is_refused_or_changes_nothing_that_is_read(signed, data):
    content = bytearray(signed.whole.read_bytes())
    anywhere, directory = (
        st.integers(len(content) - n, len(content) - 1) for n in (len(content), 900)
    )
    content[data.draw(anywhere | directory)] ^= data.draw(st.integers(1, 255))
    path = signed.folder / "flipped.zip"
    path.write_bytes(content)
    try:
        with open_bundle(path) as flipped, open_bundle(signed.whole) as original:
            assert list(flipped.entries()) == list(original.entries())
    except (Damaged, UsageError):
        pass


def test_a_bundle_without_content_keeps_only_who_said_yes_and_the_outcome(signed):
    parts = Parts(signed.bare)
    assert parts.blobs == []
    shown = [line["data"] for line in parts.lines if line["data"]]
    assert [data.get("by") or data["outcome"] for data in shown] == [
        *("dev", "waiting", "maintainer", "success")
    ]
    assert "salt" not in json.dumps([line for line in parts.lines if not line["data"]])
