import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from playbill_hosts.fleet.queue import TRIES
from tests.support.cli import PATIENCE, until
from tests.support.fleet import on_postgres, storm
from tests.support.folders import git, repository
from tests.support.model_server import ModelServer, Reply, call
from tests.support.postgres import server, sql


@pytest.fixture
def model():
    """Changes a file, is held at its second turn until `go` is set, then reads the file."""
    go = threading.Event()
    turns = [
        call("shell", command="echo new >> notes.txt"),
        Reply(calls=[call("shell", command="cat notes.txt; echo last >> notes.txt")], hold=go),
        "Done.",
    ]
    with ModelServer(turns) as made:
        made.go = go
        made.options = ("-m", "Work.", "--yes", "--model", "openai/m", "--base-url", made.url)
        yield made
        go.set()


def notes(summary):
    return Path(summary["workspace"], "notes.txt").read_text()


@pytest.mark.parametrize("lacking", ["its clone", "the folder", "the changes"])
def test_the_next_worker_rebuilds_the_files_at_the_runs_revision(cli, fleet, model, lacking):
    origin = repository(cli.root / "origin", {"notes.txt": "old\n"})
    git(cli.workspace, "clone", "-q", origin, ".")
    where = ("--repo", f"file://{origin}") if lacking == "its clone" else ()
    first, (run,) = fleet.worker(), fleet.submit(*where, *model.options)
    model.wait_for(2)
    fleet.kill(first)
    repository(origin, {"notes.txt": "moved on\n"})
    if lacking == "the changes":
        git(cli.workspace, "checkout", "notes.txt")
    else:
        shutil.rmtree(first.home / "clones" if where else cli.workspace)
    cli.workspace = cli.root
    model.go.set()
    fleet.worker("--machine", "another")
    assert notes(fleet.reaches(run, "success")) == "old\nnew\nlast\n"
    assert not cli.events(run, "input.received")


@on_postgres
def test_a_paused_worker_is_overtaken_and_adds_nothing_when_it_wakes(cli, fleet, model):
    sleeper, (run,) = fleet.worker(), fleet.submit(*model.options)
    model.wait_for(2)
    sleeper.send_signal(signal.SIGSTOP)
    other = fleet.worker()
    model.go.set()
    ended = fleet.reaches(run, "success")
    other.terminate()
    other.wait()
    sleeper.send_signal(signal.SIGCONT)
    until(lambda: "taken over by another worker" in sleeper.said())
    assert fleet.summary(run) == ended and notes(ended) == "new\nlast\n"
    fleet.reaches(*fleet.submit(*model.options), "success")


def test_sigterm_hands_a_run_back_to_the_queue(cli, fleet, model):
    worker, (run,) = fleet.worker(), fleet.submit(*model.options)
    model.wait_for(2)
    worker.terminate()
    assert worker.wait(PATIENCE) == 0
    assert [event["type"] for event in cli.events(run)[-2:]] == ["run.finished", "run.queued"]
    assert fleet.view()["workers"] == []
    model.go.set()
    cli("worker", "--drain", env={"OPENAI_API_KEY": "dummy"})
    assert notes(fleet.reaches(run, "success")) == "new\nlast\n"
    assert "intact" in cli("verify", run).stdout


def test_sigterm_ends_a_clone_that_hangs_and_leaves_the_run_queued(fleet):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/shop.git"
        worker, (run,) = fleet.worker(), fleet.submit("-m", "Hello.", "--repo", url)
        with silent.accept()[0]:
            worker.terminate()
            assert worker.wait(PATIENCE) == 0
    assert fleet.summary(run)["status"] == "queued"


def test_a_run_that_keeps_killing_workers_is_failed(cli, fleet):
    program = cli.write("hog.toml", '[[step]]\nid = "hog"\nrun = "sleep 600"\nidempotent = true\n')
    (run,) = fleet.submit(program)
    for number in range(1, TRIES + 1):
        worker = fleet.worker()
        cli.wait_for("command.started", run, number)
        fleet.kill(worker)
    fleet.worker()
    assert f"lost its worker {TRIES} times" in fleet.reaches(run, "failed")["failure"]["message"]
    assert len(cli.events(run, "command.started")) == TRIES


@on_postgres
def test_a_run_whose_job_was_never_made_is_found(cli, fleet):
    (run,) = fleet.submit("-m", "Hello.", "--model", cli.script(["Hi."]))
    sql(fleet.url, "SET search_path = playbill; DELETE FROM procrastinate_jobs")
    sql(fleet.url, "UPDATE playbill.runs SET summary = '{}'")
    fleet.worker()
    cli.wait_for("run.finished", run)


@on_postgres
def test_a_worker_and_its_run_go_on_through_a_restart_of_the_database(cli, fleet, model):
    worker, (run,) = fleet.worker(), fleet.submit(*model.options)
    model.wait_for(2)
    server().stop()
    model.go.set()
    server().start()
    assert notes(fleet.reaches(run, "success")) == "new\nlast\n"
    assert len(cli.events(run, "run.resumed")) == 1 and model.count == 3
    assert "intact" in cli("verify", run).stdout
    fleet.reaches(*fleet.submit(*model.options), "success")
    assert "Traceback" not in worker.said()


IMPATIENT = """
from playbill_events.store import postgres_connection
postgres_connection.OUTAGE_SECONDS = 0.2
from playbill_hosts.cli.entry import main
main(arguments=["worker", "--drain"])
"""


@on_postgres
def test_draining_finishes_a_run_though_the_database_is_away_for_long(cli, fleet, model):
    (run,), output = fleet.submit(*model.options), cli.root / "output"
    with output.open("w") as file:
        env = cli.env | {"OPENAI_API_KEY": "dummy"}
        worker = subprocess.Popen([sys.executable, "-c", IMPATIENT], env=env, stdout=file)
    try:
        model.wait_for(2)
        server().stop()
        try:
            model.go.set()
            gave_up = (f"{run}: The store", "The worker stays")
            until(lambda: all(words in output.read_text() for words in gave_up), "patience to end")
        finally:
            server().start()
        assert worker.wait(PATIENCE) == 0
    finally:
        worker.kill()
    assert fleet.summary(run)["status"] == "success"
    assert notes(fleet.summary(run)) == "new\nlast\n"


def test_a_batch_outlives_random_kills_with_no_command_repeated(fleet):
    after = storm(fleet, runs=12, workers=2, slots=4, kills=2)
    assert (after.succeeded, after.identical, after.repeats, after.lost) == (12, 12, 0, 0)
    assert after.takeovers


def test_a_damaged_run_is_not_run_and_does_not_hold_up_the_queue(cli, fleet):
    cli.replays = False
    program = cli.write("p.toml", f'[[step]]\nid = "do"\nrun = "echo x >> {cli.root}/marks"\n')
    [damaged] = fleet.submit(program)
    fleet.store.query("DELETE FROM events WHERE originator_version = 2")
    [sound] = fleet.submit(program)
    worker = fleet.worker("--drain")
    until(lambda: worker.poll() is not None, "the worker to end")
    assert f"Run {damaged} is damaged at event 2" in worker.said()
    assert [fleet.summary(run)["status"] for run in (damaged, sound)] == ["failed", "success"]
    assert (cli.root / "marks").read_text() == "x\n"
