"""The real command, on a pseudo-terminal."""

import os
import re
import signal

import pytest

from tests.support.cli import tool
from tests.support.dashboards import Terminal

ASK = tool("ask", questions=[{"id": "name", "prompt": "What is it called?"}])


def test_a_conversation_with_an_answer_a_permission_and_a_cancel_ends_cleanly(cli):
    turns = [ASK, tool("shell", command="touch made"), "Made it.", {"text": "No.", "delay": 600}]
    with Terminal(cli, "run", "--model", cli.script(turns)) as terminal:
        terminal.sees("What shall we work on?")
        terminal.send("Make a pie\x7f\x7f\x7ffile\r")
        terminal.sees("What is it called?", "Your answer")
        terminal.send("made\r")
        terminal.sees("Allow once", "touch made")
        terminal.send("y")
        terminal.sees("Made it.", "ready")
        terminal.resize(120, 30)
        terminal.sees("A made", "Usage")
        terminal.send("And another\r")
        terminal.sees("esc to interrupt")
        terminal.send("\x1b")
        terminal.sees("Interrupted.", "ready")
        terminal.send("\x11")
        assert terminal.exit_code() == 0
        assert b": success, 1 file changed" in terminal.output
    assert cli.events(type="input.received")[0]["data"]["text"] == "Make a file"
    assert cli.events(type="request.answered")[0]["data"]["values"] == {"name": "made"}


@pytest.mark.parametrize(("way", "code"), [("\x03", 130), (signal.SIGTERM, 143)])
def test_an_interrupt_aborts_the_run_closes_its_question_and_restores_the_terminal(cli, way, code):
    with Terminal(cli, "run", "-m", "go", "--model", cli.script([ASK])) as terminal:
        terminal.sees("Your answer")
        terminal.send(way) if isinstance(way, str) else terminal.child.kill(way)
        assert terminal.exit_code() == code
    shown = cli.show()
    assert (shown["status"], shown["pending"]) == ("aborted", [])


def test_closing_the_terminal_leaves_the_run_aborted_and_not_crashed(cli):
    with Terminal(cli, "run", "-m", "go", "--model", cli.script([ASK])) as terminal:
        terminal.sees("Your answer")
        terminal.child.ptyproc.fileobj.close()
        assert cli.wait_for("run.finished")["data"]["outcome"] == "aborted"


def test_quitting_can_leave_a_run_running_without_cutting_its_command_short(cli):
    os.mkfifo(cli.root / "go")
    turns = [tool("shell", command="cat ../go; echo $WHO >> ran"), ASK, "Done."]
    start = ("run", "-m", "go", "--run-id", "r", "--yes", "--model", cli.script(turns))
    with Terminal(cli, *start, env={"WHO": "me"}) as terminal:
        terminal.sees("esc to interrupt", "cat ../go")
        terminal.send("\x11")
        terminal.sees("r is not finished", "Leave it running")
        terminal.send("l")
        terminal.sees("Waiting for a command to end")
        terminal.child.ptyproc.fileobj.close()
        (cli.root / "go").write_text("")
        assert cli.wait_for("run.finished")["data"]["outcome"] == "waiting"
    with Terminal(cli, "watch", "r") as terminal:
        terminal.sees("Your answer")
        terminal.send("cart\r")
        terminal.sees("Done.", "─ Finished ─")
    assert (cli.workspace / "ran").read_text() == "me\n"
    assert [e["data"]["status"] for e in cli.events(type="tool.finished")] == ["ok", "ok"]


@pytest.mark.parametrize(("key", "code", "status"), [("l", 0, "running"), ("s", 1, "aborted")])
def test_quitting_during_a_model_call_asks_what_becomes_of_the_run(cli, key, code, status):
    model = cli.script([{"text": "No.", "delay": 600}])
    with Terminal(cli, "run", "-m", "go", "--model", model) as terminal:
        terminal.sees("esc to interrupt")
        terminal.send("/quit\r")
        terminal.sees("Leave it running")
        terminal.send(key)
        assert terminal.exit_code() == code
        assert (b"goes on in the background" in terminal.output) == (key == "l")
    cli.wait_for("model.called", count=1 + (key == "l"))
    assert cli.show()["status"] == status


def test_watch_answers_the_open_question_of_another_process_and_leaves_it_running(cli):
    model = cli.script([ASK, "Thank you.", {"text": "No.", "delay": 600}])
    other = cli.start("run", "chat", "-m", "go", "--model", model, "--no-tui")
    cli.wait_for("request.opened")
    with Terminal(cli, "watch", "last") as terminal:
        terminal.sees("Your answer")
        terminal.send("cart\r")
        terminal.sees("Thank you.")
        terminal.send("one\rtwo\rthree\r")
        terminal.sees("queued: three")
        terminal.send("\x03")
        assert terminal.exit_code() == 130
    assert other.poll() is None
    assert [e["data"]["text"] for e in cli.events(type="input.received")] == ["one", "two", "three"]
    assert cli.events(type="request.answered")[0]["data"]["by"] == "dashboard"


def test_hostile_output_is_text_and_a_failed_run_exits_1_without_colour(cli):
    cli.write("evil", "x" * 1_000_000 + "\n\x1b]0;owned\x07[/bold] 日本語 \x1b[2J\n")
    program = cli.write("p.toml", '[[step]]\nid = "cat"\nrun = "cat evil; exit 7"\n')
    with Terminal(cli, "run", program, env={"NO_COLOR": "1"}) as terminal:
        terminal.sees("─ Failed ─")
        terminal.send("\x1b")
        terminal.sees("\\x1b]0;owned\\x07[/bold] 日本語 \\x1b[2J", "exit 7", "A message resumes")
        terminal.send("\x11")
        assert terminal.exit_code() == 1
    assert b"\x1b]0;owned" not in terminal.output
    colours = re.findall(rb"[34]8;2;(\d+);(\d+);(\d+)", terminal.output)
    assert all(len({*colour}) == 1 for colour in colours)
    cells = (cell for row in terminal.screen.buffer.values() for cell in row.values())
    assert all(c.fg == "default" or c.fg[:2] == c.fg[2:4] == c.fg[4:] for c in cells)


def test_the_bare_command_lists_runs_and_a_refused_run_never_takes_the_screen(cli):
    with Terminal(cli) as terminal:
        terminal.sees("No runs yet")
        terminal.send("q")
        assert terminal.exit_code() == 0
    with Terminal(cli, "run", "nonesuch") as terminal:
        assert terminal.exit_code() == 2
        assert b'no program "nonesuch"' in terminal.output and b"?1049h" not in terminal.output


def test_passed_health_checks_stay_out_of_sight_and_the_outro_stays_in_the_terminal(cli):
    program = cli.write(
        "p.toml",
        """
        outro = "Two findings."
        health = [{ run = "echo all-well", message = "Mend it." }]
        report = [{ name = "found.md", text = "Both." }]
        step = [{ id = "ship", gate = "Ship?", required = true }]
        """,
    )
    waiting = cli("run", program, "--run-id", "r", code=3).stdout
    assert "answer r ship=true" in waiting and "health." not in waiting
    with Terminal(cli, "resume", "r", size=(110, 36)) as terminal:
        terminal.sees("Approve")
        terminal.send("y")
        terminal.sees("Look around")
        assert "health." not in terminal.text and "all-well" not in terminal.text
        terminal.send("\r")
        assert terminal.exit_code() == 0
        assert re.search(
            rb"  Two findings.\s+Run r: success.*\s+Report: \S+found.md", terminal.output
        )
