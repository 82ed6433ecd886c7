"""The worker that starts by itself on the local store, and the environments that it is handed."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import psutil
import pytest

import playbill_actors
from playbill_events.run import RunQueued
from playbill_hosts.background.registry import Registry
from playbill_hosts.fleet.local.jobs import LONG_AGO, Job, in_turn
from tests.support.cli import is_alive, until
from tests.support.model_server import ModelServer, Reply, call

DEPLOY = """step = [
    { id = "ship", gate = "Ship?", required = true },
    { id = "deploy", run = "echo ${DEPLOY_ENV:-production} > deployed" },
]"""
STAGING = {"DEPLOY_ENV": "staging"}


def stops(cli, run, status):
    with cli.store() as store:
        until(lambda: store.named(run)[0].summary["status"] not in ("queued", "running"), run)
        summary = store.named(run)[0].summary
    assert summary["status"] == status, summary
    return summary


def parked(cli, command="submit"):
    program = cli.write("deploy.toml", DEPLOY)
    cli(command, program, "--run-id", "r", env=STAGING, code=3 * (command == "run"))
    stops(cli, "r", "waiting")


def peak_of(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) << 10


def deployed(cli):
    return (cli.workspace / "deployed").read_text().strip()


def test_a_worker_starts_for_work_however_deep_the_home_and_ends_when_none_is_left(cli):
    cli.home = cli.root / ("deep" * 30)
    cli.env["PLAYBILL_HOME"] = str(cli.home)
    model = cli.script(["First.", "Second."])
    cli("submit", "-m", "Go.", "--model", model, "--run-id", "r", "--wait")
    until(lambda: not cli.workers(), "the worker to end")
    assert "A worker goes on" in cli("send", "r", "Again.").stdout
    assert stops(cli, "r", "success")["calls"] == 2
    until(lambda: not cli.workers(), "the next worker to end")
    assert cli("runs").stderr == "" and "Traceback" not in (cli.home / "worker.log").read_text()


def test_each_run_has_the_path_variables_and_key_of_its_own_shell(cli):
    parked(cli)
    [worker] = cli.workers()
    tool = cli.write("../bin/tool", '#!/bin/sh\necho "$WHO ${DEPLOY_ENV-none} $MY_TOKEN" > ../said')
    tool.chmod(0o755)
    own = {"PATH": f"{tool.parent}:{cli.env['PATH']}", "WHO": "second-shell"}
    own |= {"OPENAI_API_KEY": "sk-of-the-second-shell", "MY_TOKEN": "a-secret-of-the-second"}
    with ModelServer([call("shell", command="tool"), "Done."], key=own["OPENAI_API_KEY"]) as server:
        model = ("--model", "openai/m", "--base-url", server.url)
        check = ("--until", 'test -n "$WHO" -a -n "$MY_TOKEN"')
        cli("submit", "-m", "Go.", "--yes", "--wait", *model, *check, env=own)
    assert (cli.root / "said").read_text() == "second-shell none a-secret-of-the-second\n"
    variables = cli.show()["settings"]["variables"]
    assert variables | {"WHO": ""} == {"WHO": "", "MY_TOKEN": "secret", "OPENAI_API_KEY": "key"}

    assert cli.workers() == [worker]
    cli("answer", "r", "ship=true", env={"DEPLOY_ENV": "elsewhere"})
    stops(cli, "r", "success")
    assert deployed(cli) == "staging"
    until(lambda: not is_alive(worker), "the worker to end")
    kept = b"".join(path.read_bytes() for path in cli.home.rglob("*") if path.is_file())
    assert b"second-shell" not in kept and b"of-the-second" not in kept


@pytest.mark.parametrize(
    ("other", "words"), [({}, "is not set"), ({"DEPLOY_ENV": "live"}, "has another value")]
)
def test_after_its_workers_death_a_run_waits_for_a_shell_like_its_own(cli, other, words):
    parked(cli)
    cli.end_workers()
    assert f"DEPLOY_ENV {words}" in cli("answer", "r", "ship=true", env=other).stdout
    assert f"DEPLOY_ENV {words}" in stops(cli, "r", "waiting")["reason"]
    cli("resume", "--status", "waiting", env=other, code=3)
    assert not (cli.workspace / "deployed").exists()
    cli("resume", "--status", "waiting", env=STAGING)
    assert deployed(cli) == "staging"


def test_an_answer_says_that_the_run_waits_if_the_live_worker_lacks_its_environment(cli):
    parked(cli)
    assert "A worker goes on" in cli("send", "r", "Mind the cache.").stdout
    stops(cli, "r", "waiting")
    cli.end_workers()
    cli.start("worker")
    until(cli.workers, "the other worker")
    assert "The run waits. This is not the env" in cli("answer", "r", "ship=true").stdout
    assert "DEPLOY_ENV is not set" in stops(cli, "r", "waiting")["reason"]


def test_the_queue_goes_on_while_a_message_waits_for_a_run_that_is_held(cli):
    parked(cli)
    with cli.store() as store:
        [info] = store.named("r")
        lease = until(lambda: store.acquire(info.uid), "the worker to let go")
        sender = cli.start("send", "r", "Mind the cache.")
        until(lambda: store.inbox(info.uid), "the message")
        with Registry(store.name).locked("door", fcntl.LOCK_EX):
            assert store.inbox(info.uid) and sender.poll() is None
        lease.release()
        assert sender.stdout.readline() == "Sent. A worker goes on with it.\n"
    assert cli.events("r", "input.received")


def test_a_resume_by_hand_only_warns_of_another_environment(cli):
    parked(cli, "run")
    cli("answer", "r", "ship=true")
    assert "DEPLOY_ENV is not set" in cli("resume", "r").stdout
    assert deployed(cli) == "production"


def test_serve_goes_on_with_a_run_only_in_an_environment_like_its_own(cli):
    parked(cli, "run")
    [request] = cli.show("r")["pending"]

    def post(route, env, **body):
        server = cli.start("serve", "--port", 0, env=env)
        address, _, token = server.stdout.readline().strip().partition("/?token=")
        headers = {"Authorization": f"Bearer {token}"}
        return httpx2.post(f"{address}/runs/r/{route}", json=body, headers=headers, timeout=60)

    refused = post("command", {}, kind="reply", data={"id": request["id"], "answer": True})
    assert "DEPLOY_ENV is not set" in refused.text
    assert "DEPLOY_ENV is not set" in stops(cli, "r", "waiting")["reason"]
    assert post("resume", STAGING).is_success
    cli.wait_for("program.finished", "r")
    assert deployed(cli) == "staging"


def test_the_next_command_says_what_a_dead_worker_left_and_a_missing_key_is_named(cli):
    go, key = threading.Event(), {"OPENAI_API_KEY": "dummy"}
    with ModelServer(lambda _: Reply("Done.", hold=go)) as server:
        model = ("--model", "openai/m", "--base-url", server.url)
        cli("submit", "-m", "Go.", *model, "--batch", "night", env=key)
        server.wait_for(1)
        assert cli("runs").stderr == ""
        cli.end_workers()
        go.set()
        said = cli("runs", "--json").stderr
        assert "left 1 run (of night)" in said
        cli(*said.split("`")[1].split()[1:])
        assert "OPENAI_API_KEY is not set" in stops(cli, "night-1", "waiting")["reason"]
        cli("resume", "--batch", "night", env=key)
        assert server.count == 2


def test_a_worker_gives_way_to_a_newer_playbill_with_the_environments_it_holds(cli):
    parked(cli)
    [old] = cli.workers()
    source = Path(playbill_actors.__file__).parent
    copy = shutil.copytree(source, cli.root / "newer" / source.name)
    (copy / "config/version.py").write_text('VERSION = "99.0.0"\n')
    cli("answer", "r", "ship=true", env={"PYTHONPATH": str(copy.parent)})
    stops(cli, "r", "success")
    until(lambda: not is_alive(old), "the old worker to end")
    assert deployed(cli) == "staging"
    assert cli.events("r", "run.resumed")[-1]["data"]["version"] == "99.0.0"


def test_a_large_worker_that_only_waits_begins_afresh_and_keeps_the_environments(cli):
    parked(cli)
    worker, large = psutil.Process(*cli.workers()), cli.script(["Done.", *["word " * 20] * 99_000])
    cli("submit", "-m", "Go.", "--model", large, "--wait")
    assert peak_of(worker) > 70 << 20
    until(lambda: worker.memory_info().rss < 60 << 20, "the worker to shrink")
    assert cli.workers() == [worker.pid]
    cli("answer", "r", "ship=true")
    stops(cli, "r", "success")
    assert deployed(cli) == "staging"


def test_a_detached_run_needs_no_slot_and_outlives_its_terminal(cli):
    cli.start("worker", "--concurrency", 1).stdout.readline()
    cli("submit", cli.write("slow.toml", 'step = [{ run = "sleep 600" }]'), "--run-id", "slow")
    cli.wait_for("command.started", "slow")
    secret = """step = [
        { id = "ask", ask = [{ id = "key", prompt = "The key?", sensitive = true }] },
        { run = "echo {{ steps.ask.answers.key }} > ../told" },
    ]"""
    answers = cli.write("answers.toml", 'key = "a-secret-answer"')
    done = cli("run", cli.write("p.toml", secret), "--detach", "--answers", answers, "--json")
    stops(cli, json.loads(done.stdout)["id"], "success")
    assert (cli.root / "told").read_text() == "a-secret-answer\n"
    assert "It has finished" in cli("resume", "last", "--detach").stderr
    cli("cancel", "slow")


def test_what_cannot_run_is_refused_at_once_and_starts_no_worker(cli):
    for command in (["submit"], ["run", "--detach"]):
        assert "needs a key" in cli(*command, "-m", "Go.", "--model", "openai/m", code=2).stderr
    assert "no --serve" in cli("run", "-m", "Go.", "--detach", "--serve", code=2).stderr
    assert not list((cli.home / "workers").glob("*.*")) and cli("runs", "--json").stdout == "[]\n"


def test_the_systemd_unit_starts_a_worker_on_this_home(cli):
    unit = cli("worker", "--systemd").stdout
    lines = dict(line.split("=", 1) for line in unit.splitlines() if "=" in line)
    start = f"exec env -i {lines['Environment']} {lines['ExecStart']}"
    with subprocess.Popen(start, shell=True, stdout=subprocess.PIPE, text=True, cwd="/") as worker:
        assert str(cli.home / "store.db") in worker.stdout.readline()
        os.kill(worker.pid, signal.SIGTERM)
    assert worker.returncode == 0 and sys.executable in unit and lines["WantedBy"]


NOW = datetime(2027, 1, 1, tzinfo=UTC)
LATER = NOW + timedelta(hours=1)
FIRST, DETACHED = RunQueued(priority=5), RunQueued(detached=True)


@pytest.mark.parametrize(
    ("jobs", "held", "order"),
    [
        ([Job("b", "2"), Job("a", "1"), Job("c", "3", queued=FIRST)], "", "cab"),
        ([Job("a", queued=FIRST), Job("b", begun=True)], "", "ba"),
        ([Job("a", "1", "/f"), Job("b", "2", "/f"), Job("c", "3", "/g")], "", "ac"),
        ([Job("a", "1", "/f", FIRST), Job("b", "2", "/f")], "b", ""),
        ([Job("a", "1", "/f"), Job("b", "2", "/f", DETACHED)], "a", "b"),
        ([Job("a", "1", "/f"), Job("b", "2", "/f", due=LATER, begun=True)], "", ""),
        ([Job("a", "1", "/f", due=None, live=False), Job("b", "2", "/f")], "", "b"),
        ([Job("a", "1", "/f", due=LATER, live=False, begun=True), Job("b", "2", "/f")], "", "b"),
        ([Job("a", due=LONG_AGO, live=False, begun=True), Job("b", due=NOW)], "", "ab"),
    ],
)
def test_the_order_in_which_runs_start(jobs, held, order):
    assert "".join(job.uid for job in in_turn(jobs, held, NOW)) == order
