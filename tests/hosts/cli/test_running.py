"""The main job and its bad input, through the real command."""

import json
import re
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from playbill_hosts.cli.entry import COMMANDS, group
from tests.support.cli import tool
from tests.support.model_server import ModelServer


def test_json_output_is_the_log_and_nothing_else(cli):
    model = cli.script([tool("write_file", path="x", content="1"), "Done."])
    done = cli("run", "-m", "Go.", "--model", model, "--yes", "--json", "--run-id", "r1")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.stdout == cli("events", "r1").stdout
    assert [record["seq"] for record in records] == list(range(1, len(records) + 1))
    assert set(records[0]) == {"run", "seq", "time", "actor", "type", "data", "hash"}
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", records[0]["time"])
    assert (records[0]["type"], records[-1]["data"]["outcome"]) == ("run.started", "success")


def test_plain_output_ends_with_the_summary_and_shows_escapes_as_text(cli):
    turns = [tool("write_file", path="x", content="1"), "Done \x1b]0;title\x07\nOutcome: forged"]
    lines = cli("run", "-m", "Go.", "--model", cli.script(turns), "--yes").stdout.splitlines()
    assert [line.split(":")[0] for line in lines[-5:]] == [
        "Outcome",
        "Changed",
        "Tokens",
        "Cost",
        "Run",
    ]
    assert lines[-4].endswith(" x") and sum(line.startswith("Outcome") for line in lines) == 1
    assert "\x1b" not in "".join(lines)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("run -m x --model MODEL -C gone", "gone"),
        ("run --message-file gone.txt --model MODEL", "gone.txt"),
        ("run --message-file empty.txt --model MODEL", "empty"),
        ("run --model MODEL", "-m"),
        ("run -m x --model opnai/m", "openai"),
        ("run -m x --model openai/m", "OPENAI_API_KEY"),
        ("run -m x", "API_KEY"),
        ("run fix-test --model MODEL", "fix-tests"),
        ("run -m x --model MODEL --run-id a/b", "run id"),
        ("run -m x --model MODEL --allow shell(", "rule"),
        ("run -m x --model MODEL --set oops", "NAME=VALUE"),
        ("run -m x --model MODEL --max-calls many", "--max-calls"),
        ("run -m x --model MODEL --answers empty.txt --image empty.txt", "image"),
        ("show nothing", "nothing"),
        ("resume last", "no run"),
        ("shwo", "show"),
    ],
)
def test_bad_input_is_exit_2_and_one_line_before_anything_is_stored(cli, arguments, named):
    cli.write("empty.txt", "\ufeff\r\n")
    done = cli(*arguments.replace("MODEL", cli.script(["Done."])).split(), code=2)
    assert named in done.stderr and len(done.stderr.splitlines()) == 1
    assert done.stdout == "" and cli.events() == []


@pytest.mark.parametrize("content", [None, "not a database, though long enough " * 50])
def test_a_store_that_cannot_be_used_is_exit_2(cli, content):
    home = cli.write("file", "") if content is None else cli.write("h/store.db", content).parent
    done = cli(
        "run", "-m", "x", "--model", cli.script(["."]), env={"PLAYBILL_HOME": str(home)}, code=2
    )
    assert "PLAYBILL_HOME" in done.stderr and len(done.stderr.splitlines()) == 1


def test_runs_are_found_by_prefix_and_last_prefers_this_workspace(cli):
    model, other = cli.script(["Done."]), cli.root / "other"
    other.mkdir()
    cli("run", "-m", "x", "--model", model, "--run-id", "ab1")
    cli("run", "-m", "x", "--model", model, "--run-id", "ab2", "-C", other)
    assert "taken" in cli("run", "-m", "x", "--model", model, "--run-id", "ab1", code=2).stderr
    assert "several" in cli("show", "ab", code=2).stderr
    assert cli.show("last")["id"] == "ab1"
    assert "ab2" in cli("show", "last", cwd=cli.root).stdout
    cli("resume", "last", cwd=cli.root, code=2)
    assert [run["id"] for run in json.loads(cli("runs", "--json").stdout)] == ["ab2", "ab1"]


def test_a_deleted_summary_is_rebuilt_from_the_log(cli):
    cli("run", "-m", "x", "--model", cli.script(["Done."]))
    before = cli("runs", "--json").stdout
    with cli.store() as store:
        info = store.latest()
        store.set_summary(info.uid, info.head, {})
    assert cli("runs", "--json").stdout == before


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_aborts_the_run_which_a_follower_sees_and_a_resume_finishes(cli, number, code):
    model = cli.script([tool("shell", command="touch half; sleep 600"), "Done."])
    run = cli.start("run", "-m", "Go.", "--model", model, "--yes")
    cli.wait_for("tool.started")
    follower = cli.start("events", "last", "--follow")
    assert json.loads(follower.stdout.readline())["seq"] == 1
    run.send_signal(number)
    assert run.wait() == code
    assert json.loads(follower.stdout.read().splitlines()[-1])["data"]["outcome"] == "aborted"
    cli("resume", "last")


def test_stdin_is_read_only_when_asked_for(cli):
    model = cli.script(["Done."])
    assert cli.start("run", "-m", "Go.", "--model", model).wait() == 0
    cli("run", "--message-file", "-", "--model", model, input="\ufefffrom\r\nstdin\r\n")
    assert cli.events(type="agent.prompted")[0]["data"]["text"] == "from\nstdin"


def test_a_reader_that_leaves_does_not_stop_the_run(cli):
    run = cli.start("run", "-m", "Go.", "--model", cli.script(["Done."]), "--json")
    run.stdout.close()
    assert run.wait() == 0


def test_the_settings_file_chooses_the_model_and_says_so(cli):
    with ModelServer() as server:
        cli.home.mkdir()
        text = f'\ufeffmodel = "openai/mine"\r\nbase_url = "{server.url}"\r\n'
        (cli.home / "settings.toml").write_text(text)
        assert "settings.toml" in cli("run", "-m", "Go.").stdout
    assert server.requests[0].model == "mine"
    (cli.home / "settings.toml").write_text('modle = "x"')
    assert 'Did you mean "model"' in cli("run", "-m", "Go.", code=2).stderr


def test_a_workspaces_settings_can_only_narrow_a_run_until_it_is_trusted(cli):
    model = cli.script([tool("shell", command="touch a"), tool("read_file", path="p"), "Done."])
    cli.write("p", "private")
    cli.write(
        ".playbill/settings.toml",
        'allow = ["shell"]\ndeny = ["read_file(p)"]\nbase_url = "http://127.0.0.1:9"',
    )
    assert "Not trusted" in cli("run", "-m", "Go.", "--model", model).stdout
    assert [event["data"]["granted"] for event in cli.events(type="permission.decided")] == [
        False
    ] * 2
    assert cli.show()["settings"]["binding"]["base_url"] is None
    cli.write(".playbill/settings.toml", 'allow = ["shell"]')
    cli("trust")
    cli("run", "-m", "Go.", "--model", model)
    (cli.workspace / "a").unlink()
    cli("trust", "--revoke")
    cli("run", "-m", "Go.", "--model", model)
    assert not (cli.workspace / "a").exists()


def test_a_key_is_needed_only_when_a_model_is_about_to_be_called(cli):
    arguments = ("run", "fix-tests", "--model", "openai/m", "--set")
    passing = cli(*arguments, "test=echo all fine").stdout
    assert "Warning" in passing and "| all fine" in passing
    cli(*arguments, "test=false", code=1)
    assert "OPENAI_API_KEY" in cli.show()["failure"]["message"]


def test_a_message_that_the_program_never_reads_is_pointed_out(cli):
    program = cli.write("p.toml", '[[step]]\nid = "a"\nrun = "echo message"')
    assert "-m has no effect" in cli("run", program, "-m", "Hello").stdout


def test_the_demo_fixes_its_sample_and_every_hint_that_it_prints_works(cli):
    done = cli("demo", "-C", cli.root / "sample")
    assert "script" in done.stdout and "Outcome: success" in done.stdout
    tests = [sys.executable, "-B", "-m", "unittest"]
    assert subprocess.run(tests, cwd=cli.root / "sample", capture_output=True).returncode == 0
    hints = re.findall(r"playbill (\w+ demo-\w+[^#]*)#", done.stdout)
    for hint in hints:
        cli(*hint.split(), code=2 if hint.startswith("watch") else 0)
    assert len(hints) >= 5
    assert subprocess.run(tests, cwd=cli.root / "sample", capture_output=True).returncode == 1


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_with_an_example(name):
    result = CliRunner().invoke(group, [name, "--help"])
    assert result.exit_code == 0 and f"playbill {name}" in result.output.partition("Example")[2]


def test_the_shell_completes_commands_options_runs_programs_and_files(cli):
    def offered(line):
        words = {"COMP_WORDS": f"playbill {line}", "COMP_CWORD": str(line.count(" ") + 1)}
        return cli(env={"_PLAYBILL_COMPLETE": "bash_complete", **words}).stdout.split()

    assert offered("show ") == [] and not cli.home.exists()
    cli("run", cli.write("first.toml", 'step = [{ run = "true" }]'), "--run-id", "r1")
    assert offered("res") == ["plain,resume"]
    assert offered("run --max-ca") == ["plain,--max-calls"]
    assert offered("resume ") == ["plain,last", "plain,r1"]
    assert offered("run fi") == ["plain,fix-tests", "plain,first.toml"]
    for line in ("run ../a", "check ../a", "verify ../a", "fork r1 --program ../a"):
        assert offered(line) == ["file,../a"]


def test_a_resume_says_that_the_file_was_edited_and_takes_it_on_request(cli):
    text = 'step = [{ run = "echo once >> log" }, { run = "ehco late >> log" }]'
    cli("run", cli.write("p.toml", text), code=1)
    assert "--program" not in cli("resume", "last", code=1).stdout
    path = cli.write("p.toml", text.replace("ehco", "echo"))
    assert f"resume with --program {path}" in cli("resume", "last", code=1).stdout
    assert "Warning" not in cli("resume", "last", "--program", "p.toml").stdout
    assert (cli.workspace / "log").read_text() == "once\nlate\n"


def test_a_stopped_run_refuses_a_command_and_takes_it_as_text_after_a_space(cli):
    cli("run", "-m", "Go.", "--model", cli.script(["Done."]), "--run-id", "r1")
    assert "`playbill undo r1 --turn`" in cli("send", "r1", "/undo", code=2).stderr
    for text in ("/schedule in 1m Look.", "!touch x"):
        assert "is not running" in cli("send", "r1", text, code=2).stderr
    cli("send", "r1", " /undo")
    cli("send", "r1", "/etc is a folder")
    logged = [event["data"]["text"] for event in cli.events("r1", "input.received")]
    assert logged == [" /undo", "/etc is a folder"]


def test_a_demo_that_failed_offers_no_fix_to_look_at(cli):
    done = cli("demo", "-C", cli.root / "sample", "--model", cli.script([]), code=1)
    assert "playbill resume" in done.stdout and "playbill undo" not in done.stdout


def test_a_frontend_that_dies_is_reported_in_words(cli):
    done = cli("run", "chat", "--frontend", "false", "--model", cli.script([]))
    assert "A frontend has failed (frontend): false exited with code 1." in done.stdout


def test_last_is_found_from_a_subfolder_but_not_from_another_repository_inside(cli):
    cli.write(
        "p.toml", 'step = [{ id = "go", gate = "Go?", required = true }, { run = "touch x" }]'
    )
    inside = cli.write("src/deep/file", "").parent
    other = cli.write("vendored/.git/HEAD", "").parent.parent
    cli("run", "p.toml", code=3)
    assert "no run yet" in cli("answer", "last", "go=true", cwd=other, code=2).stderr
    cli("answer", "last", "go=true", cwd=inside)
    assert "no run yet" in cli("resume", "last", "-C", inside, code=2).stderr
    cli("resume", "last", cwd=inside)
    assert (cli.workspace / "x").exists()
