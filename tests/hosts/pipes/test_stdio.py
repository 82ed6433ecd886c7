import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pexpect
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from playbill_hosts.pipes.descriptors import CHUNK, LineReader
from tests.support.cli import PATIENCE, PLAYBILL, tool
from tests.support.model_server import ModelServer, Reply, call
from tests.support.ports import model_options

INK = Path(__file__).parents[3] / "docs" / "examples" / "ink"
COLOUR = {"id": "colour", "prompt": "Which colour?", "kind": "single", "options": ["red", "blue"]}
needs_ink = pytest.mark.skipif(
    not (shutil.which("node") and (INK / "node_modules" / "ink").is_dir()),
    reason="Needs node, and `npm install --prefix docs/examples/ink`.",
)


@pytest.mark.quick
def test_a_piped_message_gets_its_whole_turn_and_the_run_can_be_resumed(cli):
    model = cli.script(["First \u2028 line.", "Second."])
    first = cli("stdio", "--model", model, "--run-id", "r", input='\ufeff{"text": "one"}\r\n\n')
    frames = [json.loads(line) for line in first.stdout.splitlines()]
    assert [frame["kind"] for frame in frames[:2]] == ["ready", "snapshot"]
    assert frames[-1]["data"] == cli.events("r")[-1]

    second = cli("stdio", "--resume", "r", input='{"text": "two"}')
    snapshot = json.loads(second.stdout.splitlines()[1])["data"]
    assert "First \u2028 line." in [entry.get("text") for entry in snapshot["transcript"]]
    assert "Second." in second.stdout


def test_a_reader_that_stalls_does_not_hold_up_the_run_and_then_gets_everything(cli):
    turns = [{**tool("glob", pattern="*"), "text": os.urandom(50_000).hex()} for _ in range(5)]
    script = cli.script({"turns": [*turns, "Done."], "context_window": 10**7})
    process = cli.start("stdio", "task", "-m", "Go", "--model", script)
    finished = cli.wait_for("run.finished")
    assert json.loads(process.stdout.readlines()[-1])["data"] == finished


def test_a_child_that_dies_hands_its_open_question_to_the_next_in_line(cli):
    child = 'import sys\nfor line in sys.stdin:\n  if \'"kind":"request"\' in line: sys.exit(7)'
    model = cli.script([tool("ask", questions=[COLOUR]), "Painted."])
    frontend = shlex.join([sys.executable, "-c", child])
    options = ["--frontend", frontend, "--no-tui", "--model", model]
    assert "Painted." in cli("run", "-m", "Paint", *options, input="blue\n").stdout
    assert cli.events("last", "request.answered")[0]["data"]["by"] == "terminal"


def test_a_frontend_command_that_does_not_exist_starts_no_run(cli):
    assert "names no program" in cli("run", "--frontend", "no-such-client", code=2).stderr
    assert cli.events() == []


@given(st.lists(st.sampled_from([0, 1, 9, 10, 11, CHUNK - 1, CHUNK, 2 * CHUNK]), max_size=6))
def test_lines_are_split_wherever_chunks_end_and_long_ones_are_cut(tmp_path_factory, lengths):
    path = tmp_path_factory.getbasetemp() / "lines"
    path.write_bytes(b"".join(b"x" * length + b"\n" for length in lengths))

    async def read():
        with path.open("rb") as file:
            return [len(line) async for line in LineReader(file.fileno(), 10)]

    assert trio.run(read) == [min(length, 11) for length in lengths]


@needs_ink
def test_the_ink_client_submits_streams_answers_and_cancels_in_a_terminal(cli):
    turns = [
        call("ask", questions=[COLOUR]),
        call("shell", command="touch made"),
        Reply("Streaming " * 20, pause=threading.Event()),
    ]
    with ModelServer(turns) as server:
        client = shlex.join(["node", str(INK / "client.mjs")])
        words = [*PLAYBILL[1:], "run", "--frontend", client, *model_options(cli, server)]
        options = {"cwd": cli.workspace, "env": cli.env, "timeout": PATIENCE, "encoding": "utf-8"}
        with pexpect.spawn(PLAYBILL[0], words, **options) as screen:
            screen.expect("Enter sends")
            assert screen.waitnoecho(PATIENCE)
            for typed, shown in [
                ("Paint it\r", "2. blue"),
                ("2\r", "y or n"),
                ("y\r", "Stre"),
                ("\x1b", "Turn cancelled"),
                ("\x04", "Outcome: success"),
            ]:
                screen.send(typed)
                screen.expect(shown)
            assert screen.getecho()
            screen.expect(pexpect.EOF)
            assert screen.wait() == 0
    assert "blue" in server.requests[1].last
    assert (cli.workspace / "made").exists()


@needs_ink
def test_the_ink_client_renders_a_recording_and_refuses_another_protocol(cli):
    def render(frames):
        client = ["node", INK / "client.mjs"]
        return subprocess.run(
            client, input=frames, capture_output=True, text=True, timeout=PATIENCE
        )

    model = cli.script([tool("glob", pattern="*.py"), "None \x1b[2J found."])
    shown = render(cli("stdio", "--model", model, input='{"text": "Any code?"}').stdout + "junk\n")
    assert shown.returncode == 0 and "\x1b[2J" not in shown.stdout
    for line in ("> Any code?", "glob *.py", "found.", "Run ended: success.", "Not a frame: junk"):
        assert line in shown.stdout

    refused = render('{"kind": "ready", "data": {"protocol": 2}}\n')
    assert refused.returncode == 2 and "Protocol version 2" in refused.stderr
