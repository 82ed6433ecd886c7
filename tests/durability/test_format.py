"""Stores that earlier releases wrote. If one of these tests fails, mend the code, not the store."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from playbill_events.base import FORMAT
from playbill_events.codec import EVENT_TYPES
from playbill_events.store.opening import open_store
from tests.support.folders import snapshot

UNMADE = {"actor.crashed"}
"""Only a defect in Playbill logs this, so no command can be made to."""


def install(cli, format):
    cli.home.mkdir()
    return shutil.copy(Path(__file__).with_name(f"format-{format}.db"), cli.home / "store.db")


@pytest.fixture(params=range(1, FORMAT + 1))
def old(cli, request):
    install(cli, request.param)
    return cli


def test_an_old_store_opens_verifies_and_replays(old):
    statuses = {run["id"]: run["status"] for run in json.loads(old("runs", "--json").stdout)}
    assert statuses == {
        "finished": "success",
        "waiting": "waiting",
        "crashed": "crashed",
        "fork": "waiting",
    }
    old("verify", "fork")
    old.replay_all()
    assert "+second, café" in old("diff", "waiting").stdout


@pytest.mark.parametrize("run", ["waiting", "crashed", "fork"])
def test_a_run_in_an_old_store_resumes(old, run):
    model = old.script(['{"done": true}'] * 9)
    answers = old.root / "answers.toml"
    answers.write_text("ship = true")
    old("resume", run, "--restore", "-C", old.workspace, "--model", model, "--answers", answers)
    files = {name: file[1] for name, file in snapshot(old.workspace).items()}
    assert files["shipped"] == b"shipped\n" and files["item-a"] == b"a\na\n"
    assert files["notes"].decode() == "second, café\n"
    unknown = [e for e in old.events(run, "tool.finished") if e["data"]["status"] == "unknown"]
    assert len(unknown) == (run == "crashed")


def test_the_rest_of_format_1_opens_verifies_replays_and_resumes(cli):
    install(cli, "1-rest")
    statuses = {run["id"]: run["status"] for run in json.loads(cli("runs", "--json").stdout)}
    assert statuses == dict.fromkeys(["program", "chat", "vendor", "queued"], "success")
    for run in statuses:
        cli("verify", run)
        assert "identical" in cli("replay", run).stdout
    model = cli.script(["Still here."] * 20)
    cli("resume", "program", "--restore", "-C", cli.workspace, "--model", model, "-m", "Well?")
    assert (cli.workspace / "state").read_text() == "good again\n"
    assert (cli.workspace / "report.md").exists()


SAMPLES = {
    path.stem.removeprefix("format-") for path in Path(__file__).parent.glob("format-1-*.db")
}


@pytest.mark.parametrize("name", sorted(SAMPLES - {"1-rest"}))
def test_a_sample_of_later_events_opens_and_replays(cli, name):
    install(cli, name)
    runs = json.loads(cli("runs", "--json").stdout)
    assert runs
    for run in runs:
        assert "identical" in cli("replay", run["id"]).stdout


def test_every_type_of_event_is_in_some_fixture(cli):
    found = set()
    for fixture in Path(__file__).parent.glob("format-*.db"):
        with open_store(str(shutil.copy(fixture, cli.root))) as store:
            found |= {record.event.TYPE for run in store.runs() for record in store.records(run)}
    advice = "Add a scene for each new event to tests/durability/make_samples.py, and record it."
    assert set(EVENT_TYPES) - found == UNMADE, advice


def test_a_store_of_a_newer_format_is_refused_by_name_and_left_as_it_is(cli):
    cli.replays, path = False, install(cli, FORMAT)
    with closing(sqlite3.connect(path)) as store, store:
        store.execute("UPDATE meta SET value = ? WHERE key = 'format'", [FORMAT + 1])
        before = list(store.iterdump())
    for command in (["runs"], ["resume", "waiting"]):
        refusal = cli(*command, code=2).stderr
        assert f"format {FORMAT + 1}" in refusal and str(path) in refusal
    with closing(sqlite3.connect(path)) as store:
        assert list(store.iterdump()) == before
