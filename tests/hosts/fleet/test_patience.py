"""A queued run has a day's patience, and waits with the other runs of its worker."""

from tests.support.cli import until
from tests.support.model_server import Fault, ModelServer


def test_a_queued_run_waits_for_hours_and_can_be_hurried(cli, fleet):
    limited = [{"text": "Done.", "errors": [{"kind": "rate-limit", "retry_after": 6 * 3600}]}]
    [run] = fleet.submit("task", "-m", "Go.", "--model", cli.script(limited))
    fleet.worker()
    until(lambda: fleet.summary(run)["wakes_at"], "the wait")
    cli("send", run, "/retry")
    fleet.reaches(run, "success")
    assert fleet.summary(run)["wakes_at"] is None


def test_the_runs_of_one_worker_back_off_together(fleet):
    fleet.worker("--concurrency", 2)
    with ModelServer(lambda _: Fault(429, retry_after=3600)) as server:
        for name in ("first", "second"):
            where = ("--each", fleet.sources(1, name), "--base-url", server.url)
            [run] = fleet.submit("task", "-m", "Go.", "--model", "openai/m", *where)
            until(lambda run=run: fleet.summary(run)["wakes_at"], "the wait")
        assert server.count == 1
