import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from playbill_actors.triggers.timers import next_tick
from playbill_events.errors import UsageError
from playbill_hosts.fleet.sources import Source, read_sources
from playbill_hosts.fleet.status import glance
from tests.support.browser import browser, page  # noqa: F401
from tests.support.cli import tool, until
from tests.support.fleet import on_postgres
from tests.support.folders import git, repository
from tests.support.model_server import ModelServer
from tests.support.postgres import sql

GATED = """
[[step]]
id = "ship"
gate = "Ship?"
required = true

[[step]]
id = "push"
run = "touch pushed"
"""


def one_command(cli, command):
    return cli.write("program.toml", f'[[step]]\nid = "do"\nrun = {json.dumps(command)}\n')


def test_a_batch_of_folders_and_urls_ends_with_a_summary(cli, fleet):
    origin = repository(cli.root / "origin", {"app/ok": "on main\n"})
    git(origin, "checkout", "-qb", "next")
    repository(origin, {"app/ok": "on next\n"})
    git(origin, "checkout", "-q", "main")
    cli.write("good/ok", "a folder\n")
    cli.write("bad/other", "")
    listed = cli.write("list.txt", f"good\nfile://{origin}#next:app\nbad\nfile://{origin}-gone\n")
    worker = fleet.worker("--tidy")
    done = cli(
        *("submit", one_command(cli, "cp ok copy"), "--each", listed, "--batch", "b", "--wait"),
        code=1,
    )
    assert done.stdout.split() == ["b-1", "b-2", "b-3", "b-4"]
    assert f"{'█' * 20} 4/4 done, 2 failed" in done.stderr and "2 files changed" in done.stderr
    assert "b-3  failed  bad: " in done.stderr and "git clone failed" in done.stderr
    assert "+on next" in cli("diff", "b-2").stdout
    until(lambda: not list((worker.home / "clones").iterdir()))

    cli.write("bad/ok", "mended\n")
    cli("submit", "--resume", "b-3", "--wait")
    view = fleet.view()
    assert view["batches"][0]["statuses"] == {"success": 3, "failed": 1}
    assert [each["slots"] for each in view["workers"]] == [4]


def test_higher_priority_goes_first_and_a_cancelled_run_never_starts(cli, fleet):
    program = cli.write(
        "say.toml", '[inputs.word]\n[[step]]\nid = "say"\nrun = "echo {{ inputs.word }} >> said"'
    )
    for word, priority in (("low", -1), ("plain", 0), ("never", 9), ("high", 5)):
        fleet.submit(program, "--set", f"word={word}", "--priority", priority, "--run-id", word)
    cli("cancel", "never")
    cli("worker", "--drain")
    assert (cli.workspace / "said").read_text().split() == ["high", "plain", "low"]
    assert fleet.summary("never")["status"] == "aborted"


@on_postgres
def test_the_key_and_the_model_are_the_workers_and_no_secret_is_stored(cli, fleet):
    ours, theirs = "sk-of-the-submitter-0001", "sk-of-the-worker-0002"
    (run,) = fleet.submit("-m", f"Hello {ours}", env={"OPENAI_API_KEY": ours})
    fleet.submit("-m", f"Hello {ours}", "--cron", "0 0 29 2 *", env={"OPENAI_API_KEY": ours})
    with ModelServer(["Hi."], key=theirs) as server:
        keys = {"OPENAI_API_KEY": theirs, "OPENAI_BASE_URL": server.url}
        cli("worker", "--drain", env={"PLAYBILL_MODEL": "openai/m", **keys})
    assert fleet.reaches(run, "success")["model"] == "openai/m"
    stored = str([cli.events(run), sql(fleet.url, "SELECT * FROM playbill.schedules")])
    assert "Hello" in stored and "sk-of-the" not in stored


def test_a_waiting_run_holds_no_worker_and_an_answer_or_a_message_queues_it(cli, fleet):
    fleet.worker("--concurrency", 1)
    (gated,) = fleet.submit(cli.write("gated.toml", GATED))
    fleet.reaches(gated, "waiting")
    (other,) = fleet.submit("-m", "Hello.", "--model", cli.script(["First.", "Second."]))
    fleet.reaches(other, "success")
    assert ("Waiting", "1 run for a person") in glance(fleet.store)

    elsewhere = {"PLAYBILL_HOME": str(cli.root / "laptop")} if fleet.url else {}
    assert "A worker goes on" in cli("answer", gated, "ship=true", env=elsewhere).stdout
    cli("send", other, "Again.", env=elsewhere)
    fleet.reaches(gated, "success")
    assert (cli.workspace / "pushed").exists()
    assert fleet.reaches(other, "success")["calls"] == 2
    assert "intact" in cli("verify", gated).stdout


def test_send_and_cancel_reach_a_run_on_a_worker(cli, fleet):
    model = cli.script([tool("shell", command="sleep 600"), "Done."])
    fleet.worker()
    (run,) = fleet.submit("-m", "Wait.", "--yes", "--model", model, "--batch", "b")
    cli.wait_for("tool.started", run)
    cli("send", run, "Hurry.", "--now")
    assert cli.wait_for("input.received", run)["data"]["text"] == "Hurry."
    assert "1 aborted" in cli("fleet", "b", "--cancel", "--wait", code=1).stdout


def test_a_schedule_fires_once_a_time_on_any_number_of_workers_until_it_is_ended(cli, fleet):
    fleet.worker(), fleet.worker()
    cli("submit", one_command(cli, "true"), "--cron", "*/2 * * * * *", "--batch", "often")
    until(lambda: sum(run.summary["status"] == "success" for run in fleet.store.runs()) >= 2)
    assert "Ended the schedule" in cli("fleet", "often", "--cancel").stdout
    view = fleet.view()
    assert view["schedules"] == [] and {batch["runs"] for batch in view["batches"]} == {1}


@pytest.mark.parametrize("cron", ["0 30 2 * * *", "0 0 */20 * 1", "0 0 LW * *", "@Monthly"])
def test_a_schedule_reads_a_cron_line_as_a_timer_does(cli, fleet, cron):
    before = datetime.now(UTC)
    said = cli("submit", "-m", "Hello.", "--cron", cron).stdout
    due = [next_tick(cron, "UTC", moment) for moment in (before, datetime.now(UTC))]
    assert any(f"first at {tick:%Y-%m-%d %H:%M} UTC" in said for tick in due)


def test_a_worker_that_comes_late_queues_only_the_last_occurrence_of_ten_minutes(cli, fleet):
    now = datetime.now(UTC).replace(second=7)
    older, recent, stale = (now - timedelta(minutes=ago) for ago in (3, 2, 11))
    for name, cron in {
        "a-stale": f"7 {stale.minute} * * * *",
        "recent": f"7 {older.minute},{recent.minute} * * * *",
    }.items():
        cli("submit", one_command(cli, "true"), "--cron", cron, "--batch", name)
    fleet.store.query("UPDATE schedules SET since = since - 3600")
    fleet.worker()
    fleet.reaches(until(fleet.store.runs)[0].id, "success")
    assert [run.id for run in fleet.store.runs()] == [f"recent-{recent:%Y%m%d-%H%M%S}-1"]


def test_a_schedules_name_stands_for_its_latest_batch(cli, fleet):
    program = one_command(cli, "true")
    cli("submit", program, "--cron", "0 0 29 2 *", "--batch", "leap")
    assert "has queued no batch yet" in cli("fleet", "leap", code=2).stderr
    for name in ("leap-20280229-000000", "leap-20240229-000000", "leap-year"):
        fleet.submit(program, "--batch", name)
    assert json.loads(cli("fleet", "leap", "--json").stdout)["name"] == "leap-20280229-000000"
    ended = json.loads(cli("fleet", "leap", "--cancel", "--json").stdout)
    assert ended == {"name": "leap", "cron": "0 0 29 2 *", "runs": 1}
    assert fleet.view()["schedules"] == [] and fleet.busy() == 3


@on_postgres
def test_a_queued_run_from_a_bundle_is_never_taken(cli, fleet):
    from tests.support.postgres import server

    other, bundle = {"PLAYBILL_STORE": server().new_database()}, cli.root / "run.zip"
    (run,) = fleet.submit(one_command(cli, "touch ran"), env=other)
    cli("export", run, "--format", "bundle", "-o", bundle, env=other)
    cli("import", bundle)
    assert "no authority" in cli("submit", "--resume", run, code=2).stderr
    fleet.worker()
    until(
        lambda: (
            sql(fleet.url, "SELECT last_value FROM playbill.procrastinate_jobs_id_seq")[0][0] > 1
        )
    )
    assert fleet.summary(run)["status"] == "queued" and not (cli.workspace / "ran").exists()


def test_the_web_client_shows_the_fleet_and_its_answer_goes_to_a_worker(cli, fleet, page):  # noqa: F811
    (run,) = fleet.submit(cli.write("gated.toml", GATED), "--batch", "spring")
    worker = fleet.worker()
    fleet.reaches(run, "waiting")
    page.goto(cli.start("serve", "--port", 0).stdout.readline().strip() + f"#/runs/{run}")
    panel = page.get_by_label("Fleet")
    panel.get_by_text("1 run for a person").wait_for()
    assert f"{len(cli.workers()) or 1}, with 4 slots" in panel.inner_text()
    page.get_by_role("button", name="Approve").click()
    panel.get_by_text("1/1 done").wait_for()
    assert panel.get_by_role("progressbar").evaluate("bar => bar.position") == 1
    assert worker.said().count(f"{run}: started") == 2


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--cron", "0 0 31 2 *"], "is not valid: bad day-of-month"),
        (["--cron", "R * * * *"], "is not valid: bad minute"),
        (["--cron", "0 0 * * * * 2040"], "is not valid: wrong number of fields"),
        (["--batch", "a b"], "cannot be a batch"),
        (["--each", "list"], "list, line 2: absent is neither"),
        (["--repo", "https://me:hunter2@example.com/a.git"], "holds a login"),
        (["--batch-cost", "nan"], "takes a number of 0 or more, not nan"),
        (["--tasks", "list"], "Leave out -m"),
    ],
)
def test_bad_input_queues_nothing(cli, fleet, arguments, complaint):
    cli.write("list", ".\nabsent\n")
    said = cli("submit", "-m", "Hello.", *arguments, code=2).stderr
    assert complaint in said and "hunter2" not in said
    assert fleet.store.runs() == []


@on_postgres
@pytest.mark.parametrize("option", [["--answers", "a.toml"], ["--notify", "json://127.0.0.1:9/"]])
def test_a_secret_is_not_queued_for_a_fleet(cli, fleet, option):
    cli.write("a.toml", "ship = true")
    said = cli("submit", "-m", "Hello.", *option, code=2).stderr
    assert f"Give {option[0]} to the worker" in said and fleet.store.runs() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_is_read_as_people_save_it(tmp_path, encoding):
    (tmp_path / "my app").mkdir()
    text = "# ours\r\n\r\n  my app  # first\r\ngit@example.com:a/b.git#v2\t\r\n./my app/\r\n"
    (tmp_path / "list").write_bytes(text.encode(encoding))
    url = "git@example.com:a/b.git#v2"
    assert read_sources(tmp_path / "list") == [Source(str(tmp_path / "my app")), Source(url, url)]


@pytest.mark.parametrize("line", ["ext::sh -c id", "--upload-pack=id", "file:///a#-x", "a\0b", "#"])
def test_a_line_that_is_no_folder_or_plain_url_is_refused(tmp_path, line):
    (tmp_path / "list").write_text(line)
    with pytest.raises(UsageError):
        read_sources(tmp_path / "list")


def test_a_login_in_a_folders_origin_is_left_behind(tmp_path):
    folder = repository(tmp_path / "app", {"sub/a": ""})
    git(folder, "remote", "add", "origin", "https://me:hunter2@example.com/app.git")
    (tmp_path / "list").write_text("app/sub")
    head = git(folder, "rev-parse", "HEAD").strip()
    assert read_sources(tmp_path / "list")[0].remote == f"https://example.com/app.git#{head}:sub/"


def test_only_postgresql_needs_the_extra(cli):
    script = (
        "import sys; sys.modules.update(psycopg=None, procrastinate=None)\n"
        "import playbill_hosts.cli.fleet, playbill_hosts.cli.worker\n"
        "from playbill_hosts.cli.entry import main; main(arguments=sys.argv[1:])"
    )
    command = [sys.executable, "-c", script]
    subprocess.run([*command, "worker", "--drain"], env=cli.env, check=True, capture_output=True)
    env = cli.env | {"PLAYBILL_STORE": f"postgresql:///db?host={cli.root}"}
    done = subprocess.run([*command, "submit"], env=env, capture_output=True, text=True)
    assert done.returncode == 2 and "pip install '.[fleet]'" in done.stderr


def test_a_queued_task_is_held_to_its_check_and_to_a_later_one(cli, fleet):
    model = cli.script(["Done."] * 6)
    (run,) = fleet.submit("-m", "Go.", "--model", model, "--until", "true")
    cli("worker", "--drain")
    fleet.submit("--resume", run, "--until", "false")
    cli("worker", "--drain")
    shown = cli.show(run)
    assert shown["status"] == "failed"
    assert [(c["command"], c["passed"]) for c in shown["checks"]] == [
        ("true", True),
        ("false", False),
    ]
