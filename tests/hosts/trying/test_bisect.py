"""`bisect`, on histories whose answer is known."""

import json
import math
import random
import shlex

import pytest

from playbill_actors.config.home import Home
from playbill_events.program import CommandStarted
from playbill_hosts.trying.bisecting import Bisector
from playbill_projections.suspects import Suspects
from tests.durability.test_format import install
from tests.support.cli import tool
from tests.support.folders import exactly, git, repository, write


def edits(seed, length):
    """Turns that each change files in one of several ways, and leave their number in `n`."""
    dice = random.Random(seed)
    for number in range(1, length + 1):
        if dice.random() < 0.3:
            yield tool("read_file", path="keep.txt")
        noise = dice.choice(["mkdir -p d; date > d/x", "rm -rf d", "echo x >> 'a b.txt'", "true"])
        commit = "; git add -A; git -c user.name=a -c user.email=a@b commit -qm x"
        command = f"{noise}; echo {number} > n{commit * (dice.random() < 0.2)}"
        yield {"text": f"Step {number}."} | tool("shell", command=command)


@pytest.mark.parametrize(("seed", "length"), [(1, 1), (2, 7), (3, 20)])
def test_it_finds_the_known_change_in_few_runs_of_the_command(cli, seed, length):
    repository(cli.workspace, {"n": "0\n", "keep.txt": "keep\n"})
    cli("run", "-m", "Go.", "--yes", "--model", cli.script([*edits(seed, length), "Done."]))
    calls = [each for each in cli.events(type="tool.started") if each["data"]["name"] == "shell"]
    home, tally = Home.locate(cli.env), cli.root / "tally"
    with cli.store() as store:
        info, suspects = store.latest(), Suspects()
        for record in store.records(info):
            suspects.evolve(record)
        settings = next(store.records(info)).event.settings
        for guilty in {1, length, random.Random(seed).randint(1, length)}:
            tally.write_text("")
            test = f"echo >> {tally}; test $(cat n) {'-lt' if guilty % 2 else '-ge'} {guilty}"
            bisector = Bisector(store, info, home, settings, CommandStarted(test), lambda _: None)
            found = bisector.search(suspects.all)
            assert found.culprit.cause.seq == calls[guilty - 1]["seq"]
            assert found.culprit.cause.reason == f"Step {guilty}."
            assert found.after.passed == (guilty % 2 == 0)
            assert len(tally.read_text()) <= 2 + math.ceil(math.log2(length))


BREAKS = [
    tool("write_file", path="notes.txt", content="notes\n"),
    {"text": "Halving is \x1b[2Jfaster."} | tool("shell", command="echo 2 > lib/answer"),
    tool("write_file", path="more.txt", content="more\n"),
    "Done.",
]


def test_it_shows_the_call_and_a_fork_that_has_the_files_from_before(cli):
    repository(cli.workspace, {"lib/answer": "4\n", ".gitignore": "tool\n"})
    write(cli.workspace, {"uncommitted": "mine\n"})
    setup = "echo 'grep -x 4 answer || { echo wrong; exit 3; }' > lib/tool"
    cli("run", "-m", "Go.", "--yes", "--setup", setup, "--model", cli.script(BREAKS))
    git(cli.workspace, "commit", "-qam", "Later")
    before, events = exactly(cli.workspace), len(cli.events())
    done = cli("bisect", "last", "--", "sh", "tool", cwd=cli.workspace / "lib")
    assert "broke the command: shell echo 2 > lib/answer" in done.stdout
    assert "Halving is \\x1b[2Jfaster." in done.stdout
    assert "-4\n+2\n" in done.stdout and "(it exited with 3):\n  wrong" in done.stdout
    assert (exactly(cli.workspace), len(cli.events())) == (before, events)

    model = cli.script([BREAKS[0], "I will leave it."])
    fork = shlex.split(done.stderr.splitlines()[-1], comments=True)[2:]
    cli(*fork, "-C", cli.root / "fork", "--model", model)
    assert (cli.root / "fork/lib/answer").read_text() == "4\n"
    assert (cli.root / "fork/notes.txt").exists() and (cli.root / "fork/uncommitted").exists()


def test_a_step_and_a_person_are_told_apart_with_no_git_and_on_each_store(cli, either_store):
    cli.write("p.toml", '[[step]]\nrun = "touch a"\n[[step]]\nrun = "test -e b && touch c"')
    cli("run", "p.toml", code=1)
    cli.write("b", "")
    cli("resume", "last")

    def bisect(*command, code=0):
        return json.loads(cli("bisect", "last", "--json", "--", *command, code=code).stdout)

    found = bisect("test", "-e", "c")
    assert (found["seq"], found["files"]) == (cli.events(type="command.started")[2]["seq"], ["c"])
    assert bisect("! test -e b")["call"]["name"] == "outside"
    assert bisect("true", code=1)["seq"] is None


def test_nothing_to_find_gets_a_plain_message(cli):
    cli("run", "-m", "Go.", "--model", cli.script(["Done."]))
    assert "nothing to bisect" in cli("bisect", "last", "--", "true", code=1).stderr
    assert "Give a command" in cli("bisect", "last", code=2).stderr
    cli("run", "-m", "Go.", "--yes", "--model", cli.script([BREAKS[0], "Done."]))
    said = cli("bisect", "last", "--", "./missing", code=1).stdout
    assert "fails both before and after" in said and "--setup" in said


def test_the_setup_of_an_imported_run_is_not_used(cli):
    setup, model = f"touch {cli.root / 'ran'}", cli.script([BREAKS[0], "Done."])
    cli("run", "-m", "Go.", "--yes", "--run-id", "r", "--setup", setup, "--model", model)
    cli("export", "r", "-o", cli.root / "r.zip")
    other = {"PLAYBILL_HOME": str(cli.root / "other")}
    cli("import", cli.root / "r.zip", env=other)
    assert "fixed" in cli("bisect", "r", "--", "test -e notes.txt", env=other).stdout
    assert not (cli.root / "ran").exists()


def test_a_run_that_an_earlier_release_stored_is_bisected(cli):
    install(cli, 1)
    found = json.loads(cli("bisect", "waiting", "--json", "--", "grep second notes").stdout)
    assert found["files"] == ["notes"] and found["passed"]


def test_a_file_that_the_log_lacks_is_named_once(cli):
    repository(cli.workspace, {"n": "0\n"})
    change = tool("shell", command="echo 1 > n; echo API_KEY=sk-a-secret-of-the-run > .env")
    cli("run", "-m", "Go.", "--yes", "--model", cli.script([change, "Done."]))
    for path in (cli.workspace / ".env", *cli.home.glob("spares/*/*")):
        path.unlink()
    for as_json in ([], ["--json"]):
        done = cli("bisect", "last", *as_json, "--", "grep 0 n")
        assert done.stderr.count("Skipped .env") == 1, done.stderr
