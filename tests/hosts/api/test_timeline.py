import os
import random
import sqlite3
from contextlib import closing

import pytest

from playbill import ProgramInput
from playbill_actors.config.home import Home
from playbill_events.store.opening import open_store
from playbill_hosts.api import checkpoints
from playbill_hosts.api.checkpoints import STRIDE, VERSION, Checkpoints, Indexer
from playbill_hosts.api.indexing import SHORT, index_stored
from playbill_hosts.api.running import run_program_sync
from playbill_hosts.api.timeline import Timeline
from playbill_hosts.erasing.eraser import erase
from playbill_hosts.erasing.sought import Sought
from playbill_projections.transcript import Transcript
from playbill_projections.view_fold import WINDOW, ViewFold
from tests.support.long_runs import long_run
from tests.support.made_runs import busy_run, store_run
from tests.support.postgres import server
from tests.support.stored_logs import STORES, open_copy

pytestmark = pytest.mark.slow

LENGTH = 4500


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path / "store.db")) as store:
        yield store


def indexed(store, info):
    timeline = Timeline(store, info)
    while timeline.indexed < info.head:
        timeline.index(info.head)
    timeline.save()
    return timeline


def folded(store, info, seqs):
    view_fold, snapshots = ViewFold(), {}
    for record in store.records(info):
        view_fold.evolve(record)
        if record.seq in seqs:
            snapshots[record.seq] = view_fold.snapshot()
    return snapshots


def change_snapshots(store, statement, *values):
    with closing(sqlite3.connect(store.name)) as database, database:
        assert database.execute(statement, values).rowcount


@pytest.mark.parametrize("seed", range(2))
def test_a_moment_from_a_checkpoint_equals_the_fold_from_the_start(store, seed):
    info = store_run(store, busy_run(LENGTH, seed))
    indexed(store, info)
    seqs = random.Random(seed).sample(range(1, LENGTH), 25) + [*range(STRIDE, LENGTH, STRIDE), 1]
    expected, reopened = folded(store, info, {*seqs, LENGTH}), Timeline(store, info)
    assert reopened.indexed == LENGTH - LENGTH % STRIDE
    for seq in [LENGTH, *seqs]:
        assert reopened.at(seq) == expected[seq]


@pytest.mark.parametrize("path", STORES, ids=lambda path: path.stem)
def test_a_fold_can_be_taken_up_at_any_event_of_any_kind_of_run(path, tmp_path):
    with open_copy(path, tmp_path) as store:
        for info in store.runs():
            saved, whole, taken_up = Checkpoints(store, info), ViewFold(), ViewFold()
            for record in store.records(info):
                whole.evolve(record)
                taken_up.evolve(record)
                assert taken_up.snapshot() == whole.snapshot()
                if record.seq % 3 == 0:
                    saved.add(taken_up)
                    taken_up = saved.restore(record.seq)
                    assert taken_up.seq == record.seq


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_long_run_and_its_fork_are_indexed_before_anyone_looks(kind, tmp_path):
    location = server().new_database() if kind == "postgres" else str(tmp_path / "store.db")
    place = {"home": Home(tmp_path, tmp_path, location), "environ": {"PATH": os.environ["PATH"]}}
    name = long_run(tmp_path, 3600, **place)
    fork = ProgramInput(tmp_path / "fork", resume=name, fork_at=2900, max_calls=1, **place)
    run_program_sync(None, fork)
    with open_store(location) as store:
        for info in store.runs():
            timeline = Timeline(store, info)
            assert SHORT <= timeline.indexed <= info.head
            seqs = [info.head, *random.Random(0).sample(range(1, info.head), 10)]
            whole = folded(store, info, set(seqs))
            assert [timeline.at(seq) for seq in seqs] == [whole[seq] for seq in seqs]
            late = Checkpoints(store, info)
            late.add(late.restore(info.head))
            assert store.delete(info.uid)
            late.save()
        assert not store.query("SELECT key FROM snapshots")


def test_a_short_run_stores_no_checkpoint(tmp_path):
    long_run(tmp_path, 600, home=tmp_path)
    with open_store(str(tmp_path / "store.db")) as store:
        assert store.latest().head > STRIDE and not store.query("SELECT key FROM snapshots")


def test_a_run_goes_on_when_indexing_fails(tmp_path, monkeypatch):
    failed = []
    monkeypatch.setattr("playbill_hosts.api.indexing.SHORT", 20)
    monkeypatch.setattr(Indexer, "take", lambda *_: failed.append(1) or 1 / 0)
    long_run(tmp_path, 200, home=tmp_path)
    assert failed == [1]


def test_large_checkpoints_are_further_apart_and_a_reader_fills_the_gaps(store, monkeypatch):
    monkeypatch.setattr(checkpoints, "BYTES_AN_EVENT", 10)
    info = store_run(store, busy_run(LENGTH))
    index_stored(store, info)
    made = len(store.query("SELECT key FROM snapshots"))
    assert 1 < made < LENGTH // STRIDE // 2
    timeline, seqs = Timeline(store, info), [*range(STRIDE + 1, 3000, STRIDE), LENGTH]
    assert LENGTH - timeline.indexed < STRIDE, "a screen opens at the end"
    assert [timeline.at(seq) for seq in seqs] == [*folded(store, info, set(seqs)).values()]
    timeline.save()
    assert len(store.query("SELECT key FROM snapshots")) > made


def test_a_screen_that_was_open_during_an_erasure_stores_nothing_of_the_text(tmp_path):
    long_run(tmp_path, 600, home=tmp_path)
    with open_store(str(tmp_path / "store.db")) as store:
        timeline = Timeline(store, info := store.latest())
        secret = timeline.at(STRIDE).changes[0].path
        assert erase(store, Home(tmp_path, tmp_path, store.name), Sought(secret), None).runs
        timeline.save()
        assert not store.query("SELECT key FROM snapshots")
        indexed(store, store.latest())
        assert secret.encode() not in store.snapshot(info.uid, f"scene/{VERSION}/{STRIDE}")


def test_a_long_run_that_was_never_indexed_opens_as_a_sketch_with_its_true_ending(store):
    info = store_run(store, busy_run(LENGTH))
    timeline, whole = Timeline(store, info), folded(store, info, {LENGTH})[LENGTH]
    sketch = timeline.at(LENGTH)
    assert (sketch.exact, timeline.indexed) == (False, 0)
    assert (sketch.status, sketch.entries[-30:]) == ("aborted", whole.entries[-30:])
    assert sketch.usage.input_tokens == whole.usage.input_tokens


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM snapshots",
        "DELETE FROM snapshots WHERE key LIKE '%/_00'",
        "UPDATE snapshots SET content = x'0102'",
        "UPDATE snapshots SET content = (SELECT content FROM snapshots WHERE key LIKE '%/4400')",
    ],
)
def test_lost_or_damaged_checkpoints_are_rebuilt(store, damage):
    info = store_run(store, busy_run(LENGTH))
    timeline = indexed(store, info)
    expected = timeline.at(1000), timeline.at(LENGTH)
    timeline.at(4100)
    change_snapshots(store, damage)
    assert timeline.at(1000) == expected[0]
    assert indexed(store, info).at(LENGTH) == expected[1]


def test_checkpoints_copy_no_message(store):
    info = store_run(store, busy_run(LENGTH))
    indexed(store, info)
    keys = [f"scene/{VERSION}/{seq}" for seq in range(STRIDE, LENGTH, STRIDE)]
    saved = b"".join(store.snapshot(info.uid, key) for key in keys)
    for text in (b"Look **", b"a line of output", b"Mind the lock file", b"def total", b"May it"):
        assert text not in saved


def test_reading_back_reaches_every_entry_once(store):
    info = store_run(store, busy_run(1500))
    timeline, whole = indexed(store, info), Transcript()
    for record in store.records(info):
        whole.evolve(record)
    entries = timeline.at(info.head).entries
    assert len(entries) == WINDOW
    while earlier := timeline.before(entries[0]):
        entries = earlier + entries
    assert [(e.seq, e.kind) for e in entries] == [(e.seq, e.kind) for e in whole.entries]


def test_hopping_goes_from_one_entry_to_the_next_and_back(store):
    info = store_run(store, busy_run(600))
    timeline = indexed(store, info)
    starts = sorted({entry.seq for entry in timeline.at(500).entries})[-5:]
    assert [timeline.hop(seq, 1, info.head) for seq in starts[:-1]] == starts[1:]
    assert timeline.hop(starts[-1], -3, info.head) == starts[1]
