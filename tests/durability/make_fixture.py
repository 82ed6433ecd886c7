"""Writes the store that `test_format.py` opens: `python -m tests.durability.make_fixture`.

Run it once for each new format. A released fixture is never made again: it stands for the stores
that users have.
"""

import json
from pathlib import Path

from playbill_events.base import FORMAT
from tests.durability.recording import ROOT, keep, make_cli
from tests.support.cli import tool
from tests.support.folders import write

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
