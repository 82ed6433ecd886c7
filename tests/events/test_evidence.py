"""A run in a store, altered there with SQL."""

import sqlite3
from contextlib import closing

import pytest
from attrs import evolve

from playbill_events import chain
from playbill_events.errors import Damaged
from playbill_events.evidence import StoredHistory, check_pins
from playbill_events.run import RunNoted
from playbill_events.signing import signing_key
from playbill_events.store.opening import open_store
from playbill_events.store.rows import to_stored
from tests.support.forgery import export
from tests.support.logs import Log, release

FIRST_STOP, HEAD = 44, 49


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path / "store.db")) as store:
        assert release(store).info.head == HEAD
        yield store


def sql(store, statement, *values):
    with closing(sqlite3.connect(store.name)) as connection, connection:
        connection.execute(statement, values)


def history(store, name="r1"):
    return StoredHistory(store, store.named(name)[0])


def damage_in(store, name="r1"):
    with pytest.raises(Damaged) as caught:
        list(history(store, name).checked())
    return caught.value


def rewrite(store, seq):
    info, previous = store.named("r1")[0], chain.GENESIS
    for entry in list(store.entries(info)):
        if entry.seq >= seq:
            payload = entry.payload.replace(b"maintainer", b"someone")
            entry = chain.extend(previous, entry.seq, entry.time, entry.actor, entry.type, payload)
            state = to_stored(info.uid, entry).state
            sql(store, "UPDATE events SET state = ? WHERE originator_version = ?", state, entry.seq)
        previous = entry.hash


@pytest.mark.parametrize(
    ("statement", "seq"),
    [
        ("UPDATE events SET state = CAST(state || ' ' AS BLOB) WHERE originator_version = 7", 7),
        ("UPDATE events SET topic = 'run.noted' WHERE originator_version = 7", 7),
        ("UPDATE events SET state = x'00' WHERE originator_version = 7", 7),
        ("UPDATE events SET state = 'text' WHERE originator_version = 7", 7),
        ("DELETE FROM events WHERE originator_version = 7", 7),
        ("DELETE FROM events WHERE originator_version > 46", 47),
        ("DELETE FROM events", 1),
        ("UPDATE blobs SET content = x'7278'", 9),
        ("DELETE FROM blobs", 9),
        (f"DELETE FROM seals WHERE seq = {HEAD}", FIRST_STOP + 1),
        (f"UPDATE seals SET seal = 'x' WHERE seq = {HEAD}", HEAD),
        ("UPDATE runs SET head = 20", 21),
    ],
)
def test_the_first_damaged_event_is_named(store, statement, seq):
    sql(store, statement)
    assert damage_in(store).seq == seq


def test_a_cut_tail_is_caught_by_its_seal_though_the_catalogue_is_made_to_fit(store):
    sql(store, "DELETE FROM events WHERE originator_version > ?", FIRST_STOP)
    sql(store, "UPDATE runs SET head = ?", FIRST_STOP)
    assert damage_in(store).seq == FIRST_STOP + 1


def test_a_tail_cut_together_with_its_seal_fails_a_pin(store, tmp_path):
    sql(store, "DELETE FROM events WHERE originator_version > 46")
    sql(store, "DELETE FROM seals WHERE seq > 46")
    sql(store, "UPDATE runs SET head = 46")
    assert len(list(history(store).checked())) == 46
    with pytest.raises(Damaged, match="events 45 to 46"):
        check_pins(history(store), [signing_key(tmp_path, {}).public])


def test_a_rewritten_chain_is_placed_between_two_seals(store):
    rewrite(store, 47)
    assert "rewritten; events 45 to 49" in str(damage_in(store))
    sql(store, "DELETE FROM seals WHERE seq = ?", HEAD)
    assert damage_in(store).seq == FIRST_STOP + 1


def test_one_run_cannot_pass_for_another(store):
    sql(store, "UPDATE runs SET id = 'other'")
    assert "another run" in str(damage_in(store, "other"))


def test_a_fork_of_a_fork_is_checked_with_its_ancestors_seals(store):
    first = Log(store, "f1", fork=(store.named("r1")[0], FIRST_STOP + 1)).finish()
    Log(store, "f2", fork=(first, first.head)).finish()
    assert [seal.seq for seal in history(store, "f2").seals()] == [44, 47, 49]
    assert len(list(history(store, "f2").checked())) == 49
    sql(store, "DELETE FROM events WHERE originator_version = 3")
    assert damage_in(store, "f2").seq == 3


def test_a_run_that_moves_on_meanwhile_is_checked_as_it_stood(store):
    log = Log(store, "live")
    earlier = log.commit()
    log.add("host", RunNoted("more")).finish()
    assert len(list(StoredHistory(store, earlier).checked())) == 1
    assert len(list(StoredHistory(store, evolve(earlier, head=3)).checked())) == 3


def test_damage_is_never_signed_into_a_bundle(store, tmp_path):
    rewrite(store, 47)
    with pytest.raises(Damaged):
        export(store, store.named("r1")[0], tmp_path / "run.zip", tmp_path)
