from hashlib import sha256

from hypothesis import given
from hypothesis import strategies as st

from playbill_events import chain
from playbill_events.store.rows import from_stored, to_stored

TIME = "2026-12-25T10:00:00.000000Z"
digests = st.binary(min_size=32, max_size=32).map(bytes.hex)
FIELDS = (
    digests,
    st.integers(1, 2**40),
    st.datetimes().map(lambda time: f"{time.isoformat()}Z"),
    st.text(),
    st.sampled_from(["run.started", "run.noted", "tool.finished"]),
    st.integers(1, 9),
    digests,
)


def test_a_link_is_the_digest_of_seven_lines():
    lines = f'{"0" * 64}\n1\n7\n{TIME}\n"caf\\u00e9\\n"\nrun.noted\n{"ab" * 32}'
    found = chain.link(chain.GENESIS, 7, TIME, "café\n", "run.noted", 1, "ab" * 32)
    assert found == sha256(lines.encode()).hexdigest()


@given(st.tuples(*FIELDS), st.tuples(*FIELDS))
def test_a_change_to_any_one_field_changes_the_hash(one, other):
    for place, value in enumerate(other):
        changed = (*one[:place], value, *one[place + 1 :])
        assert (chain.link(*one) == chain.link(*changed)) == (one == changed)


@given(digests, st.text(), st.binary())
def test_an_entry_survives_storage_and_can_be_checked_without_its_payload(last, actor, payload):
    entry = chain.extend(last, 3, TIME, actor, "run.noted", payload)
    assert from_stored(to_stored("uid", entry)) == entry
    digest = chain.payload_digest(entry.salt, payload)
    assert chain.link(last, 3, TIME, actor, "run.noted", entry.format, digest) == entry.hash


def test_a_payload_cannot_be_guessed_from_its_hash():
    twice = [chain.extend(chain.GENESIS, 1, TIME, "host", "run.noted", b"{}") for _ in range(2)]
    assert twice[0].hash != twice[1].hash
