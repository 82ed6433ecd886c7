"""Filters, totals, exports of several runs, a collector, and pruning."""

import csv
import json
import sqlite3
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from playbill_events.evidence import StoredHistory
from playbill_events.messages import Usage
from playbill_events.run import RunQueued
from playbill_hosts.cli.entry import main
from tests.support.dashboards import Terminal
from tests.support.logs import Log, long_run, release

LONG_AGO = datetime(2020, 3, 1, 12, tzinfo=UTC)


@pytest.fixture
def store(cli):
    cli.replays = False
    with cli.store() as store:
        yield store


@pytest.fixture
def playbill(store, capsys):
    """The command in this process, which is quicker than starting one."""

    def run(*arguments, code=0):
        with pytest.raises(SystemExit) as stopped:
            main(arguments=list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert stopped.value.code == code, err
        run.stderr = err
        return err if code else out

    return run


@pytest.fixture
def three(store):
    release(store, "old", tags=("ci", "nightly"), began=LONG_AGO)
    log = Log(store, "next", "docs", tags=("ci",), began=LONG_AGO + timedelta(days=1))
    log.reply("agent", usage=Usage(10, 5), model="ollama/local")
    log.change("agent", "docs/guide/a.md", None, "text").finish("failed")
    Log(store, "new", "docs").commit()


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ("--since 2020-03-02", "new next"),
        ("--until 2020-03-02", "next old"),
        ("--until 2020-03-02T12:30+01:00", "old"),
        ("--since 2d", "new"),
        ("--program docs --status failed --status success", "next"),
        ("--status crashed", "new"),
        ("--tag ci --tag nightly", "old"),
        ("--touched cart.py", "old"),
        ("--touched docs --touched nothing", "next"),
        ("--touched *.md", "next"),
        ("--touched /srv/shop/cart.py", "old"),
        ("--touched ./guide", ""),
    ],
)
def test_filters_choose_runs(three, playbill, filters, expected):
    listed = json.loads(playbill("runs", "--json", *filters.split()))
    assert [run["id"] for run in listed] == expected.split()


def test_totals_count_a_fork_once_and_own_up_to_unknown_prices(three, store, playbill):
    old = store.named("old")[0]
    Log(store, "fork", fork=(old, old.head)).reply("agent", usage=Usage(100, 1, cost=1.0)).finish()

    def totals(by):
        return [tuple(row.values()) for row in json.loads(playbill("runs", "--by", by, "--json"))]

    assert totals("program") == [("docs", 2, 10, 5, 0, 1), ("release", 2, 4000, 261, 1.0395, 0)]
    assert [row[:3] for row in totals("model")] == [
        *(("anthropic/test-model", 2, 4000), ("ollama/local", 1, 10))
    ]
    assert totals("day")[0] == ("2020-03-01", 1, 3900, 260, 0.0395, 0)


def test_several_runs_share_a_table_or_get_a_file_each(three, playbill, tmp_path):
    rows = csv.DictReader(playbill("export", "--tag", "ci", "--format", "csv").splitlines())
    assert list(dict.fromkeys(row["run"] for row in rows)) == ["old", "next"]
    playbill("export", "--all", "--format", "bundle", "-o", f"{tmp_path}/all/")
    assert sorted(p.name for p in (tmp_path / "all").iterdir()) == [
        "new.zip",
        "next.zip",
        "old.zip",
    ]
    assert "Push the branch?" in playbill("export", tmp_path / "all/old.zip", "--format", "html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("export old", "Choose a format"),
        ("export --format md", "either one run"),
        ("export old --tag ci --format md", "either one run"),
        ("export --all --format html", "-o FOLDER/"),
        ("export old --format script --no-content", "nothing but content"),
        ("export old --format md --endpoint x", "--format otlp"),
        ("export old --endpoint localhost", "collector's URL"),
        ("export old --format md -o /dev/null/x", "Cannot write"),
        ("export --since soon --format md", "Give a date"),
        ("verify missing.zip", "No such file"),
        ("prune old --tag ci", "not both"),
        ("prune --older-than ever", "Give a date"),
    ],
)
def test_bad_usage_names_the_way_out(three, playbill, arguments, message):
    assert message in playbill(*arguments.split(), code=2)


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, reply = server.replies.pop(0) if server.replies else (200, b"{}")
            if status == 200:
                server.taken.append((self.path, self.headers, body))
            self.send_response(status)
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.taken, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_collector_gets_the_same_spans_as_a_file(store, playbill, collector, monkeypatch):
    def spans(request):
        return request["resourceSpans"][0]["scopeSpans"][0]["spans"]

    long_run(store, "r1", 1500)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=Bearer%20abc, x-team=a")
    collector.replies.append((503, b""))
    playbill("export", "r1", "--content", "--endpoint", collector.url)
    assert len(collector.taken) > 1
    assert {(path, headers["Authorization"]) for path, headers, _ in collector.taken} == {
        ("/v1/traces", "Bearer abc")
    }
    in_file = spans(json.loads(playbill("export", "r1", "--content", "--format", "otlp")))
    assert [span for *_, body in collector.taken for span in spans(body)] == in_file


def test_a_collector_that_refuses_is_a_failure(three, playbill, collector):
    collector.replies += [(401, b""), (200, b'{"partialSuccess": {"rejectedSpans": "3"}}')]
    assert "answered 401" in playbill("export", "old", "--endpoint", collector.url, code=1)
    assert "rejected 3 spans" in playbill("export", "old", "--endpoint", collector.url, code=1)


def test_prune_removes_old_runs_and_only_the_blobs_that_are_theirs_alone(store, playbill):
    Log(store, "old", began=LONG_AGO).change("a", "f", "shared", "unshared").finish()
    Log(store, "new").change("a", "f", None, "shared").finish()
    assert "Would remove old" in playbill("prune", "--dry-run")
    assert playbill("prune").endswith("Removed nothing.\n")
    assert "playbill prune --older-than 30d  # removes" in playbill.stderr
    assert len(store.runs()) == 2
    assert "Removed 1 run and 1 blob." in playbill("prune", "--older-than", "30d")
    assert [info.id for info in store.runs()] == ["new"]
    playbill("verify", "new")


@pytest.mark.parametrize(("typed", "left"), [("", {"old", "new"}), ("y", {"new"})])
def test_bare_prune_asks_before_it_removes(cli, store, typed, left):
    Log(store, "old", began=LONG_AGO).finish()
    Log(store, "new").finish()
    with Terminal(cli, "prune") as terminal:
        terminal.sees("Would remove old", "Remove 1 run for good? [y/N]")
        terminal.send(f"{typed}\r")
        assert terminal.exit_code() == 0
    assert {info.id for info in store.runs()} == left


def test_prune_keeps_every_blob_while_an_event_is_unreadable(store, playbill):
    release(store)
    with closing(sqlite3.connect(store.name)) as connection, connection:
        connection.execute("UPDATE events SET state = x'00' WHERE originator_version = 9")
    assert "No blob was removed" in playbill("prune", code=1)
    assert "Removed 1 run and 4 blobs." in playbill("prune", "r1")


def test_prune_never_breaks_a_live_run_or_a_fork(store, playbill):
    parent = release(store, "parent", began=LONG_AGO).info
    middle = Log(store, "middle", began=LONG_AGO, fork=(parent, 30)).finish()
    fork = Log(store, "fork", fork=(middle, middle.head)).finish()
    Log(store, "parked", began=LONG_AGO).finish("waiting")
    Log(store, "queued", began=LONG_AGO).add("host", RunQueued()).commit()
    lease = store.acquire(Log(store, "live", began=LONG_AGO).commit().uid)

    assert "Removed 0 runs and 0 blobs." in playbill("prune")
    assert len(list(StoredHistory(store, fork).checked())) == fork.head
    assert "Would remove 3 runs" in playbill("prune", "--status", "success", "-n")
    assert "Removed 4 runs" in playbill("prune", "parent", "middle", "fork", "parked", "live")
    assert {info.id for info in store.runs()} == {"queued", "live"}
    lease.release()


def test_listing_runs_imports_neither_the_events_nor_trio(cli):
    cli("run", "-m", "Go.", "--model", cli.script(["Done."]))
    listed = cli("runs", env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in listed.stderr.splitlines()}
    assert "success" in listed.stdout and "playbill_events.store.sqlite" in imported
    assert not imported & {"trio", "cattrs", "playbill_events.run"}
