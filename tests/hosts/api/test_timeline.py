import random
import sqlite3
from contextlib import closing

import pytest

from playbill_events.store.opening import open_store
from playbill_hosts.api.timeline import STRIDE, VERSION, Timeline
from playbill_projections.transcript import Transcript
from playbill_projections.view_fold import WINDOW, ViewFold
from tests.support.made_runs import busy_run, store_run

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
        "DELETE FROM snapshots WHERE key LIKE '%/0'",
        "UPDATE snapshots SET content = x'0102'",
        "UPDATE snapshots SET content = (SELECT content FROM snapshots WHERE key LIKE '%/1')",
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
    saved = store.snapshot(info.uid, f"scene/{VERSION}/0")
    assert saved.count(b"\n") == 9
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
