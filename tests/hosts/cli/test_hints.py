"""Each command ends by saying what to do next, and what it says can be typed."""

import os
import pty
import re
import shlex
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest
from click.testing import CliRunner

from playbill_hosts.cli.entry import COMMANDS, group, main
from playbill_hosts.terminal.hints import Hint, hint, hint_lines
from tests.support.dashboards import Terminal
from tests.support.landing import Project, shell

PROTOCOLS = {"acp", "stdio"}
"""A program reads these, and no person."""
WITH_OWN_TEST = {"demo", "serve", "watch"}

STORY = """
runs                               0 playbill run -m TEXT
fleet                              0 playbill submit --tasks FILE
doctor                             0 playbill login
login --logout                     0 playbill doctor
trust                              0 playbill programs
programs                           0 playbill programs *
programs task                      0 playbill run task -m TEXT
check 'a gate.toml'                0 playbill run 'a gate.toml'
check --schema                     0 Save it*
run -m Edit EDITS --run-id a       0 playbill land a
run -m Edit EDITS --run-id b       0 playbill land b
run -m Edit EDITS --run-id c       0 playbill land c
runs                               0 playbill show c
runs --status failed               0 playbill runs
show a                             0 playbill land a
show a --at 3                      0 playbill fork a --at 3
diff a                             0 playbill land a
events a                           0 playbill show a
search edited                      0 playbill show c --at *
search --tag x it's                0 playbill search -- 'it'"'"'s'
bisect a -- grep -q b b            0 playbill fork a --at *
bisect a -- true                   1 playbill diff a
replay last                        0 playbill verify c
replay a --deny shell              1 playbill show a --at *
verify a                           0 playbill export a -o a.zip
export a -o '../the run.zip'       0 playbill verify '../the run.zip'
export a -o ../a.html              0 Open file://*/a.html in a browser.
verify '../the run.zip'            0 playbill import '../the run.zip'
import '../the run.zip'            0 playbill land a
key                                0 Give a reviewer*
eval a                             0 playbill diff a *
discard c                          0 playbill runs
land a                             0 git log --stat -1
show a                             0 git show *
land b                             1 playbill land b --fix
blame b                            0 playbill show a --at *
blame a                            0 playbill search -- a
verify --commit HEAD~1             1 Do not take this commit as checked.*
run 'a gate.toml' --run-id g       3
show g                             0 playbill resume g
answer g ship=true                 0 playbill resume g
resume g                           0 playbill runs
fork g --at ship --run-id f        3
cancel f                           0 playbill resume f
run -m Edit HERE --run-id h        0 playbill resume h -m TEXT
land h                             1 playbill resume h -m TEXT
undo h                             0 playbill resume h -m TEXT
send h More                        0 playbill resume h
resume --status crashed            0 playbill runs
submit 'a gate.toml' --batch n     0 playbill fleet n --wait
fleet n --wait                     3 playbill answer n-1 ship=true
worker --systemd                   0 Save it as*
erase a -n                         0 playbill erase a
prune g f --dry-run                0 playbill prune g f
salvage                            0 playbill doctor
""".replace("it's", '"it\'s"')
"""A command, its exit code, and its last hint. A run that parks has them in its summary."""
SCENES = [re.match(r"(.*?)  +(\d) ?(.*)", line).groups() for line in STORY.strip().splitlines()]
READING = {"runs", "show", "diff", "search", "verify", "programs", "doctor", "fleet"}


@pytest.fixture
def at_terminal(cli, monkeypatch):
    """The command in this process, with a terminal for stderr and a file for stdout."""
    monkeypatch.chdir(cli.workspace)
    monkeypatch.setenv("PATH", os.pathsep.join([os.path.dirname(sys.executable), os.defpath]))
    screen, keyboard = pty.openpty()

    def run(arguments):
        with (
            open(cli.root / "stdout", "w+") as stdout,
            open(keyboard, "w", closefd=False) as stderr,
            open(cli.root / "stdin") as stdin,
        ):
            monkeypatch.setattr(sys, "stdin", stdin)
            with redirect_stdout(stdout), redirect_stderr(stderr), pytest.raises(SystemExit) as end:
                main(arguments=arguments)
            print("\0", end="", file=stderr, flush=True)
            shown = b""
            while not shown.endswith(b"\0"):
                shown += os.read(screen, 1 << 16)
            stdout.seek(0)
            return end.value.code, stdout.read(), shown[:-1].decode().splitlines()

    (cli.root / "stdin").write_text("echo edited by")
    yield run
    os.close(screen)
    os.close(keyboard)


def test_no_command_goes_without_a_scene():
    assert {line.split()[0] for line, _, _ in SCENES} | PROTOCOLS | WITH_OWN_TEST == set(COMMANDS)


def test_each_ending_says_what_to_do_next(cli, at_terminal):
    project = Project(cli.workspace)
    project.commit({"a gate.toml": 'step = [{ id = "ship", gate = "Ship it?", required = true }]'})
    model = cli.script([shell('echo edited "$PWD" | tr -d b > b # echo edited by'), "Done."])
    here = f"--model {model} --yes --until 'test -s b'"
    for line, code, wanted in SCENES:
        typed = line.replace("EDITS", f"{here} --worktree").replace("HERE", here)
        ended, stdout, shown = at_terminal(shlex.split(typed))
        assert ended == int(code), (line, stdout, shown)
        if not wanted:
            assert stdout.splitlines()[-1].startswith("Next:    playbill resume ")
            continue
        assert "Next:" not in stdout and shown[-1].startswith("Next:    "), (line, shown)
        said = shown[-1].removeprefix("Next:    ").partition("  # ")[0].strip()
        assert re.fullmatch(re.escape(wanted).replace(r"\*", ".*"), said), (line, said)
        program, *words = shlex.split(said)
        if program == "git":
            subprocess.run([program, *words], check=True, capture_output=True)
        elif program == "playbill" and words[0] in READING:
            assert at_terminal(words)[0] in (0, 3), said
        elif program == "playbill":
            group.get_command(group.make_context("playbill", ["runs"]), words[0]).make_context(
                words[0], words[1:]
            )


def test_a_hint_can_be_typed_for_a_name_that_starts_with_a_hyphen(cli, at_terminal):
    Project(cli.workspace)
    model = cli.script([shell("echo edited > b"), "Done.", "Done."])

    def follow(line):
        code, _, shown = at_terminal(shlex.split(line))
        assert code == 0, (line, shown)
        return shlex.join(shlex.split(shown[-1], comments=True)[2:])

    # To click, this id is the option -m with a value.
    assert follow(f"run -m Edit --model {model} --yes --run-id -mine") == "resume -mine -m TEXT"
    follow("resume -mine -m -mine")
    assert cli.events(type="input.received")[-1]["data"]["text"] == "-mine"
    follow("export -mine -o -mine.zip")
    assert follow("verify -mine.zip").startswith("import ")
    assert follow("show --at 3 -mine") == "fork -mine --at 3"
    assert at_terminal(["resume", "-mine", "-m"])[0] == 2
    code, _, shown = at_terminal(["show", "-yours"])
    assert code == 2 and "There is no option" in shown[0]


def test_a_hint_names_the_checkout_from_another_folder(cli, at_terminal, monkeypatch):
    project = Project(cli.root / "my shop")
    project.run("r", "echo more >> b")
    Project(cli.workspace)
    words = shlex.split(at_terminal(["show", "r"])[2][-1], comments=True)[2:]
    assert words == ["land", "r", "-C", str(project.folder)]
    code, _, shown = at_terminal(words)
    log = subprocess.run(shlex.split(shown[-1], comments=True)[1:], capture_output=True, text=True)
    assert code == 0 and "Do r" in log.stdout


def test_a_pipe_gets_no_hint_and_a_terminal_gets_one_that_works_off_the_path(cli):
    Project(cli.workspace).run("r", "echo more >> b")
    assert cli("show", "r").stderr == ""
    piped = ["sh", "-c", f'{shlex.quote(sys.executable)} -m playbill "$@" | cat', "sh"]
    with Terminal(cli, "runs", command=piped) as terminal:
        assert terminal.exit_code() == 0 and b"Next:" not in terminal.output
    with Terminal(cli, "watch", "r", env={"PATH": os.defpath}) as terminal:
        terminal.sees("Report of r")
        terminal.send("\x11")
        assert terminal.exit_code() == 0
    last = terminal.output.decode().rpartition("Next:")[2]
    assert shlex.split(last, comments=True) == [sys.executable, "-m", "playbill", "land", "r"]


def test_serve_says_what_to_do_with_its_address(cli):
    with Terminal(cli, "serve") as terminal:
        terminal.sees("http://", "Next:    Open that address in a browser.")


def test_hints_line_up_and_stay_one_line_each():
    hints = [hint("diff", "a\n\x1b[2J", does="x"), hint("log", does="y", program="git")]
    assert hint_lines([*hints, Hint("", "Try `playbill runs`.")], "wiz") == [
        "Next:    wiz diff 'a\\n\\x1b[2J'  # x",
        "Next:    git log            # y",
        "Next:    Try `wiz runs`.",
    ]


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_fits_80_columns(name):
    page = CliRunner().invoke(group, [*name.split(), "--help"], terminal_width=78).output
    assert "--help" in page and [line for line in page.splitlines() if len(line) > 80] == []


@pytest.mark.parametrize("name", ["run", "resume", "fork", "submit"])
def test_the_common_options_come_first_and_none_is_lost(name):
    page = CliRunner().invoke(group, [name, "--help"]).output
    first = re.search(r"^(\w[\w ]+):\n((?:  .*\n)+)", page.partition("Examples:")[2], re.M)
    assert first[1] == "Common options" and "--message" in first[2] and "--yes" in first[2]
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", page, re.M)
    options = group.get_command(group.make_context("playbill", [name]), name).params
    flags = [each.opts[-1] for each in options if each.param_type_name == "option"]
    assert sorted(listed) == sorted([*flags, "--help"])
