"""What every store does, on SQLite and on PostgreSQL."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from playbill_events.errors import Fenced, StoreError, UsageError
from playbill_events.store.base import PAGE
from playbill_events.store.opening import open_store
from playbill_events.store.rows import Letter
from tests.support.cli import PATIENCE, tool, until
from tests.support.streams import Stream, elsewhere

texts = st.text(max_size=5) | st.text(min_size=1, max_size=5).map(lambda word: word * 700)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.lists(texts, min_size=1, max_size=4), min_size=1, max_size=4), st.data())
def test_any_span_reads_back_as_it_was_committed_however_often(store, commits, data):
    stream = Stream()
    for commit in commits:
        batch = stream.batch(*commit)
        for _ in range(data.draw(st.integers(1, 2))):
            store.commit(batch)
    written = sum(commits, [])
    after, upto = (data.draw(st.integers(0, len(written) + 1)) for _ in range(2))
    assert stream.texts(store, after, upto) == written[after:upto]
    assert store.run(stream.uid) == stream.info


def test_a_fork_reads_its_parent_across_pages_and_keeps_it_from_deletion(store):
    parent, numbers = Stream(), [str(n) for n in range(PAGE + 5)]
    store.commit(batch := parent.batch(*numbers))
    follows = batch.entries[PAGE + 1].hash
    fork = Stream(follows=follows, parent_uid=parent.uid, parent_seq=PAGE + 2, head=PAGE + 2)
    store.commit(fork.batch("own"))
    assert fork.texts(store) == [*numbers[: PAGE + 2], "own"]
    assert not store.delete(parent.uid)
    assert store.delete(fork.uid) and store.delete(parent.uid)
    assert store.runs() == []


def test_many_runs_are_read_at_once_in_the_order_of_their_ids(store):
    streams = [Stream() for _ in range(4)]
    for stream in streams:
        store.commit(stream.batch("start"))
    first, second, third, _ = streams
    uids = [first.uid, second.uid, *(f"absent-{n}" for n in range(PAGE)), third.uid]
    wanted = sorted((first.info, second.info, third.info), key=lambda info: info.id)
    assert store.runs_among(uids) == wanted
    assert store.runs_among([]) == []


def test_of_two_writers_one_wins_and_the_other_runs_in_the_commit_go_through(store):
    first = Stream()
    store.commit(first.batch("start"))
    others = [Stream() for _ in range(10)]
    batches = [copy.copy(first).batch("a"), first.batch("b"), *(s.batch("x") for s in others)]
    with ThreadPoolExecutor(len(batches)) as pool:
        errors = [done.exception() for done in [pool.submit(store.commit, b) for b in batches]]
    assert [type(error) for error in errors if error] == [Fenced]
    assert first.texts(store) == ["start", "b" if errors[0] else "a"]
    assert all(other.texts(store) == ["x"] for other in others)


def test_a_taken_id_is_refused_and_a_prefix_is_taken_literally(store):
    for id in ("a_b", "axb", "a_bc"):
        store.commit(Stream(id).batch("x"))
    with pytest.raises(UsageError, match="taken"):
        store.commit(Stream("a_b").batch("x"))
    assert [info.id for info in store.named("a_b")] == ["a_b"]
    assert {info.id for info in store.named("a_")} == {"a_b", "a_bc"}
    assert store.named("%") == store.named("?") == []


def test_letters_keep_their_order_and_leave_with_the_commit_that_logs_them(store):
    stream = Stream()
    store.commit(stream.batch("start"))
    letters = [Letter(id, {"text": f"{id}\0"}) for id in "cab"]
    for letter in letters:
        store.post(stream.uid, letter)
    until(lambda: store.has_mail(stream.uid))
    assert store.inbox(stream.uid) == letters and not store.has_mail("another")
    store.commit(stream.batch("read", consumed=tuple("cab"), seals=((2, "seal"),)))
    until(lambda: not store.has_mail(stream.uid))
    assert store.inbox(stream.uid) == [] and store.seals(stream.uid) == [(2, "seal")]


def test_a_snapshot_can_be_replaced(store):
    for content in (b"old", b"\0new" * 500):
        store.set_snapshot("uid", "key", content)
    assert (store.snapshot("uid", "key"), store.snapshot("uid", "other")) == (content, None)


def test_a_wait_ends_with_the_next_commit_or_else_with_its_time(store):
    stream = Stream()
    store.commit(stream.batch("start"))
    assert store.wait(stream.uid, 0, 0) and not store.wait(stream.uid, 1, 0.05)
    with ThreadPoolExecutor() as pool:
        woken = pool.submit(store.wait, stream.uid, 1, PATIENCE)
        store.commit(stream.batch("more"))
        assert woken.result()


def test_a_lease_has_one_holder_and_ends_with_its_process(store, location):
    lease = store.acquire("ours")
    assert store.is_held("ours") and store.acquire("ours") is None
    code = "print(store.acquire('ours') is None, bool(store.acquire('theirs')))"
    with elsewhere(location, code) as other:
        assert other.stdout.readline() == "True True\n"
        assert store.is_held("theirs") and store.acquire("theirs") is None
        other.kill()
    until(lambda: not store.is_held("theirs"))
    lease.release()
    for uid in ("ours", "theirs"):
        assert not store.is_held(uid)
        store.acquire(uid).release()


def test_a_sweep_removes_only_the_blobs_that_no_event_needs(store):
    kept, gone = Stream(), Stream()
    store.commit(kept.batch("shared" * 200))
    store.commit(batch := gone.batch("shared" * 200, "alone" * 200))
    store.delete(gone.uid)
    assert (store.sweep(), store.sweep()) == (1, 0)
    assert kept.texts(store) == ["shared" * 200]
    with pytest.raises(StoreError, match="missing"):
        store.blob(list(batch.blobs)[1])


def test_a_sweep_never_takes_a_blob_that_a_commit_has_just_come_to_need(store, location):
    with elsewhere(location, "print()\nwhile True: store.sweep()") as sweeper:
        try:
            sweeper.stdout.readline()
            for _ in range(40):
                stream = Stream()
                store.commit(stream.batch("again" * 200))
                assert stream.texts(store) == ["again" * 200]
                store.delete(stream.uid)
            assert sweeper.poll() is None
        finally:
            sweeper.kill()


def test_a_store_from_a_later_release_is_refused(cli, location):
    cli.replays = False
    with open_store(location) as store:
        store._execute("UPDATE meta SET value = '99' WHERE key = 'format'")
    assert "Upgrade Playbill" in cli("runs", code=2).stderr


def test_the_main_commands_work(cli, location):
    program = cli.write(
        "ship.toml",
        '[[step]]\nid = "write"\nagent = "Write."\n'
        '[[step]]\nid = "ship"\ngate = "Ship?"\nrequired = true\n',
    )
    model = cli.script([tool("write_file", path="big.txt", content="line\n" * 2000), "Done."])
    cli("run", program, "--model", model, "--yes", "--run-id", "r1", code=3)
    assert "`playbill resume r1` goes on" in cli("answer", "r1", "ship=true").stdout
    cli("resume", "last")
    assert cli("diff", "r1").stdout.count("+line") == 2000
    cli("fork", "r1", "--at", "ship", "-C", cli.root / "fork", "--run-id", "r2", code=3)
    assert (cli.root / "fork" / "big.txt").read_text() == "line\n" * 2000
    cli("undo", "r1")
    assert not (cli.workspace / "big.txt").exists()
    cli("prune", "r2")
    assert "intact" in cli("verify", "r1").stdout
    assert [line.split()[0] for line in cli("runs").stdout.splitlines()] == ["RUN", "r1"]


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_commit_that_is_begun_shows_nothing_until_it_is_finished(store, size):
    first, other = Stream(), Stream()
    store.commit(first.batch("start"))
    batches = [copy.copy(first).batch("a" * size), first.batch("b"), other.batch("x")]
    finish = store.begin(batches) or (lambda: store.commit_all(batches))
    assert (store.head(first.uid), store.head(other.uid)) == (1, 0)
    with ThreadPoolExecutor(1) as pool:
        verdicts = pool.submit(finish).result()
    assert [type(verdict) for verdict in verdicts] == [type(None), Fenced, type(None)]
    assert (first.texts(store), other.texts(store)) == (["start", "a" * size], ["x"])
