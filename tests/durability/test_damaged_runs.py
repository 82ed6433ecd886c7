"""What the commands do with a run, or a store, that is damaged."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from playbill_events.blobs import name_blob, pack
from playbill_events.errors import Damaged
from playbill_events.salvage import salvage
from playbill_events.store.opening import open_store
from tests.support.cli import tool
from tests.support.logs import long_run, release

PROGRAM = """
[[step]]
id = "write"
agent = "Write."

[[step]]
id = "ship"
gate = "Ship?"
required = true
"""


@pytest.fixture
def waiting(cli):
    """A run that has overwritten `a`, and waits at a gate."""
    cli.replays = False
    cli.write("a", "mine\n")
    (program := cli.root / "p.toml").write_text(PROGRAM)
    model = cli.script([tool("shell", command="echo theirs > a"), "Done."])
    cli("run", program, "--model", model, "--yes", "--run-id", "r", code=3)
    return cli.events()


def sql(cli, statement, *values):
    with closing(sqlite3.connect(cli.home / "store.db")) as connection, connection:
        return connection.execute(statement, values).fetchall()


def test_a_cut_log_is_not_acted_on_and_is_shown_as_far_as_it_goes(cli, waiting):
    left = len(waiting) - 3
    sql(cli, "DELETE FROM events WHERE originator_version > ?", left)
    named = f"damaged at event {left + 1}: the tail is cut; the log ends at {left} of {left + 3}"
    fork = cli.root / "fork"
    for command in (
        ["resume", "r"],
        ["replay", "r"],
        ["undo", "r"],
        ["answer", "r", "ship=true"],
        ["fork", "r", "--at", len(waiting), "-C", fork],
        ["resume", "r", "--restore", "-C", fork],
    ):
        done = cli(*command, code=1)
        assert named in done.stderr and not done.stdout, command
    assert (cli.workspace / "a").read_text() == "theirs\n" and not fork.exists()
    assert sql(cli, "SELECT count(*) FROM events") == [(left,)]

    shown, patch = cli("show", "r", "--json", code=1), cli("diff", "r", code=1)
    assert json.loads(shown.stdout)["damage"]["seq"] == left + 1 and "+theirs" in patch.stdout
    assert named in shown.stderr and named in patch.stderr
    assert "the tail is cut" in cli("verify", "r", code=1).stdout
    cli("fork", "r", "--at", left - 1, "-C", fork, code=3)
    assert (fork / "a").read_text() == "theirs\n"


def test_events_prints_what_lies_past_the_damage_and_a_listing_goes_on(cli, waiting):
    sql(cli, "DELETE FROM events WHERE originator_version = 5")
    sql(cli, "UPDATE runs SET summary = '{'")
    done = cli("events", "r", code=1)
    assert [json.loads(line) for line in done.stdout.splitlines()] == waiting[:4] + waiting[5:]
    assert "damaged at event 5" in done.stderr
    [listed] = json.loads(cli("runs", "--json").stdout)
    assert listed["id"] == "r" and "damaged at event 5" in listed["reason"]


def test_an_altered_blob_is_never_written_to_disk(cli, waiting):
    for text in (b"mine\n", b"theirs\n"):
        blob = bytes.fromhex(name_blob(text).id)
        sql(cli, "UPDATE blobs SET content = ? WHERE id = ?", pack(b"altered\n"), blob)
    fork = cli.root / "fork"
    for command in (["undo", "r"], ["fork", "r", "--at", "ship", "-C", fork]):
        assert "does not match its hash" in cli(*command, code=1).stderr
    assert (cli.workspace / "a").read_text() == "theirs\n" and not fork.exists()


def test_a_truncated_store_gets_advice_that_saves_its_earlier_runs(cli, waiting):
    path = cli.home / "store.db"
    with cli.store() as store:
        # A table's first rows move to a new page when they outgrow their first one.
        long_run(store, "next", 60)
        long_run(store, "late", 600)
    os.truncate(path, path.stat().st_size * 3 // 4)
    damaged = path.read_bytes()
    assert "is damaged" in (said := cli("runs", code=1).stderr) and "`playbill salvage`" in said

    said = cli("salvage").stdout
    assert "Saved 2 runs whole" in said and "Run late is damaged at event" in said
    [kept] = cli.home.glob("store.db.damaged-??????")
    assert kept.read_bytes() == damaged and str(kept) in said
    assert cli.events("r") == waiting
    cli("undo", "r")
    assert (cli.workspace / "a").read_text() == "mine\n"
    assert "nothing was done" in cli("salvage").stdout


@pytest.mark.parametrize("harm", ["cut", "zeroed", "noise"])
def test_whatever_salvage_calls_whole_reads_as_it_was_written(tmp_path, harm):
    path = tmp_path / "store.db"
    with open_store(str(path)) as store:
        written = {f"r{n}": release(store, f"r{n}", say=f"{n} ").info for n in range(5)}
        written = {name: list(store.records(info)) for name, info in written.items()}
    sound, saved = path.read_bytes(), []
    for start in range(10, len(sound), len(sound) // 7 + 1):
        filling = {"cut": None, "zeroed": bytes(3000), "noise": bytes(range(250)) * 12}[harm]
        path.write_bytes(sound[:start] + (filling + sound[start + 3000 :] if filling else b""))
        runs = salvage(path).runs
        with open_store(str(path)) as store:
            for name in (name for name, damage in runs.items() if not damage):
                assert list(store.records(store.named(name)[0])) == written[name]
        saved += runs.values()
    assert None in saved and any(isinstance(each, Damaged) for each in saved)


def test_salvage_reads_the_write_ahead_log_that_a_crash_left(tmp_path):
    with open_store(str(tmp_path / "live" / "store.db")) as store:
        long_run(store, "early", 600)
        store._writer("PRAGMA wal_checkpoint(TRUNCATE)")
        release(store, "last", say="Last. ")
        path = shutil.copytree(tmp_path / "live", tmp_path / "crashed") / "store.db"
    os.truncate(path, 30_000)
    assert salvage(path).runs["last"] is None
