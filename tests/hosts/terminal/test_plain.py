import json
import signal
import threading

import pexpect
import pytest

from playbill_actors.protocol.frames import Reply
from playbill_actors.protocol.port import Refused
from playbill_events.requests import Question, RequestOpened
from playbill_hosts.terminal.interview import Interview
from tests.support.cli import PATIENCE, PLAYBILL, tool
from tests.support.model_server import ModelServer, call
from tests.support.model_server import Reply as Turn
from tests.support.ports import model_options

TOKEN = {"id": "token", "prompt": "Your token?", "sensitive": True}


def terminal(cli, *arguments):
    words = [*PLAYBILL[1:], "run", "--no-tui", *arguments]
    options = {"cwd": cli.workspace, "env": cli.env, "timeout": PATIENCE, "encoding": "utf-8"}
    return pexpect.spawn(PLAYBILL[0], words, **options)


def test_a_person_talks_queues_cancels_and_gives_a_secret_in_plain_lines(cli):
    turns = [
        Turn("Never", hold=threading.Event()),
        call("ask", questions=[TOKEN]),
        "Thanks \x1b[2J\x1b]0;title\x07",
    ]
    with (
        ModelServer(turns, in_order=True) as server,
        terminal(cli, *model_options(cli, server)) as screen,
    ):
        screen.expect("You: ")
        screen.sendline("one")
        server.wait_for(1)
        screen.sendline("two")
        screen.expect("Queued for the next turn")
        screen.sendline("/cancel")
        screen.expect("Your token.*Answer: ")
        screen.sendline("hunter2-hunter2")
        screen.expect("You: ")
        assert "Thanks" in screen.before
        assert "hunter2" not in screen.before and "\x1b" not in screen.before
        assert screen.getecho()
        screen.sendeof()
        screen.expect("Outcome: success")
        screen.expect(pexpect.EOF)
        assert screen.wait() == 0
    assert server.requests[1].last == "two"


def test_a_signal_at_a_secret_prompt_gives_the_terminal_its_echo_back(cli):
    model = cli.script([tool("ask", questions=[TOKEN])])
    with terminal(cli, "-m", "Log in", "--model", model) as screen:
        screen.expect("Answer: ")
        assert not screen.getecho()
        screen.kill(signal.SIGINT)
        screen.expect("Outcome: aborted")
        assert screen.getecho()
        screen.expect(pexpect.EOF)
        assert screen.wait() == 130


def test_piped_lines_are_taken_in_order_when_the_run_asks(cli):
    turns = [
        tool("shell", command="touch made"),
        "One.",
        tool("shell", command="ls"),
        "No.",
        "End.",
    ]
    script = '\ufeff{"text": "one"}\r\n{"confirmed": true}\r\n\r\ntwo\r\n{"a": 1} is JSON'
    done = cli("run", "--no-tui", "--json", "--model", cli.script(turns), input=script)

    assert (cli.workspace / "made").exists()
    events = [json.loads(line) for line in done.stdout.splitlines()]
    said = [event["data"]["text"] for event in events if event["type"] == "input.received"]
    assert said == ["one", "two", '{"a": 1} is JSON']
    assert len(cli.events("last", "request.answered")) == 1
    assert "You: " in done.stderr and "End." in done.stderr


def test_a_resumed_conversation_prompts_again_without_retelling_the_past(cli):
    cli("run", "--no-tui", "--model", cli.script(["First.", "Second."]), input="one\n")
    told = cli("resume", "last", "--no-tui", input="two\n").stdout
    assert "Second." in told and "First." not in told


def interview(*questions, always=()):
    return Interview(RequestOpened("req-1", "question", questions, always=always))


@pytest.mark.parametrize(
    ("question", "typed", "value"),
    [
        (Question("q", "?", "single", ("Red", "Blue")), " 2 ", "Blue"),
        (Question("q", "?", "single", ("Red", "Blue")), "red", "Red"),
        (Question("q", "?", "single", ("2", "1")), "1", "1"),
        (Question("q", "?", "multi", ("a", "b", "c")), "3, a,3", ["c", "a"]),
        (Question("q", "?", "multi", ("a, b", "c")), "a, b", ["a, b"]),
        (Question("q", "?", default="main"), "", "main"),
        (Question("q", "?", "confirm"), "Y", True),
    ],
)
def test_typed_answers_are_read_as_people_mean_them(question, typed, value):
    assert interview(question).take(typed) == Reply("req-1", {"q": value})


@pytest.mark.parametrize("typed", ["", "yes but not that", "always", "yeah", "1"])
def test_nothing_but_a_plain_yes_is_consent(typed):
    with pytest.raises(Refused):
        interview(Question("q", "?", "confirm")).take(typed)


def test_a_denial_carries_its_reason_and_always_its_flag():
    asking = interview(Question("q", "?", "confirm"), always=("shell(ls)",))
    assert asking.take("no, use make") == Reply("req-1", {"q": False}, reason="use make")
    assert asking.take("always") == Reply("req-1", {"q": True}, always=True)
    assert asking.take("always shell(ls *)").rules == "shell(ls *)"
    with pytest.raises(Refused, match="not valid"):
        asking.take("always but carefully")


def test_a_wrong_answer_gets_advice_without_the_request_and_quit_leaves(cli):
    with terminal(
        cli, "--model", cli.script([tool("shell", command="touch x"), "Made."])
    ) as screen:
        screen.expect("You: ")
        screen.sendline("go")
        screen.expect("Answer: ")
        screen.sendline("sure")
        screen.expect("Answer: ")
        assert screen.before.count("Type yes or no") == 1 and "Permission" not in screen.before
        screen.sendline("yes")
        screen.expect("Made.*You: ")
        screen.sendline("/quit")
        screen.expect("Outcome: success")
    assert len(cli.events(type="input.received")) == 1


def test_tab_completes_a_command_and_an_unknown_one_calls_no_model(cli):
    cli.write(".claude/commands/review.md", "Review $ARGUMENTS.")
    with ModelServer(["Fine."]) as server, terminal(cli, *model_options(cli, server)) as screen:
        screen.expect("You: ")
        for keys, answer in [
            ("/reveiw 12\n", "Did you mean /review?"),
            ("/plan\n", "You (plan): "),
            ("/co\t", "/cost: Show"),
            ("\t", "Dropped."),
            ("/r\t", "You (plan): /re"),
            ("v\t", "You (plan): /review "),
            ("a\tb\n", "Fine."),
        ]:
            screen.send(keys)
            screen.expect_exact(answer)
        screen.sendline("/quit")
        screen.expect(pexpect.EOF)
    assert [request.last for request in server.requests] == ["Review a\tb."]
