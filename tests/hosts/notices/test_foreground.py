"""Notices of runs in a terminal or a Python program, through the real Apprise."""

import shlex
import sys
from contextlib import closing

import psutil
import pytest

from playbill import ProgramInput, RunConfig, RunInput, UsageError, run_agent_sync, run_program_sync
from playbill_events.settings import Binding
from tests.support.cli import tool, until
from tests.support.model_server import Fault, ModelServer
from tests.support.notices import TOKEN, Phone

GATE = 'step = [{ id = "ship", gate = "Ship it?", required = true }, { run = "touch shipped" }]'
FAILS = 'step = [{ id = "a", fail = "No luck" }]'


def test_the_commands_of_a_notice_answer_it_and_it_comes_once(cli, phone):
    cli("run", cli.write("p.toml", GATE), "--run-id", "r1", "--notify", phone.url, code=3)
    assert phone.titles == ["Run r1 waits for approval"] and "Ship it?" in phone.rings()
    cli("resume", "r1", "--notify", phone.url, code=3)
    for line in phone.rings():
        if line.startswith("playbill "):
            cli(*shlex.split(line, comments=True)[1:])
    assert (cli.workspace / "shipped").exists() and len(phone.got) == 1
    [note] = cli.events(type="run.noted")
    assert "No notice will be sent" in note["data"]["text"]


def test_a_notice_links_to_where_serve_listens_and_holds_no_token(cli, phone):
    serve = cli.start("serve", "--public-url", "https://box.example.net/playbill")
    assert "?token=" in serve.stdout.readline()
    cli("run", cli.write("p.toml", GATE), "--run-id", "r1", "--notify", phone.url, code=3)
    assert phone.rings()[-1] == "https://box.example.net/playbill/#/runs/r1/requests/req-1"


def test_a_url_reaches_no_command_log_store_or_screen(cli, phone):
    cli.home.mkdir(exist_ok=True)
    (settings := cli.home / "settings.toml").write_text(f'notify = "{phone.url}/settings"')
    looks = f"env > ../env; cat {settings} /proc/$PPID/cmdline; ps -o args= $PPID; false"
    program = cli.write("p.toml", f'step = [{{ run = "{looks}" }}]')
    env = {"PLAYBILL_NOTIFY": f" {phone.url}/a\n{phone.url}/b"}
    done = cli("run", program, "--notify", f"{phone.url}/option", env=env, code=1)
    assert len(phone.got) == 4 and "REDACTED:PLAYBILL_NOTIFY" in str(cli.events())
    seen = [done.stdout, done.stderr, (cli.root / "env").read_text(), cli.events(), phone.got]
    seen += [cli("doctor", env=env).stdout]
    seen += [(f, f.read_bytes()) for f in cli.home.rglob("*") if f.is_file() and f != settings]
    assert TOKEN not in str(seen)


def test_a_repositorys_url_is_used_only_once_it_is_trusted(cli, phone):
    cli.write(".playbill/settings.toml", f'notify = ["{phone.url}"]')
    said = cli("run", cli.write("p.toml", FAILS), code=1).stdout
    assert "not used: the setting notify" in said and not phone.got
    cli("resume", "last", "--trust", code=1)
    assert "In step a: No luck" in phone.rings()


def test_a_url_that_apprise_cannot_read_is_refused_unshown_before_anything_runs(cli, phone):
    program = cli.write("p.toml", FAILS)
    said = cli(
        "run", program, "--notify", phone.url, "--notify", f"nosuch://{TOKEN}", code=2
    ).stderr
    assert "cannot read URL 2 of --notify" in said and TOKEN not in said
    found = cli("doctor", env={"PLAYBILL_NOTIFY": TOKEN}, code=1).stdout
    assert "cannot read the URL of PLAYBILL_NOTIFY" in found and TOKEN not in found
    assert not cli.events()


@pytest.mark.parametrize(
    ("notify", "complaint"),
    [(f"json://127.0.0.1/{TOKEN}", "takes a list"), (["json://127.0.0.1"], r"'\.\[notify\]'")],
)
def test_a_python_caller_learns_at_once_what_is_wrong(monkeypatch, tmp_path, notify, complaint):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(UsageError, match=complaint) as caught:
        run_program_sync("task", options := ProgramInput(tmp_path, notify=notify))
    assert TOKEN not in f"{caught.value}{options}"


def test_a_service_that_is_down_fails_no_run_and_gets_its_notice_with_the_next(cli, phone):
    with closing(Phone()) as other:
        phone.status, both = 500, ("--notify", phone.url, "--notify", other.url)
        said = cli("run", cli.write("p.toml", GATE), "--run-id", "r1", *both, code=3).stderr
        assert "could not be sent to the json:// URL" in said and TOKEN not in said
        phone.status, fine = 200, cli.write("q.toml", 'step = [{ run = "true" }]')
        cli("run", fine, "--notify", f"{phone.url}/someone-else")
        assert not phone.got
        cli("run", fine, *both)
        assert phone.titles == other.titles == ["Run r1 waits for approval"]


def test_a_notice_that_a_kill_cuts_off_is_sent_again(cli, phone):
    phone.status = 500
    phone.answering.clear()
    run = cli.start("run", cli.write("p.toml", FAILS), "--run-id", "r1", "--notify", phone.url)
    until(lambda: phone.calls)
    assert cli.show()["status"] == "failed"
    for process in (run, *psutil.Process(run.pid).children()):
        process.kill()
    run.wait()
    phone.status = 200
    phone.answering.set()
    cli("run", cli.write("q.toml", 'step = [{ run = "true" }]'), "--notify", phone.url)
    assert phone.titles == ["Run r1 has failed"]


def test_a_run_that_stays_running_tells_of_its_question_and_goes_on_while_that_is_sent(cli, phone):
    asks = tool("ask", questions=[{"id": "colour", "prompt": "Which\nplaybill colour?"}])
    model = cli.script([asks, "Done."])
    phone.answering.clear()
    options = ("--run-id", "r1", "--partial-control", "--notify", phone.url)
    run = cli.start("run", "-m", "Paint the shed", "--model", model, *options)
    until(lambda: phone.calls)
    cli("answer", "r1", "colour=red")
    assert run.wait() == 0
    phone.answering.set()
    assert phone.rings() == [
        *("Task: Paint the shed", "Which playbill colour?", ""),
        "playbill answer r1 colour=VALUE",
    ]


@pytest.mark.slow
def test_each_outage_gives_one_notice_however_many_agents_it_fails(monkeypatch, tmp_path, phone):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    down = Fault(503, "Overloaded", retry_after=0)
    with ModelServer([down, down, down, "Done.", down, down], in_order=True) as server:
        config = RunConfig("Go.", Binding("openai/m", server.url), patience=0, notify=[phone.url])
        results = [run_agent_sync(config, RunInput(tmp_path)) for _ in range(6)]
    assert [result.outcome for result in results].count("failed") == 5
    assert phone.titles == ["openai/m is failing"] * 2 and "Overloaded" in phone.got[0]["message"]
