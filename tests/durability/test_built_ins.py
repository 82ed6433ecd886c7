"""Runs of the built-in programs that a release parked, from an installation that is gone.

If one of these tests fails, mend the code, not the store.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.durability.make_built_ins import FILES, SCENES, store_of
from tests.support.folders import write

MENDED = {"a.js": "let a\n"}
ENDINGS = {
    "chat": ({"text": "Mended a."}, MENDED),
    "task": ({"text": "Mended a."}, MENDED),
    "fix-tests": ({"summary": "Mended a."}, MENDED),
    "implement": ({"summary": "Mended a.", "review": "Good.", "rounds": 1}, MENDED),
    "integrate": ({"summary": "Mended a."}, MENDED),
    "migrate": ({"files": ["a.js", "b.js"]}, {**MENDED, "b.js": "let b\n"}),
    "audit": ({"results": [json.loads(SCENES["audit"].script[-1])]}, {}),
    "review": (json.loads(SCENES["review"].script[-1]), {}),
}
"""The outputs of each program, and the files that it changes."""


@pytest.fixture
def old(cli):
    cli.home.mkdir()
    shutil.copy(store_of("1b2c1e6"), cli.home / "store.db")
    return cli


def go_on(cli, name, *command):
    answers = write(cli.root, {"answers.toml": 'confirm = true\nACME_KEY = "dummy-value"'})
    options = ["--model", cli.script(SCENES[name].script), "--answers", answers / "answers.toml"]
    cli(*command, "-C", cli.workspace, "--max-calls", 20, *options)


def ending_of(cli, run):
    [finished] = cli.events(run, "program.finished")
    files = {name: (cli.workspace / name).read_text() for name in FILES}
    return finished["data"]["outputs"], dict(files.items() - FILES.items())


def test_every_built_in_program_is_parked_and_replays(old):
    statuses = {run["id"]: run["status"] for run in json.loads(old("runs", "--json").stdout)}
    assert statuses == dict.fromkeys(ENDINGS, "waiting")
    for name in statuses:
        [source] = old.events(name, "program.loaded")[0]["data"]["sources"]
        assert not Path(source["file"]).parent.exists()
    old.replay_all()


@pytest.mark.parametrize("name", ENDINGS)
def test_a_parked_built_in_program_resumes_to_its_end(old, name):
    if old.events(name, "files.changed"):
        go_on(old, name, "resume", name, "--restore")
    else:
        write(old.workspace, FILES)
        go_on(old, name, "resume", name)
    assert ending_of(old, name) == ENDINGS[name]


@pytest.mark.parametrize(
    ("name", "step"), [("migrate", "files"), ("audit", "list"), ("integrate", "skill")]
)
def test_a_fork_calls_the_built_in_modules_of_this_installation(old, name, step):
    go_on(old, name, "fork", name, "--at", step, "--run-id", "fork")
    [forked] = old.events("fork", "run.forked")
    called = old.events("fork", "call.finished")[0]
    assert called["seq"] > forked["seq"] and called["data"]["status"] == "returned"
    assert ending_of(old, "fork") == ENDINGS[name]
