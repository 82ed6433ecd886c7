"""The input queue, the broker and the dispatcher, through `Task` and the steering commands."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from playbill import Binding, ProgramInput, Task, UsageError
from tests.support.cli import tool, until
from tests.support.model_server import ModelServer, Reply, call


def echo(request):
    return f"heard {request.last}"


def chat(cli, server, **options):
    return Task(
        "chat", ProgramInput(cli.workspace, binding=Binding("openai/m", server.url), **options)
    )


def turns_done(cli, count):
    return cli.wait_for("turn.finished", count=count)["data"]["status"]


def notes(cli):
    return "\n".join(event["data"]["text"] for event in cli.events(type="run.noted"))


def test_messages_from_many_threads_each_get_one_turn_in_the_order_that_they_were_logged(cli):
    with ModelServer(echo) as server, chat(cli, server) as task:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(task.send, [f"m{number}" for number in range(24)]))
        turns_done(cli, 24)
        assert task.active
    logged = [event["data"]["text"] for event in cli.events(type="input.received")]
    assert [request.last for request in server.requests] == logged
    assert len(set(logged)) == 24
    assert (task.active, task.wait().outcome) == (False, "success")
    assert [event.seq for event in task.outbox] == [event["seq"] for event in cli.events()]


@pytest.mark.quick
def test_an_inject_joins_the_running_turn_and_a_submit_waits_for_its_end(cli):
    hold = threading.Event()
    turns = [Reply(calls=[call("glob", pattern="*")], hold=hold), "First done.", "Second done."]
    with ModelServer(turns) as server, chat(cli, server) as task:
        task.send("first")
        server.wait_for(1)
        task.send("second")
        task.inject("also this")
        hold.set()
        turns_done(cli, 2)
    assert [request.last for request in server.requests] == ["first", "also this", "second"]


def test_cancel_ends_the_turn_and_its_command_but_not_the_run(cli):
    turns = [[call("shell", command="sleep 600"), call("shell", command="touch never")], "Next."]
    with ModelServer(turns) as server, chat(cli, server, yes=True) as task:
        task.send("go")
        cli.wait_for("tool.started")
        task.cancel()
        assert turns_done(cli, 1) == "cancelled"
        task.send("again")
        assert turns_done(cli, 2) == "success"
    assert all("cancelled" in result for result in server.requests[1].results)
    assert not (cli.workspace / "never").exists()


@pytest.mark.quick
def test_a_late_double_or_ill_typed_reply_is_refused(cli):
    turns = [call("write_file", path="x", content="1"), "Done."]
    with ModelServer(turns) as server, chat(cli, server) as task:
        task.send("go")
        request = until(lambda: task.pending_permission)
        for wrong in ("yes", 1, {"allow": "true"}, {"other": True}, None):
            with pytest.raises(UsageError):
                task.reply(request.id, wrong)
        with pytest.raises(UsageError, match="not open"):
            task.reply("req-99", True)
        assert not (cli.workspace / "x").exists()
        task.reply(request.id, True)
        assert task.pending_permission is None
        with pytest.raises(UsageError, match="not open"):
            task.reply(request.id, False)
        turns_done(cli, 1)
    assert (cli.workspace / "x").read_text() == "1"
    assert cli.events(type="permission.decided")[0]["data"]["by"] == "code"


def test_a_denial_tells_the_model_the_reason(cli):
    turns = [call("shell", command="touch x"), "Fine."]
    with ModelServer(turns) as server, chat(cli, server) as task:
        task.send("go")
        task.reply(until(lambda: task.pending_permission).id, False, reason="Use the editor.")
        turns_done(cli, 1)
    assert "Use the editor." in server.requests[1].results[0]


def test_when_the_last_frontend_leaves_an_open_permission_is_cancelled(cli):
    turns = [call("shell", command="touch x"), "Could not."]
    with ModelServer(turns) as server, chat(cli, server) as task:
        task.send("go")
        until(lambda: task.pending_permission)
    assert cli.events(type="request.closed")[0]["data"]["reason"] == "cancelled"
    assert not (cli.workspace / "x").exists()


def test_a_typed_command_runs_before_the_message_behind_it_and_the_model_is_told(cli):
    with ModelServer(echo) as server, chat(cli, server) as task:
        task.send("!sleep 0.3; echo made > f; echo $((6*7))")
        task.send("see @f, not @missing or me@example.com")
        turns_done(cli, 1)
    told = "\n".join(message.text for message in server.requests[0].messages)
    assert "\n42" in told and '<file path="f">\nmade' in told and told.count("<file") == 1
    assert task.wait().snapshot.changed_files == ("f",)


def test_a_typed_command_is_cancelled_even_before_its_process_starts(cli):
    with ModelServer(echo) as server, chat(cli, server) as task:
        task.send("!sleep 20")
        task.cancel()
        assert cli.wait_for("tool.finished")["data"]["status"] == "cancelled"


def test_the_model_hears_of_an_interruption_and_a_command_before_the_next_message(cli):
    turns = [Reply("Too late.", hold=threading.Event()), "Fine."]
    with ModelServer(turns, in_order=True) as server, chat(cli, server) as task:
        task.send("delete everything")
        server.wait_for(1)
        task.cancel()
        turns_done(cli, 1)
        task.send("!echo $((6*7))")
        task.send("explain that")
        turns_done(cli, 2)
    _, stopped, ran, asked = (message.text for message in server.requests[1].messages)
    assert "interrupted your last turn" in stopped and "42" in ran and asked == "explain that"
    assert cli("replay", "last").returncode == 0


def test_slash_commands_change_the_model_the_mode_and_the_context(cli):
    def turn(request):
        if not request.tools:
            return "SUMMARY"
        return call("write_file", path="x", content="1") if request.last == "write" else "Fine."

    with ModelServer(turn) as server, chat(cli, server, yes=True) as task:
        task.send("/help")
        with pytest.raises(UsageError, match="nope"):
            task.send("/model nope/x")
        task.send("/model openai/other")
        task.send("/plan")
        task.send("write")
        turns_done(cli, 1)
        assert not (cli.workspace / "x").exists()
        task.send("/compact")
        cli.wait_for("context.compacted")
        task.send("/plan")
        task.send("/etc/hosts is a file, not a command")
        turns_done(cli, 3)
    assert "/undo" in notes(cli) and server.requests[0].model == "other"
    assert "SUMMARY" in server.requests[-1].prompt and "/etc/hosts" in server.requests[-1].last


def test_undo_and_fork_work_in_a_live_conversation(cli):
    turns = [call("write_file", path="x", content="1"), "Done.", "Forked fine."]
    with ModelServer(turns) as server:
        with chat(cli, server, yes=True, run_id="parent") as task:
            task.send("go")
            turns_done(cli, 1)
            task.send(f"/fork {cli.root / 'other'}")
            task.send("/undo")
            until(lambda: not (cli.workspace / "x").exists())
        assert (cli.root / "other" / "x").read_text() == "1"
        assert "Forked fine." in cli("resume", "last", "-m", "on", "-C", cli.root / "other").stdout


def test_send_from_another_process_gets_a_turn_before_a_one_shot_run_ends(cli):
    hold = threading.Event()
    with ModelServer([Reply("One.", hold=hold), "Two."]) as server:
        run = cli.start("run", "-m", "go", "--model", "openai/m", "--base-url", server.url)
        server.wait_for(1)
        cli("send", "last", "and then")
        hold.set()
        assert run.wait() == 0
    assert server.requests[1].last == "and then"
    assert len(cli.events(type="input.received")) == 1


def test_send_to_a_stopped_run_is_kept_for_its_resume(cli):
    cli("run", "-m", "go", "--model", cli.script(["One.", "Two."]))
    assert "resume" in cli("send", "last", "more").stdout
    assert cli.show()["queued_input"] == ["more"]
    assert "Two." in cli("resume", "last").stdout


def test_a_message_that_a_stopped_run_refuses_does_not_block_the_next(cli):
    cli("run", "-m", "go", "--model", cli.script(["One."]))
    cli.write("data.bin", "a\0b")
    assert "neither text nor a picture" in cli("send", "last", "See @data.bin", code=2).stderr
    cli("send", "last", "more")
    assert cli.show()["queued_input"] == ["more"]


def test_cancel_stops_a_live_run_and_refuses_one_that_has_stopped(cli):
    model = cli.script([tool("shell", command="sleep 600")])
    run = cli.start("run", "-m", "go", "--model", model, "--yes")
    cli.wait_for("tool.started")
    cli("cancel", "last")
    assert run.wait() == 1
    assert cli.show()["status"] == "aborted"
    assert "already stopped" in cli("cancel", "last", code=2).stderr


ASKING = """
[[step]]
id = "details"
ask = [
  { id = "name", prompt = "Name?" },
  { id = "sizes", prompt = "Sizes?", kind = "multi", options = ["s", "m", "l"] },
]

[[step]]
id = "ship"
gate = "Ship?"
required = true
"""


def test_answer_checks_its_values_and_records_who_gave_them(cli):
    cli("run", cli.write("p.toml", ASKING), code=3)
    assert "together" in cli("answer", "last", "name=x", code=2).stderr
    assert "s, m, l" in cli("answer", "last", "name=x", "sizes=xl", code=2).stderr
    assert "not open" in cli("answer", "last", "ship=true", code=2).stderr
    cli("answer", "last", "name=true", "sizes=s, l")
    assert "=true" in cli("resume", "last", code=3).stdout
    assert "true or false" in cli("answer", "last", "ship=maybe", code=2).stderr
    cli("answer", "last", "ship=true", "--by", "dana", "--evidence", "https://example.com/7")
    cli("resume", "last")
    first, second = (event["data"] for event in cli.events(type="request.answered"))
    assert first["values"] == {"name": "true", "sizes": ["s", "l"]}
    assert (second["by"], second["evidence"]) == ("dana", "https://example.com/7")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '\ufeff{"details": {"name": "x", "sizes": ["m"]},\r\n "ship": true}\r\n'),
        ("a.toml", '\ufeffname = 7\r\nsizes = "m"\r\nship = "yes"\r\n'),
    ],
)
def test_an_answers_file_answers_by_step_or_question(cli, name, text):
    cli("run", cli.write("p.toml", ASKING), "--answers", cli.write(name, text))
    assert cli.events(type="request.answered")[0]["data"]["values"]["sizes"] == ["m"]


def test_yes_passes_no_required_gate_and_a_wrong_scripted_answer_is_no_consent(cli):
    answers = cli.write("a.json", '{"name": "x", "sizes": [], "ship": "sure"}')
    done = cli("run", cli.write("p.toml", ASKING), "--yes", "--answers", answers, code=3)
    assert "Ignored an answer" in done.stdout
    assert [request["kind"] for request in cli.show()["pending"]] == ["gate"]
