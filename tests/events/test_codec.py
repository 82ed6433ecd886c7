import json

import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from playbill_events import chain, codec
from playbill_events.base import FORMAT
from playbill_events.blobs import name_blob, pack, unpack
from playbill_events.errors import StoreError, UsageError
from playbill_events.files import FileChange, FilesChanged, FileVersion
from playbill_events.run import ProgramFinished, RunNoted, RunOutcome
from playbill_events.store.rows import from_stored, to_stored

TIME = "2026-12-25T10:00:00.000000Z"
words = st.sampled_from(["$moved", "$blobs", '"$moved"', "\0", "\n"]) | st.text(max_size=8)
texts = words | st.builds(lambda word, times: word * times, words, st.integers(100, 900))
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(words, inner, max_size=5),
    max_leaves=12,
)


def stored(event):
    payload, blobs = codec.encode(event, codec.event_json(event))
    return chain.extend(chain.GENESIS, 1, TIME, "host", event.TYPE, payload), blobs


@given(st.dictionaries(words, values, max_size=4), texts)
def test_any_data_comes_back_as_it_was_and_declares_exactly_its_blobs(outputs, outro):
    event = ProgramFinished(RunOutcome.SUCCESS, outputs=outputs, outro=outro)
    entry, blobs = stored(event)
    assert codec.decode("r", from_stored(to_stored("u", entry)), blobs.get).event == event
    assert set(codec.blob_ids(entry.payload)) == set(blobs)
    assert len(entry.payload) < 20 * codec.LARGE_FIELD


def test_the_content_of_a_file_is_declared_as_a_blob():
    blob = name_blob(b"content")
    entry, _ = stored(FilesChanged((FileChange("a", None, FileVersion("file", "0" * 40, blob)),)))
    assert codec.blob_ids(entry.payload) == [blob.id]


def test_a_field_at_its_default_is_not_stored_but_is_shown():
    entry, _ = stored(RunNoted("hello"))
    assert json.loads(entry.payload) == {"text": "hello"}
    shown = codec.record_data(codec.decode("r", entry, {}.get))
    assert shown["data"] == {"text": "hello", "level": "info", "restates": False}


@pytest.mark.parametrize("change", [{"format": FORMAT + 1}, {"type": "run.teleported"}])
def test_an_event_from_a_later_release_asks_for_an_upgrade(change):
    with pytest.raises(UsageError, match="Upgrade"):
        codec.decode("r", evolve(stored(RunNoted("x"))[0], **change), {}.get)


@pytest.mark.parametrize("payload", [b"", b"\xff", b"[]", b"{}", b'{"$moved":[[["a","b"],"0"]]}'])
def test_a_damaged_payload_is_reported_as_damage(payload):
    with pytest.raises(StoreError, match="Event 1 of run r cannot be read"):
        codec.decode("r", evolve(stored(RunNoted("x"))[0], payload=payload), lambda _: b"1")


@given(st.binary(max_size=40), st.integers(1, 200))
def test_a_blob_unpacks_to_its_content_and_grows_by_one_byte_at_most(piece, times):
    assert unpack(pack(piece * times)) == piece * times
    assert len(pack(piece * times)) <= len(piece * times) + 1


@pytest.mark.parametrize("packed", [b"", b"qabc", b"zabc"])
def test_a_blob_that_cannot_be_unpacked_is_an_error(packed):
    with pytest.raises(StoreError):
        unpack(packed)
