import json
import random
import shutil
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from playbill_events import agent, program
from playbill_events.indexes.base import Addition
from playbill_events.indexes.forgetting import forget_runs
from playbill_events.indexes.texts import Texts
from playbill_events.store.opening import open_store
from playbill_hosts.history.search import search
from tests.support.cli import tool
from tests.support.logs import Log, long_run


@pytest.fixture
def store(either):
    either.replays = False
    with either.store() as opened:
        yield opened


def said(store, name, *texts, **options):
    log = Log(store, name, **options).add("agent", *map(agent.AgentPrompted, texts))
    log.commit()
    return log


def places(store, text, **options):
    found = search(store, text, **{"runs": None, "each": None, **options})
    return [(hit.run, hit.seq) for run in found.runs for hit in run.hits]


def test_search_finds_the_command_the_error_and_the_words_of_real_runs(either):
    cli = either
    failing = "printf 'Key%s: \\033[31mtotal\\033[0m\\n' Error; exit 1"
    turns = [tool("shell", command=failing), tool("shell", command="git push -f"), "A stale cache."]
    rules = ("--yes", "--deny", "shell(git push *)")
    cli("run", "-m", "Mend it", "--model", cli.script(turns), "--run-id", "one", *rules)
    with cli.store() as store:
        assert not store.has_table("indexed")

    def hits(*arguments):
        return json.loads(cli("search", "--json", *arguments).stdout)

    [error] = hits("keyerror:", "total")
    assert (error["run"], error["seq"]) == ("one", cli.events("one", "tool.finished")[0]["seq"])
    assert "KeyError: total" in error["text"]
    assert [hit["kind"] for hit in hits("git push -f")] == ["denial"]

    model = cli.script(["Not the stale cache."])
    cli("run", "-m", "Again", "--model", model, "--run-id", "two", "--tag", "later")
    assert [hit["run"] for hit in hits("stale cache")] == ["two", "one"]
    assert [hit["run"] for hit in hits("stale cache", "--tag", "later")] == ["two"]
    shown = cli("search", "stale cache", "-n", "1").stdout
    assert "Again" in shown
    assert "Not the stale cache." in shown
    assert "Mend it" not in shown
    assert cli("search", "zebra").stdout == 'No run has "zebra".\n'
    assert "nothing to search for" in cli("search", " ", code=2).stderr


def test_any_piece_of_text_is_found_where_a_plain_scan_finds_it(store):
    chance = random.Random(1)
    pieces = [*"\"'%_\\*()^:-?{}", " OR ", " NOT ", "NEAR(", "a", "B", "é", "É", "ß", "錯誤", "🙂"]
    texts = ["".join(chance.choices(pieces, k=30)) for _ in range(40)]
    said(store, "r", *texts)

    def plain(text):
        return " ".join(text.casefold().split())

    for _ in range(120):
        start = chance.randrange(20)
        wanted = chance.choice(texts)[start : start + chance.choice([1, 2, 3, 5, 40])]
        wanted += chance.choice(["", "", "%", "_"])
        if wanted.strip():
            holding = [seq for seq, text in enumerate(texts, 2) if plain(wanted) in plain(text)]
            assert places(store, wanted) == [("r", seq) for seq in holding], wanted


def test_output_is_found_across_lines_and_cannot_steer_a_terminal(store):
    output = "ß" * 300 + "cafe\u0301\0 is\r\n  down \x1b]0;title\x07" + "x" * 500
    Log(store, "r").add("step", program.CommandFinished("exited", 1, output)).commit()
    [hit] = search(store, "CAFÉ is down").runs[0].hits
    assert "café is down \\x1b]0;title\\x07" in hit.text
    assert len(hit.text) < 200


def test_a_run_that_goes_on_is_caught_up_with_and_a_fork_has_only_its_own_hits(store):
    parent = said(store, "parent", "needle one")
    assert places(store, "needle") == [("parent", 2)]
    parent.add("agent", agent.AgentPrompted("needle two")).commit()
    said(store, "fork", "needle three", fork=(parent.info, 2))
    assert sorted(places(store, "needle")) == [("fork", 4), ("parent", 2), ("parent", 3)]


def test_a_common_text_is_cut_to_the_latest_runs_and_says_so(store):
    for number in range(4):
        said(store, f"r{number}", *["common"] * 600)
    found = search(store, "common", runs=3, each=2)
    cut = [(run.info.id, len(run.hits), run.more) for run in found.runs]
    assert cut == [("r3", 2, 598), ("r2", 2, 598), ("r1", 2, 598)]
    assert found.more
    assert not search(store, "common", runs=4, each=1).more


def test_an_interrupted_index_goes_on_where_it_was(store, tmp_path):
    said(store, "r", *(f"text {number} " * 300 for number in range(300)))
    told = []

    def interrupt(done, total):
        told.append((done, total))
        if len(told) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(store, "text", progress=interrupt)
    assert len(places(store, "text", progress=interrupt)) == 300
    assert 0 < told[0][0] < told[0][1] == 301
    assert told[-1] == (301 - told[0][0],) * 2


def test_rows_read_before_a_run_was_forgotten_or_by_a_slower_search_are_not_added(store):
    log, index = said(store, "r", "harmless"), Texts.of(store)
    [place] = index.behind()
    forget_runs(store, [log.info.uid])
    [again] = index.behind()
    index.add([Addition(place, 2, [(2, "erased")])])
    assert places(store, "harmless") == [("r", 2)]
    index.add([Addition(again, 2, [(2, "late")])])
    assert [row[0] for row in store.query("SELECT text FROM index_texts")] == ["harmless"]


def test_prune_takes_a_run_out_of_the_index(either, store):
    said(store, "kept", "shared"), said(store, "gone", "shared secret")
    assert len(places(store, "shared")) == 2
    either("prune", "gone")
    assert [row[0] for row in store.query("SELECT text FROM index_texts")] == ["shared"]
    assert places(store, "shared") == [("kept", 2)]


@pytest.mark.parametrize("others", [0, pytest.param(3000, marks=pytest.mark.slow)])
def test_a_forgotten_run_leaves_no_trigram_in_any_table_of_sqlite(tmp_path, others):
    secret = "жщфыюэъ"
    with open_store(str(tmp_path / "store.db")) as store:
        parent = said(store, "parent", f"the key is {secret}")
        said(store, "fork", secret, fork=(parent.info, 2))
        long_run(store, "other", others)
        assert len(places(store, secret)) == 2

        def traces():
            tables = store.query("SELECT name FROM sqlite_master WHERE name GLOB 'index*'")
            rows = [row for (name,) in tables for row in store.query(f"SELECT * FROM {name}")]
            cells = [c if isinstance(c, bytes) else str(c).encode() for row in rows for c in row]
            # A term is stored less the bytes that it shares with the one before.
            ends = [secret[at : at + 2].encode() for at in range(len(secret) - 1)]
            return sum(end in cell for end in ends for cell in cells)

        assert traces()
        forget_runs(store, [parent.info.uid])
        assert not traces()
        check = "INSERT INTO index_trigrams (index_trigrams, rank) VALUES ('integrity-check', 1)"
        store.change(lambda sql: sql(check))
        assert len(places(store, secret)) == 2


def test_a_damaged_run_is_named_and_hides_no_other(store):
    broken = said(store, "broken", "needle", "lost", "needle")
    said(store, "sound", "needle")
    cut = "DELETE FROM events WHERE originator_id = ? AND originator_version = 3"
    store.change(lambda sql: sql(cut, broken.info.uid))
    assert places(store, "needle") == [("sound", 2), ("broken", 2)]
    [note] = search(store, "needle").notes
    assert "broken was read only up to event 2" in note


def test_the_runs_of_the_released_version_are_searched_and_its_tables_left_alone(tmp_path):
    stored = Path(__file__).parents[2] / "durability" / "built-ins-1b2c1e6.db"
    path = shutil.copy(stored, tmp_path / "store.db")

    def dump(name):
        with closing(sqlite3.connect(path)) as connection:
            schema = "SELECT sql FROM sqlite_master WHERE tbl_name = ?"
            rows = connection.execute(f"SELECT * FROM {name}").fetchall()
            return connection.execute(schema, [name]).fetchall(), rows

    tables = partial(map, dump, ("meta", "runs", "events", "blobs"))
    before = list(tables())
    with open_store(str(path)) as store:
        asked = next(
            (info.id, record.seq, record.event.text[:40])
            for info in store.runs()
            for record in store.records(info)
            if isinstance(record.event, agent.AgentPrompted) and record.event.text
        )
        assert asked[:2] in places(store, asked[2])
    assert list(tables()) == before
