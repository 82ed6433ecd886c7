"""What each kind of store does with a log that was altered in it."""

import pytest
from attrs import evolve

from playbill_events import chain
from playbill_events.blobs import name_blob, pack
from playbill_events.errors import Damaged
from playbill_events.run import RunNoted
from playbill_events.store.rows import to_stored
from tests.support.logs import BEFORE, Log, release

FIRST_STOP, HEAD = 44, 49
AT = "WHERE originator_version ="


@pytest.fixture
def run(store, tmp_path, monkeypatch):
    # A made-up log keeps its key beside the store's name, which may be a URL.
    monkeypatch.chdir(tmp_path)
    return release(store).info


def damage_in(store, name="r1", **part):
    info = store.named(name)[0]
    with pytest.raises(Damaged, match=f"Run {name} is damaged at event") as caught:
        list(store.records(info, **{"upto": info.head} | part))
    return caught.value


@pytest.mark.parametrize(
    ("statements", "seq", "remaining"),
    [
        ([f"UPDATE events SET topic = 'step.retried' {AT} 7"], 7, HEAD - 1),
        ([(f"UPDATE events SET state = ? {AT} 7", b"\0")], 7, HEAD - 1),
        ([f"DELETE FROM events {AT} 7"], 7, HEAD - 1),
        (
            [
                f"UPDATE events SET originator_version = {to} {AT} {at}"
                for at, to in ((7, 99), (8, 7), (99, 8))
            ],
            7,
            HEAD,
        ),
        (["DELETE FROM events WHERE originator_version > 12"], 13, 12),
        (["DELETE FROM events"], 1, 0),
        (["DELETE FROM events WHERE originator_version > 12", "UPDATE runs SET head = 12"], 13, 12),
        (["UPDATE runs SET head = 20"], 21, HEAD),
        ([("UPDATE blobs SET content = ?", pack(b'"other"'))], 9, HEAD - 2),
        (["DELETE FROM blobs"], 9, HEAD - 2),
    ],
)
def test_reading_names_the_first_damage_and_the_rest_can_be_shown(
    store, run, statements, seq, remaining
):
    for statement in statements:
        store._execute(*([statement] if isinstance(statement, str) else statement))
    assert damage_in(store).seq == damage_in(store, upto=None).seq == seq
    info = store.run(run.uid)
    assert len(list(store.remains(info))) == remaining


def test_a_part_of_a_log_is_checked_as_far_as_it_goes(store, run):
    store._execute(f"DELETE FROM events {AT} 20")
    assert len(list(store.records(run, upto=19))) == 19
    assert len(list(store.records(run, 21))) == HEAD - 21
    assert list(store.records(run, HEAD)) == list(store.records(run, HEAD + 5)) == []
    assert damage_in(store, upto=20).seq == damage_in(store, after=15, upto=25).seq == 20


def test_a_chain_that_was_made_anew_does_not_fit_its_seal(store, run):
    *_, before, last = store.entries(run)
    made = chain.extend(before.hash, HEAD, last.time, last.actor, last.type, last.payload)
    store._execute(f"UPDATE events SET state = ? {AT} {HEAD}", to_stored(run.uid, made).state)
    assert damage_in(store).seq == FIRST_STOP + 1


@pytest.mark.parametrize(
    ("statement", "seq"),
    [
        ("UPDATE events SET topic = 'x' WHERE originator_version = 3 AND originator_id = ?", 3),
        ("DELETE FROM events WHERE originator_version > 12 AND originator_id = ?", 13),
        ("DELETE FROM runs WHERE uid = ?", 1),
        ("UPDATE runs SET parent_uid = uid, parent_seq = 5 WHERE uid = ?", 1),
    ],
)
def test_a_fork_is_damaged_by_what_it_inherits(store, run, statement, seq):
    first = Log(store, "f1", fork=(run, FIRST_STOP + 1)).finish()
    Log(store, "f2", fork=(first, first.head)).finish()
    store._execute(statement, run.uid)
    assert damage_in(store, "f2").seq == seq


def test_a_row_that_is_behind_or_ahead_of_a_live_run_is_no_damage(store, run):
    log = Log(store, "live")
    earlier = log.commit()
    log.add("host", RunNoted("more")).finish()
    assert len(list(store.records(earlier, upto=earlier.head))) == 1
    assert len(list(store.records(earlier))) == len(list(store.records(evolve(earlier, head=9))))


@pytest.mark.parametrize("content", [pack(b"other"), b"z\0", b"?", b""])
def test_an_altered_blob_is_refused_until_a_commit_brings_it_again(store, run, content):
    blob = name_blob(BEFORE.encode()).id
    store._execute("UPDATE blobs SET content = ? WHERE id = ?", content, bytes.fromhex(blob))
    with pytest.raises(Damaged, match=f"{blob} .* does not match its hash"):
        store.blob(blob)
    release(store, "r2")
    assert store.blob(blob) == BEFORE.encode()
