"""A queued run has a day's patience."""

from tests.support.cli import until


def test_a_queued_run_waits_for_hours_and_can_be_hurried(cli, fleet):
    limited = [{"text": "Done.", "errors": [{"kind": "rate-limit", "retry_after": 6 * 3600}]}]
    [run] = fleet.submit("task", "-m", "Go.", "--model", cli.script(limited))
    fleet.worker()
    until(lambda: fleet.summary(run)["wakes_at"], "the wait")
    cli("send", run, "/retry")
    fleet.reaches(run, "success")
    assert fleet.summary(run)["wakes_at"] is None
