"""A command that is told to end."""

import fcntl
import signal
import struct
import termios

import pytest

from tests.support.cli import PATIENCE, tool, until
from tests.support.logs import long_run


@pytest.fixture
def long(cli):
    cli.replays = False
    with cli.store() as store:
        long_run(store, "long", 4000)


def unread(cli, *arguments):
    """Start a command, and wait until its stdout, which nobody reads, holds something."""
    process = cli.start(*arguments)
    until(lambda: struct.unpack("i", fcntl.ioctl(process.stdout, termios.FIONREAD, bytes(4)))[0])
    return process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_an_export_that_is_ended_leaves_the_folder_as_it_was(cli, long, number):
    target = cli.write("out.html", "earlier")
    process = cli.start("export", "long", "-o", target)
    until(lambda: list(cli.workspace.glob("*.part")))
    process.send_signal(number)
    assert process.wait(PATIENCE) == -number
    assert list(cli.workspace.iterdir()) == [target] and target.read_text() == "earlier"


@pytest.mark.parametrize("command", [["events"], ["export", "--format", "jsonl"]])
def test_a_command_whose_output_nobody_reads_still_ends(cli, long, command):
    process = unread(cli, *command, "long")
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM


def test_a_run_whose_output_nobody_reads_ends_and_is_recorded_as_aborted(cli):
    turn = {"text": "word " * 40_000, **tool("shell", command="sleep 600")}
    process = unread(cli, "run", "-m", "Go.", "--yes", "--json", "--model", cli.script([turn]))
    cli.wait_for("tool.started")
    process.terminate()
    assert process.wait(PATIENCE) == 128 + signal.SIGTERM
    assert cli.show()["status"] == "aborted"
