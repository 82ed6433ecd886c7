"""What only a server can do to a store: restart, lose a reply, or keep a sleeper's locks."""

import os
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from playbill_events.errors import Fenced
from playbill_events.store.opening import open_store
from playbill_events.store.rows import Letter
from tests.support.cli import PATIENCE, tool, until
from tests.support.postgres import PASSWORD, Relay, server, sql
from tests.support.streams import Stream, elsewhere

pytestmark = pytest.mark.slow


@pytest.fixture
def url():
    return server().new_database()


def connect(url):
    """A store with connections of its own, as another process has."""
    from playbill_events.store.postgres import PostgresStore

    return closing(PostgresStore(url))


def test_those_who_come_first_together_make_one_schema(url):
    from playbill_hosts.fleet.postgres.jobs import open_jobs

    together = threading.Barrier(6)

    def arrive(_):
        together.wait()
        with connect(url) as store, open_jobs(store):
            store.commit(Stream().batch("here"))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(arrive, range(6)))
    assert sql(url, "SELECT count(*) FROM playbill.events") == [(6,)]
    assert sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


def test_fifty_watchers_share_one_listening_connection(url):
    streams = [Stream() for _ in range(50)]
    listening = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND query ^@ %s"
    with connect(url) as watcher, connect(url) as writer, ThreadPoolExecutor(50) as pool:
        woken = [pool.submit(watcher.wait, stream.uid, 0, PATIENCE) for stream in streams]
        until(lambda: sql(url, listening, "LISTEN"))
        for stream in streams:
            writer.commit(stream.batch("news"))
        assert all(each.result() for each in woken)
        assert len(sql(url, listening, "LISTEN")) == 1
        assert len(sql(url, listening, "")) <= 5


def test_a_commit_or_a_letter_whose_reply_was_lost_is_stored_once(url):
    stream = Stream()
    with closing(Relay(server())) as relay, connect(relay.url(url)) as store:
        store.acquire(stream.uid)
        for text in ("first", "second" * 200):
            relay.to_lose = 1
            store.commit(stream.batch(text, seals=((1, text),)))
        relay.to_lose = 1
        store.post(stream.uid, Letter("one", {}))
        assert relay.lost == 3
        assert stream.texts(store) == ["first", "second" * 200]
        assert (len(store.seals(stream.uid)), len(store.inbox(stream.uid))) == (2, 1)


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_a_restart_loses_no_event_no_lease_and_no_watcher(url, mode):
    stream, back = Stream(), threading.Event()

    def write(store):
        while not back.is_set():
            store.commit(stream.batch(str(stream.info.head)))
        store.commit(stream.batch(str(stream.info.head)))

    with connect(url) as store, connect(url) as other, ThreadPoolExecutor() as pool:
        store.acquire(stream.uid)
        writing, later = pool.submit(write, store), Stream()
        woken = pool.submit(other.wait, later.uid, 0, PATIENCE)
        try:
            assert other.wait(stream.uid, 5, PATIENCE)
            server().restart(mode)
            assert other.acquire(stream.uid) is None
        finally:
            back.set()
        writing.result()
        store.commit(later.batch("after"))
        assert woken.result()
        assert stream.texts(other) == [str(n) for n in range(stream.info.head)]


def test_a_holder_gets_a_whole_term_from_when_a_restarted_server_is_first_reached(url):
    code = """
import os, signal
store.acquire("held")
print("holding")
os.kill(os.getpid(), signal.SIGSTOP)
"""
    with elsewhere(url, code) as sleeper, open_store(url) as store:
        assert sleeper.stdout.readline() == "holding\n"
        try:
            server().restart("immediate")
            until(lambda: not store.is_held("held"), "a term to pass, as in a long recovery")
            assert store.acquire("held") is None
        finally:
            sleeper.kill()


def test_a_holder_paused_in_a_commit_stalls_nobody_and_then_commits_nothing(url):
    code = """
import os, signal
stream = Stream(uid="held")
store.acquire("held")
store.commit(stream.batch("start"))
write = store._events._insert_stored_events
def write_and_sleep(*arguments):
    store._events._insert_stored_events = write
    write(*arguments)
    print("holding locks")
    os.kill(os.getpid(), signal.SIGSTOP)
store._events._insert_stored_events = write_and_sleep
try:
    store.commit(stream.batch("shared" * 200))
except Exception as error:
    print(type(error).__name__)
"""
    with elsewhere(url, code) as sleeper, open_store(url) as store:
        try:
            assert sleeper.stdout.readline() == "holding locks\n"
            assert store.is_held("held")
            store.commit(Stream().batch("shared" * 200))
            until(lambda: store.acquire("held"))
            sleeper.send_signal(signal.SIGCONT)
            assert sleeper.stdout.readline() == f"{Fenced.__name__}\n"
            assert store.head("held") == 1
        finally:
            sleeper.kill()


def test_a_client_that_stops_halfway_through_a_statement_is_ended_by_one_that_it_blocks(url):
    with connect(url) as store, closing(store.address.connect()) as stuck:
        batch = Stream().batch("shared" * 200)
        stuck.execute("BEGIN")
        stuck.execute("INSERT INTO blobs VALUES (decode(%s, 'hex'), '')", list(batch.blobs))
        # A whole Flush message stops the server's idle clock, as the start of a statement does.
        os.write(stuck.fileno(), b"H\0\0\0\4")
        store.commit(batch)
        assert [record.event.text for record in store.records(batch.info)] == ["shared" * 200]


def test_a_wrong_url_or_password_is_one_line_without_the_password(cli, url):
    folder, secret = server().folder, "wrong-horse"
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        for wrong, cause in {
            url.replace(PASSWORD, secret): "password authentication failed",
            f"postgresql://fleet@/postgres?host={folder}&password={secret}": "authentication",
            server().url("absent"): 'database "absent" does not exist',
            f"postgresql://fleet:{secret}@{closed}/db": "refused",
            f"postgresql://fleet:{secret}%zz@{closed}/db": "not a valid URL",
            f"postgresql://fleet:x@{secret}@{closed}/db": "not a valid URL",
            f"postgresql://fleet:{secret}/x@{closed}/db": "not a valid URL",
        }.items():
            done = cli("runs", env={"PLAYBILL_STORE": wrong}, code=2)
            assert cause in done.stderr and done.stderr.count("\n") == 1
            assert "horse" not in done.stdout + done.stderr


def test_a_database_in_sql_ascii_is_refused_in_one_line(cli):
    sql(server().url("postgres"), "CREATE DATABASE bytes ENCODING SQL_ASCII TEMPLATE template0")
    cli.env["PLAYBILL_STORE"], cli.replays = server().url("bytes"), False
    for command in (["submit", "-m", "Hello."], ["worker", "--drain"]):
        [line] = cli(*command, code=2).stderr.splitlines()
        assert "SQL_ASCII" in line and "UTF8" in line
    [row] = [row for row in cli("doctor", code=1).stdout.splitlines() if "problem" in row]
    assert row.startswith("store") and "SQL_ASCII" in row


def test_a_run_moves_to_postgresql_and_back_by_bundle_and_still_verifies(cli, url):
    model = cli.script([tool("write_file", path="big.txt", content="line\n" * 2000), "Done."])
    cli("run", "-m", "Write.", "--yes", "--model", model, "--run-id", "r1")
    there, back = {"PLAYBILL_STORE": url}, {"PLAYBILL_HOME": str(cli.root / "another")}
    bundle = cli.root / "r1.zip"
    for origin, target in (({}, there), (there, back)):
        bundle.unlink(missing_ok=True)
        cli("export", "r1", "--format", "bundle", "-o", bundle, env=origin)
        cli("import", bundle, env=target)
        assert cli.events("r1")[-1]["hash"] in cli("verify", "r1", env=target).stdout
