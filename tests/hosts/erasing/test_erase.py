"""After `erase` a text is nowhere in the store, and the runs still verify and go on."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from playbill_events.blobs import unpack
from playbill_events.store.rows import Letter
from playbill_hosts.erasing.sought import MARK
from tests.events.bundle import independent_verifier
from tests.support import postgres
from tests.support.cli import Cli, tool
from tests.support.folders import repository, snapshot, write
from tests.support.landing import shell

HALVES = "zanzibar", 'qu"okka'
SECRET = "-".join(HALVES)
LEAK = "cat ../leak"
STORES = Path(__file__).parents[2] / "durability"


def stored(cli):
    """Every cell of every table, blobs unpacked; and every file of the home but the worktrees."""
    if url := cli.env.get("PLAYBILL_STORE"):
        tables = postgres.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'playbill'")
        rows = {name: postgres.sql(url, f"SELECT * FROM playbill.{name}") for (name,) in tables}
    else:
        with closing(sqlite3.connect(cli.home / "store.db")) as db:
            rows = {t: db.execute(f"SELECT * FROM {t}").fetchall() for t in ("blobs", "snapshots")}
    cells = [unpack(row[-1]) for name in ("blobs", "snapshots") for row in rows.pop(name)]
    cells += [repr(row).encode() for table in rows.values() for row in table]
    files = snapshot(cli.home).items()
    return b"".join(
        cells + [data for name, (_, data) in files if not name.startswith(("worktrees", "forks"))]
    )


def holds(content):
    return any(half.encode() in content for half in ("zanzibar", "okka"))


def leak(cli, *turns, name="r", options=(), code=0):
    write(cli.root, {"leak": SECRET})
    model = cli.script(list(turns))
    cli("run", "-m", "Go", "--run-id", name, "--yes", "--model", model, *options, code=code)


def erase(cli, *arguments, code=0, text=SECRET):
    done = cli("erase", *arguments, input=text + "\r\n", code=code)
    assert SECRET not in done.stdout + done.stderr
    return done


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_text_is_nowhere_afterwards_and_the_runs_go_on(cli, tmp_path, store):
    if store == "postgres":
        cli.env["PLAYBILL_STORE"] = postgres.server().new_database()
    repository(cli.workspace, {"a": "one\n"})
    wait = "until rm ../logged 2>/dev/null; do sleep 0.02; done"
    halves = f"head -c 9 ../leak; {wait}; tail -c +10 ../leak"
    commit = "git add -A && git -c user.name=A -c user.email=a@example.com commit -qm"
    turns = [
        shell(f"{halves}; {wait}"),
        shell(halves),
        shell(f"seq 30000; {LEAK}; seq 30000"),
        shell(f"{LEAK} > config && echo two >> a && {commit} Config"),
        shell(
            f'touch "$({LEAK})" b && git add b && git -c user.name=A -c user.email=a@b commit -m B'
        ),
        {"text": f"It is {json.dumps(SECRET)}.", "thinking": SECRET},
        "Still here.",
    ]
    write(cli.root, {"leak": SECRET})
    options = ("--run-id", "r", "--yes", "--model", cli.script(turns))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(cli, "run", "-m", f"Use {SECRET}", *options)
        for count in (1, 2, 3):
            cli.wait_for("tool.printed", "r", count)
            (cli.root / "logged").touch()
        running.result()
    before = cli.events("r")
    pieces = [e["data"]["text"] for e in cli.events("r", "tool.printed")]
    assert "zanzibar" in pieces and not any(SECRET in piece for piece in pieces[:2])
    cli("fork", "r", "--at", len(before), "--run-id", "early")
    cli("search", "zanzibar")
    with cli.store() as opened:
        [info] = opened.named("r")
        opened.set_snapshot(info.uid, "any", SECRET.encode() * 20)
        opened.post(info.uid, Letter("1", {"command": {"type": "inject", "text": SECRET}}))
        assert "Would erase from early" in erase(cli, "r", "--dry-run").stdout
        assert holds(stored(cli)) and cli.events("r") == before

        told = erase(cli, "early").stdout

        assert not holds(stored(cli))
        opened.query("DELETE FROM inbox")
    assert "Erased from r: events" in told and "Withheld: config." in told
    assert str(cli.workspace / "config") in told.partition("yours to change")[2]
    assert [e["hash"] for e in cli.events("r")[:-1]] == [e["hash"] for e in before]
    assert cli.events("early")[-1]["type"] == "text.erased"
    assert cli.show("r")["title"] == f"Use {MARK}"
    assert "Skipped config" in (diff := cli("diff", "r")).stderr and "+two" in diff.stdout
    assert "can no longer be checked: events" in cli("replay", "r").stdout
    assert json.loads(cli("search", "erased]", "--json").stdout)
    assert "A text was erased by" in cli("export", "early", "--format", "md").stdout

    os.unlink(cli.workspace / SECRET)
    cli("resume", "r", "-m", "Again")
    assert [e for e in cli.events("r", "files.changed") if e["data"]["cause"] == "outside"] == []
    os.unlink(cli.workspace / "config")
    cli("fork", "r", "--at", len(before), "--run-id", "late", "-C", late := tmp_path / "late")
    assert snapshot(late).keys() == {"a", "b"}

    cli("export", "late", "-o", bundle := tmp_path / "late.zip")
    with zipfile.ZipFile(bundle) as archive:
        assert not holds(b"".join(map(archive.read, archive.namelist())))
    independent_verifier.verify(bundle, [cli("key").stdout])
    other = Cli(tmp_path / "other", tmp_path / "other" / "home")
    other("import", bundle)
    assert "A text was erased by" in other("verify", "late").stdout


def test_verify_names_the_erasure_and_still_catches_any_other_change(cli, tmp_path):
    leak(cli, shell(f"{LEAK} | tee config"), "Done.")
    key = write(tmp_path, {"key": cli("key").stdout}) / "key"
    cli("export", "r", "-o", old := tmp_path / "old.zip")
    cli("erase", "r", input=SECRET, env={"USER": "ada", "LOGNAME": "ada"})
    told = cli("verify", "r", "--key", key).stdout
    assert "is intact" in told and "erased by ada at" in told and "withheld: config" in told
    [erasure] = json.loads(cli("verify", "r", "--json").stdout)["erasures"]
    assert erasure["events"] == cli.events("r")[-1]["data"]["events"]
    cli("import", old)
    assert not holds(stored(cli))

    other = Cli(tmp_path / "other", tmp_path / "other" / "home")
    other("import", old)
    cli("export", "r", "-o", new := tmp_path / "new.zip")
    assert "still has it" in other("import", new, code=2).stderr
    erase(other, "--all")
    assert "not a pinned key" in other("verify", "r", "--key", key, code=1).stdout

    cli.replays, seq = False, cli.events("r", "tool.finished")[0]["seq"]
    with closing(sqlite3.connect(cli.home / "store.db")) as db, db:
        where = f"WHERE originator_version = {seq}"
        [(state,)] = db.execute(f"SELECT state FROM events {where}")
        db.execute(f"UPDATE events SET state = ? {where}", [state.replace(b'"ok"', b'"error"')])
    assert f"at event {seq}: it is not as the erasure left it" in cli("verify", "r", code=1).stdout
    assert "damaged" in cli("resume", "r", "-m", "More", code=1).stderr
    assert "playbill prune r" in erase(cli, "r", text="tee config", code=1).stderr


def test_a_write_that_waited_never_puts_the_placeholder_on_disk(cli):
    turns = [tool("write_file", path="c", content=SECRET), shell(f"echo '{MARK}' > d"), "Done."]
    cli(
        "run",
        "-m",
        "Go",
        "--run-id",
        "r",
        "--when-asked=wait",
        "--model",
        cli.script(turns),
        code=3,
    )
    erase(cli, "r")
    assert MARK in cli.show("r")["pending"][0]["detail"]
    cli("resume", "r", "--yes")
    assert snapshot(cli.workspace) == {} and not holds(stored(cli))


def test_a_live_run_is_left_whole_and_the_others_are_erased(cli):
    leak(cli, shell(LEAK), "Done.", name="ended")
    model = cli.script([shell(LEAK), shell("until test -e ../go; do sleep 0.05; done"), "Done."])
    live = cli.start("run", "-m", "Go", "--run-id", "live", "--yes", "--model", model)
    cli.wait_for("tool.started", "live", count=2)

    done = erase(cli, "--all", code=4)

    assert "Erased from ended" in done.stdout and "playbill cancel live" in done.stderr
    assert "1 other run went unsearched" in erase(cli, "ended").stdout
    live.kill()
    live.wait()
    write(cli.root, {"go": ""})
    seconds = cli.show("live")["seconds"]
    erase(cli, "--all")
    assert not holds(stored(cli))
    assert (cli.show("live")["status"], cli.show("live")["seconds"]) == ("crashed", seconds)
    cli("resume", "live")


KILLED = """
import os, sys
from playbill_events.store.base import Store
from playbill_hosts.cli.entry import main

setattr(Store, sys.argv.pop(1), lambda *arguments: os.kill(os.getpid(), 9))
main()
"""


@pytest.mark.parametrize("before", ["commit_all", "drop_snapshots", "sweep"])
def test_erasing_again_completes_an_erasure_that_was_killed(cli, before):
    leak(cli, shell(f"{LEAK} | tee config"), "Done.")
    cli("search", "zanzibar")
    command = [sys.executable, "-c", KILLED, before, "erase", "r"]
    assert subprocess.run(command, input=SECRET, text=True, env=cli.env).returncode == -9
    cli("verify", "r")
    erase(cli, "r")
    assert not holds(stored(cli)) and len(cli.events("r", "text.erased")) == 1


def test_copies_in_the_home_go_and_a_persons_files_are_named(cli):
    write(cli.workspace, {".env": f"API_KEY='{SECRET}'\n"})
    program = 'step = [{ run = "rm .env" }]\nreport = [{ name = "r.md", text = "zanzibar-too" }]'
    cli("run", write(cli.root, {"p.toml": program}) / "p.toml", "--run-id", "r")
    write(cli.home, {"rescued/r-12345678/mine": SECRET})
    told = erase(cli, "r").stdout
    assert "a private copy" in told and "rescued/r-12345678/mine" in told
    assert not list(cli.home.glob("spares/*/*"))
    assert "the report" in erase(cli, "r", text="zanzibar-too").stdout
    assert (cli.home / "reports/r/r.md").read_text().strip() == MARK


def test_only_erasing_from_all_runs_changes_a_schedule(cli):
    model = cli.script(["Done."])
    cli("submit", "-m", SECRET, "--model", model, "--cron", "0 0 1 1 *", "--batch", "yearly")
    leak(cli, "Done.")
    cli.end_workers()
    assert "yours to change: the schedule yearly" in erase(cli, "r").stdout
    assert "Erased from the schedule yearly" in erase(cli, "--all").stdout
    assert not holds(stored(cli))


def test_runs_of_the_released_version_are_erased_and_resume(cli):
    cli.home.mkdir()
    shutil.copy(STORES / "format-1.db", cli.home / "store.db")
    told = erase(cli, "--all", text="second, café").stdout
    assert "Erased from waiting" in told and "Erased from fork" in told
    assert b"second, caf" not in stored(cli)
    cli("verify", "fork")
    answers = write(cli.root, {"answers.toml": "ship = true"}) / "answers.toml"
    options = "--model", cli.script(['{"done": true}'] * 9), "--answers", answers
    cli("resume", "waiting", "--restore", "-C", cli.workspace, *options)
    files = snapshot(cli.workspace)
    assert "shipped" in files and MARK not in str(files)


def test_what_the_log_cannot_do_without_is_refused(cli):
    leak(cli, "Done.", name="named-by-it")
    before = cli.events()
    assert "at least 8" in erase(cli, "--all", text="seven77", code=2).stderr
    assert "own format" in erase(cli, "--all", text="permission", code=2).stderr
    assert "the run's id" in erase(cli, "--all", text="named-by-it", code=1).stderr
    assert "--all" in erase(cli, code=2).stderr
    assert "in no event of the 1 run" in erase(cli, "--all").stdout and cli.events() == before


def test_prune_gives_the_disk_space_back(cli):
    leak(cli, shell("head -c 2000000 /dev/urandom > noise"), "Done.")
    with cli.store():
        cli("prune", "r")
        assert sum(path.stat().st_size for path in cli.home.glob("store.db*")) < 100_000
