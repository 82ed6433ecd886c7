"""Writes `format-1-rest.db`, with the events that `format-1.db` lacks.

`python -m tests.durability.make_rest` needs PostgreSQL. Like the first, the store is never made
again.
"""

import json
from pathlib import Path

from tests.actors.models.test_cli import claude
from tests.durability.recording import ROOT, keep, make_cli
from tests.support.cli import tool
from tests.support.folders import write
from tests.support.postgres import server

PROGRAM = """
[[step]]
id = "inner"
program = "inner"

[[step]]
id = "work"
agent = "Work in {{ project.language }} on {{ steps.inner.name }}."
allow = ["shell(echo * && sleep *)", "schedule", "edit_file(state)"]
until = "grep -q good state"

[[report]]
file = "report.md"
text = "{{ steps.work.text | markdown }}"
"""
INNER = """
outputs.name = "{{ steps.name.value }}"
step = [
  { run = "echo slowly; sleep 1; echo done" },
  { id = "name", call = "posixpath:basename", with.p = "a/b" },
]
"""
WORK = [
    tool("update_tasks", tasks=[{"text": "Work", "status": "in_progress"}]),
    tool("schedule", prompt="Never.", cron="0 9 1 1 *"),
    tool("schedule", action="cancel", id="timer-1"),
    tool("shell", command="echo slowly && sleep 1"),
    tool("shell", command="sleep 1"),
    tool("shell", command="echo aside && sleep 1", background=True),
    "Waiting.",
    "Done.",
    *(tool("edit_file", path="state", old="good", new="bad"), "Changed."),
    *(tool("edit_file", path="state", old="bad", new="good again"), "Now `a < b`."),
]


def make_runs():
    cli = make_cli()
    write(ROOT, {"rest.toml": PROGRAM, "inner.toml": INNER, "work.json": json.dumps(WORK)})
    # A built-in program would put the path of this checkout in the log.
    write(ROOT, {"chat.toml": 'step = [{ agent = "{{ inputs.message }}", converse = true }]'})
    write(cli.workspace, {"go.mod": "", "state": "good\n"})
    cli("run", ROOT / "rest.toml", "--run-id", "program", "--model", f"script/{ROOT}/work.json")
    cli("resume", "program", "-m", "Change it.")

    slow = cli.script({"pace": 0.5, "turns": ["word " * 600]})
    chat = cli.start("stdio", ROOT / "chat.toml", "--run-id", "chat", "--model", slow)
    chat.stdin.write('{"text": "/plan"}\n{"text": "Talk."}\n')
    chat.stdin.flush()
    cli.wait_for("model.streamed", "chat")
    cli("cancel", "chat", "--turn")
    chat.communicate()

    vendor = ["--run-id", "vendor", "--model", "cli/claude"]
    cli("run", ROOT / "chat.toml", "-m", "Go.", *vendor, env=claude(cli, "succeed()"))

    # Only a PostgreSQL store has a queue, so this run comes over in a bundle.
    fleet = {"PLAYBILL_STORE": server().new_database()}
    quick = write(ROOT, {"quick.toml": 'step = [{ run = "true" }]'}) / "quick.toml"
    cli("submit", quick, "--run-id", "queued", env=fleet)
    cli("worker", "--drain", "--machine", "machine", env=fleet)
    cli("export", "queued", "--format", "bundle", "-o", ROOT / "queued.zip", env=fleet)
    cli("import", ROOT / "queued.zip")
    cli.close()


if __name__ == "__main__":
    keep(make_runs, Path(__file__).with_name("format-1-rest.db"))
