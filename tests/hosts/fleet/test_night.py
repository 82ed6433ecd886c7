"""What both queues do for runs that wait for the clock or for money, and for many at once."""

import json

from playbill_actors.host.stopping import SHORTEST
from playbill_events.run import RunQueued
from playbill_hosts.fleet.postgres.jobs import open_jobs
from playbill_hosts.landing.review import review
from tests.support.cli import tool, until
from tests.support.fleet import on_postgres
from tests.support.model_server import Fault, ModelServer, Reply

SOON = SHORTEST + 4
"""Seconds. A run goes to sleep for so long a wait, even if the machine stalls for a few."""

GATED_BESIDE_A_WAIT = """
[[step]]
id = "both"
for_each = ["ask", "work"]
parallel = 2
  [[step.steps]]
  id = "ship"
  when = "item == 'ask'"
  gate = "Ship?"
  required = true
  [[step.steps]]
  id = "write"
  when = "item == 'work'"
  agent = "Write."
"""


def limited(seconds):
    return {"text": "Done.", "errors": [{"kind": "rate-limit", "retry_after": seconds}]}


def asleep(fleet, run):
    until(lambda: (s := fleet.summary(run))["status"] == "queued" and s["wakes_at"], "its sleep")


def folder(cli, name):
    return ("-C", cli.write(f"{name}/file", "").parent)


def test_runs_that_wait_for_a_vendor_or_a_timer_free_the_one_slot_and_are_woken(cli, fleet):
    fleet.worker("--concurrency", 1)
    timed = [tool("schedule", prompt="Again.", delay=SOON), "Set.", "Woken."]
    models = {"day": [limited(3600)], "soon": [limited(SOON)], "timer": timed}
    for name, turns in models.items():
        options = ("--run-id", name, "--yes", *folder(cli, name))
        fleet.submit("-m", "Go.", "--model", cli.script(turns), *options)
    for name in ("soon", "timer"):
        fleet.reaches(name, "success")
        slept = [event["data"]["not_before"] for event in cli.events(name, "run.queued")]
        assert slept[0] == "" and cli.events(name, "run.resumed")[1]["time"][:19] >= slept[1][:19]
    assert cli.show("timer")["outputs"] == {"text": "Woken."}
    asleep(fleet, "day")
    [day] = fleet.store.named("day")
    assert not fleet.store.is_held(day.uid)
    assert "It waits for script/" in review(fleet.store, [day])[0].needs


def test_a_sleeping_run_keeps_its_folder_obeys_a_command_and_can_be_cancelled(cli, fleet):
    fleet.worker()
    [first] = fleet.submit("-m", "Go.", "--model", cli.script([limited(3600)]))
    asleep(fleet, first)
    [second] = fleet.submit("-m", "Go.", "--model", cli.script(["Done."]))
    cli("send", first, "/effort low")
    assert cli.wait_for("run.configured", first)["data"]["settings"]["effort"] == "low"
    asleep(fleet, first)
    assert not cli.events(second, "run.resumed")
    cli("cancel", first)
    fleet.reaches(second, "success")
    assert fleet.summary(first)["status"] == "aborted"


@on_postgres
def test_a_job_too_many_does_not_wake_a_sleeping_run(cli, fleet):
    """Upkeep makes one when it sees a run between `submit`'s commit and its job."""

    def jobs():
        query = "SELECT status, scheduled_at IS NOT NULL FROM procrastinate_jobs"
        return list(map(tuple, fleet.store.query(f"{query} WHERE task_name = 'attend'")))

    worker = fleet.worker()
    [run] = fleet.submit("-m", "Go.", "--model", cli.script([limited(3600)]))
    until(lambda: jobs() == [("todo", True)], "the job that is to wake it")
    worker.terminate()
    worker.wait()
    [before] = fleet.store.named(run)
    with open_jobs(fleet.store) as queue:
        queue.withdraw(before)
        queue.defer(before, RunQueued())
    assert jobs() == [("todo", False)]
    fleet.worker()
    until(lambda: jobs() == [("todo", True)], "another job that is to wake it")
    assert fleet.store.named(run)[0].head == before.head


def test_a_run_that_waits_for_a_person_is_still_woken_for_its_vendor(cli, fleet):
    fleet.worker()
    program = cli.write("both.toml", GATED_BESIDE_A_WAIT)
    [run] = fleet.submit(program, "--model", cli.script([limited(SOON)]))
    assert fleet.reaches(run, "waiting")["pending"]
    cli.wait_for("agent.finished", run)
    cli.wait_for("run.finished", run, 2)
    cli("answer", run, "ship=true")
    fleet.reaches(run, "success")


def test_a_run_whose_command_left_a_server_running_keeps_it_through_a_wait(cli, fleet):
    steps = """step = [
        { id = "serve", run = "sleep 600 & echo $! > pid" },
        { id = "work", agent = "Work." },
        { id = "use", run = "kill $(cat pid)" },
    ]"""
    fleet.worker()
    [run] = fleet.submit(cli.write("p.toml", steps), "--model", cli.script([limited(SOON)]))
    fleet.reaches(run, "success")
    assert "keeps its slot" in str(cli.events(run, "run.noted"))


def test_patience_runs_out_across_sleeps(cli, fleet):
    fleet.worker()
    with ModelServer(lambda _: Fault(429, retry_after=SOON)) as server:
        model = ("--model", "openai/m", "--base-url", server.url)
        [run] = fleet.submit("-m", "Go.", *model, "--patience", SOON + 2)
        assert "--patience" in fleet.reaches(run, "failed")["reason"]
    assert len(cli.events(run, "run.queued")) == 2


def test_a_batch_parks_at_its_cap_and_resume_raises_it(cli, fleet):
    paid = {"usage": {"input_tokens": 1, "output_tokens": 1, "cost": 1.0}}
    model = cli.script([tool("glob", pattern="*") | paid, {"text": "Done."} | paid])
    listed = ("--each", fleet.sources(3, "three"), "--batch", "b", "--batch-cost", 3)
    fleet.submit("-m", "Go.", "--model", model, *listed)
    fleet.worker("--concurrency", 1)
    view = json.loads(cli("fleet", "b", "--wait", "--json", code=3).stdout)
    assert view["cost"] == 3 and [run["calls"] for run in view["members"]] == [2, 1, 0]
    for run in view["members"][1:]:
        assert run["reason"] == "The batch has spent $3.00 of its $3 (--batch-cost)."
        assert [request["option"] for request in run["pending"]] == ["--batch-cost"]

    assert "only be raised" in cli("resume", "--batch", "b", "--batch-cost", 2, code=2).stderr
    cli("resume", "--batch", "b", code=3)
    cli("resume", "b-3", "--batch-cost", 4, code=3)
    assert fleet.view()["cost"] == 4
    assert cli("resume", "--batch", "b", "--batch-cost", 9).stdout.split() == ["b-3"]
    assert fleet.view()["statuses"] == {"success": 3}


def test_resume_goes_on_with_every_run_in_a_state_queued_or_not(cli, fleet):
    fleet.worker()
    program = cli.write("p.toml", f'step = [{{ id = "do", run = "test -e {cli.root}/mended" }}]')
    cli("run", program, "--run-id", "by-hand", code=1)
    cli("submit", program, "--batch", "b", "--wait", code=1)
    cli("resume", "--status", "failed", code=1)
    (cli.root / "mended").touch()
    assert "2 runs: 2 success" in cli("resume", "--status", "failed").stderr
    assert fleet.summary("by-hand")["batch"] is None
    assert "No run" in cli("resume", "--batch", "b").stderr
    for wrong in ([], ["last", "--batch", "b"], ["--batch", "c"], ["--batch", "b", "--restore"]):
        cli("resume", *wrong, code=2)


def test_a_detached_run_starts_in_a_busy_folder_and_waits_for_a_permission(cli, fleet):
    fleet.worker()
    with ModelServer(lambda _: Reply("Never.", delay=600)) as server:
        [busy] = fleet.submit("-m", "Go.", "--model", "openai/m", "--base-url", server.url)
        server.wait_for(1)
        model = cli.script([tool("shell", command="touch made"), "Made."])
        [run] = cli("run", "-m", "Make it.", "--model", model, "--detach").stdout.split()
        [request] = fleet.reaches(run, "waiting")["pending"]
        cli("answer", run, f"{request['id']}=true")
        assert fleet.reaches(run, "success")["title"] == "Make it."
        cli("cancel", busy)
    assert (cli.workspace / "made").exists()
