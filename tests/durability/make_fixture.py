"""Writes the store that `test_format.py` opens: `python -m tests.durability.make_fixture`.

Run it once for each new format. A released fixture is never made again: it stands for the stores
that users have.
"""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from playbill_events.base import FORMAT
from tests.support.cli import Cli, tool
from tests.support.folders import write

ROOT = Path("/tmp/playbill-fixture")
"""A log holds its workspace's path, so it is one that says nothing about a machine."""

PROGRAM = """
[[step]]
id = "list"
run = "echo a; echo b"

[[step]]
id = "each"
for_each = "steps.list.lines"
parallel = 2
worktree = true
run = "echo {{ item }} >> item-{{ item }}"
until = "test $(wc -l < item-{{ item }}) = 2"
attempts = 2

[[step]]
id = "work"
agent = "Work, then report."
schema = { type = "object", required = ["done"] }

[[step]]
id = "ship"
gate = "Ship it?"
required = true

[[step]]
id = "shipped"
run = "echo shipped > shipped"
"""
TURNS = [
    {
        "text": "[STATUS] Looking around",
        "thinking": "Where to begin?",
        "calls": [
            {"name": "read_file", "arguments": {"path": "notes"}},
            {"name": "spawn_agent", "arguments": {"prompt": "Help."}},
            {"name": "no_such_tool", "arguments": {}},
        ],
        "errors": [{"kind": "rate-limit", "message": "Slow down.", "retry_after": 0}],
    },
    tool("edit_file", path="notes", old="first", new="second"),
    tool("shell", command="rm notes") | {"errors": [{"kind": "overflow", "message": "Too long."}]},
    tool("shell", command=r"printf '\0\377' > binary; seq 500; [ -z $CRASH ] || kill -9 $PPID"),
    tool("schedule", prompt="Time is up.", delay=0.1),
    "This is no JSON.",
    *['{"done": true}'] * 3,
]
SCRIPT = {"turns": TURNS, "agents": [{"path": "work/agent/*", "turns": ["Helped."]}]}


def keep(make_runs, target):
    if target.exists():
        raise SystemExit(f"{target} exists, and is never to be replaced once released.")
    ROOT.mkdir()
    try:
        make_runs()
        with closing(sqlite3.connect(ROOT / "home/store.db")) as store:
            store.execute("VACUUM INTO ?", [str(target)])
    finally:
        shutil.rmtree(ROOT)


def make_cli():
    cli = Cli(ROOT, ROOT / "home")
    cli.env = {"PATH": os.environ["PATH"], "HOME": str(ROOT), "USER": "user", "TZ": "UTC"}
    cli.env["PLAYBILL_HOME"] = str(cli.home)
    return cli


def make_runs():
    cli = make_cli()
    write(ROOT, {"program.toml": PROGRAM, "script.json": json.dumps(SCRIPT)})
    options = ["--model", f"script/{ROOT}/script.json", "--yes", "--deny", "shell(rm *)"]
    for name, code, crash in (("finished", 3, ""), ("waiting", 3, ""), ("crashed", -9, "1")):
        folder = write(ROOT / name, {"notes": "first, café\n"})
        run = ["run", ROOT / "program.toml", "-C", folder, "--run-id", name, *options]
        cli(*run, code=code, env={"CRASH": crash})
    cli("answer", "finished", "ship=true", "--by", "user")
    cli("resume", "finished")
    cli("undo", "finished", "--turn")
    cli("fork", "finished", "--at", "ship", "-C", ROOT / "fork", "--run-id", "fork", code=3)
    cli.close()


if __name__ == "__main__":
    keep(make_runs, Path(__file__).with_name(f"format-{FORMAT}.db"))
