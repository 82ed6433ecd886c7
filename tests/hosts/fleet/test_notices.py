"""Notices of queued runs, from real workers on both stores."""

import signal

import psutil
import pytest

from playbill_events.store.marks import Marks
from tests.support.cli import until
from tests.support.fleet import on_postgres
from tests.support.folders import repository
from tests.support.model_server import Fault, ModelServer, Reply, call
from tests.support.notices import TOKEN

GATE = 'step = [{ id = "go", gate = "Go?", required = true }, { run = "true" }]'


def folders(cli, count):
    names = [cli.write(f"f{number}/file", "").parent.name for number in range(count)]
    return cli.write("list", "\n".join(names))


def test_two_workers_tell_once_of_each_thing_and_of_the_end(cli, fleet, phone):
    cli.env["PLAYBILL_NOTIFY"] = phone.url
    steps = '{ run = "test ! -e bad" }'
    cli.write("p.toml", f"step = [{steps}]")
    cli.write("f1/bad", "")
    fleet.submit("p.toml", "--each", folders(cli, 3), "--batch", "b")
    workers = [fleet.worker("--drain") for _ in range(2)]
    assert [worker.wait() for worker in workers] == [0, 0]
    assert sorted(phone.titles) == ["Batch b has ended", "Run b-2 has failed"]
    [ended] = (each["message"] for each in phone.got if "Batch" in each["title"])
    assert "3 runs: 2 success, 1 failed." in ended and "playbill land --batch b" in ended
    assert TOKEN not in "".join(worker.said() for worker in workers)


def test_the_next_worker_sends_what_a_killed_one_was_sending(cli, fleet, phone):
    phone.status = 500
    phone.answering.clear()
    [run] = fleet.submit(cli.write("p.toml", GATE))
    worker = fleet.worker("--notify", phone.url)
    until(lambda: phone.calls)
    couriers = psutil.Process(worker.pid).children()
    fleet.kill(worker)
    for courier in couriers:
        courier.kill()
    phone.status = 200
    phone.answering.set()
    assert (deaf := fleet.worker("--drain")).wait() == 0
    assert f"{run}: a notice is due, and there is no URL" in deaf.said()
    for _ in range(2):
        assert fleet.worker("--drain", "--notify", phone.url).wait() == 0
    assert phone.titles == [f"Run {run} waits for approval"]


@pytest.mark.parametrize("worker_lives", [True, False])
def test_cancelling_the_last_run_that_waits_tells_that_the_batch_has_ended(
    cli, phone, worker_lives
):
    url = {"PLAYBILL_NOTIFY": phone.url}
    cli("submit", cli.write("p.toml", GATE), "--each", folders(cli, 1), "--batch", "b", env=url)
    with cli.store() as store:
        until(lambda: phone.got and not Marks(store, "owed").all(), "all to be sent")
    if not worker_lives:
        cli.end_workers()
    cli("cancel", "b-1", env={} if worker_lives else url)
    until(lambda: phone.got[1:], "the last notice")
    assert phone.titles == ["Run b-1 waits for approval", "Batch b has ended"]


@pytest.mark.parametrize("worker_lives", [True, False])
def test_discarding_the_last_run_that_waits_tells_that_the_batch_has_ended(
    cli, phone, worker_lives
):
    url = {"PLAYBILL_NOTIFY": phone.url}
    repository(cli.workspace, {"a": "a"})
    program = cli.write("p.toml", f'inputs.message.type = "string"\n{GATE}')
    cli("submit", program, "--tasks", cli.write("tasks.md", "- One"), "--batch", "b", env=url)
    with cli.store() as store:
        until(lambda: phone.got and not Marks(store, "owed").all(), "all to be sent")
    if not worker_lives:
        cli.end_workers()
    cli("discard", "--batch", "b", env={} if worker_lives else url)
    until(lambda: phone.got[1:], "the last notice")
    assert phone.titles == ["Run b-1 waits for approval", "Batch b has ended"]


@on_postgres
def test_a_fleets_next_worker_tells_that_a_cancel_has_ended_a_batch(cli, fleet, phone):
    fleet.submit(cli.write("p.toml", GATE), "--each", folders(cli, 1), "--batch", "b")
    assert fleet.worker("--drain", "--notify", phone.url).wait() == 0
    cli("cancel", "b-1")
    assert fleet.worker("--drain", "--notify", phone.url).wait() == 0
    assert phone.titles == ["Run b-1 waits for approval", "Batch b has ended"]


def test_a_background_worker_stays_until_its_notice_is_taken(cli, phone):
    phone.status = 503
    cli("run", cli.write("p.toml", 'step = [{ fail = "No" }]'), "--detach", "--notify", phone.url)
    until(lambda: phone.calls and not cli.workers())
    phone.status = 200
    assert "In step step1: No" in phone.rings()
    assert TOKEN not in str([f.read_bytes() for f in cli.home.rglob("*") if f.is_file()])


def test_a_restart_that_has_no_url_says_so_and_so_does_the_log(cli, phone):
    cli("submit", cli.write("p.toml", GATE), "--run-id", "r1", "--notify", phone.url)
    assert "playbill answer r1 go=true  # or false" in phone.rings()
    cli.end_workers()
    assert "r1: No notice will be sent" in cli("answer", "r1", "go=true").stderr
    cli.wait_for("program.finished")
    assert sum("No notice" in e["data"]["text"] for e in cli.events(type="run.noted")) == 1


def test_a_cap_is_one_notice_for_runs_at_work_and_runs_that_never_began(cli, phone):
    cli.env |= {"OPENAI_API_KEY": "dummy-key", "PLAYBILL_NOTIFY": phone.url}
    costly = Reply(calls=[call("read_file", path="file")], usage=(100_000, 10))
    with ModelServer(lambda request: costly) as server:
        model = ("--model", "openai/gpt-4o", "--base-url", server.url)
        batch = ("--each", folders(cli, 6), "--batch", "b", "--batch-cost", "0.01", "--wait")
        cli("submit", "-m", "Work.", *model, *batch, code=3)
        cli.end_workers(signal.SIGTERM)
    assert not cli.events("b-6", "model.called")
    assert phone.titles == ["Batch b has reached its cap"]


def test_an_outage_a_cap_and_a_lost_key_are_one_notice_each_for_a_whole_batch(cli, phone):
    cli.env |= {"OPENAI_API_KEY": "dummy-key", "PLAYBILL_NOTIFY": phone.url}
    turn = Fault(429, "Slow down", retry_after=600)

    def all_are(status):
        with cli.store() as store:
            runs = [info.summary for info in store.batch("b")]
        return all(run["status"] == status and (run["wakes_at"] or run["reason"]) for run in runs)

    with ModelServer(lambda request: turn) as server:
        model = ("--model", "openai/gpt-4o", "--base-url", server.url)
        batch = ("--each", folders(cli, 4), "--batch", "b", "--batch-cost", "0.01")
        cli("submit", "-m", "Work.", *model, *batch)
        until(lambda: all_are("queued") and phone.got)
        cli.end_workers(signal.SIGTERM)
        turn = Reply(calls=[call("read_file", path="file")], usage=(100_000, 10))
        for number in range(1, 5):
            cli("send", f"b-{number}", "/retry")
        until(lambda: all_are("waiting") and phone.got[1:])
        cli.end_workers(signal.SIGTERM)
        raised = ("--batch", "b", "--batch-cost", "9", "--detach")
        cli("resume", *raised, env={"OPENAI_API_KEY": ""})
        until(lambda: all_are("waiting") and phone.got[2:])
        cli.end_workers(signal.SIGTERM)
        cli("worker", "--drain")
    assert len(phone.got) == 3, phone.titles
    outage, cap, key = phone.got
    assert outage["title"] == "openai/gpt-4o is failing"
    assert "playbill resume --batch b --batch-cost LARGER" in cap["message"]
    assert "OPENAI_API_KEY is not set" in key["message"]
