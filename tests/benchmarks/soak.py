"""Kills real runs at random moments, resumes them, and counts what goes wrong.

    python -m tests.benchmarks.soak [KILLS] [SEED]

Each victim is the real command, with a real store and real shell commands. It is forked from this
process, which has imported Playbill already, so kills land in the work and not in start-up.
"""

import json
import os
import random
import select
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from importlib import import_module
from pathlib import Path

from playbill_actors.runs.replay import replay
from playbill_events import chain
from playbill_events.errors import PlaybillError
from playbill_events.store.opening import open_store
from playbill_hosts.cli.entry import main as playbill
from tests.support.folders import repository

PATIENCE = 120
FAULTS = {
    "lost": "Shown events lost",
    "repeated": "Effects repeated in silence",
    "unopened": "Runs that would not open",
    "unfinished": "Runs that would not finish, or finished wrongly",
    "diverged": "Replays that diverged",
}


def act(tag):
    """A command that leaves its mark outside the workspace, where nothing can undo it."""
    return f"echo {tag} >> ../marks; echo {tag}; sleep 0.01; echo {tag} >> made-{tag}"


def turn(*calls):
    listed = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return {"text": "I will do that now.", "calls": listed}


def shell(tag):
    return "shell", {"command": act(tag)}


def edit(tag):
    return "edit_file", {"path": "notes", "old": "END", "new": f"{tag}\nEND"}


READ = "read_file", {"path": "notes"}
SCRIPT = {
    "pace": 0.002,
    "agents": [
        {"prompt": "child", "turns": [turn(READ, shell("child")), "Done."]},
        {
            "prompt": "parent",
            "turns": [
                turn(READ, READ, edit("first"), shell("one")),
                turn(("spawn_agent", {"prompt": "child"}), READ),
                turn(edit("second"), shell("two")),
                "Done.",
            ],
        },
    ],
}
PROGRAM = f"""
[[step]]
id = "prepare"
run = "{act("prepare")}"

[[step]]
id = "work"
agent = "parent"

[[step]]
id = "each"
for_each = ["a", "b", "c"]
parallel = 3
run = "{act("{{ item }}")}"

[[step]]
id = "again"
run = "echo again"
idempotent = true
until = "true"
"""
TAGS = ("prepare", "one", "child", "two", "a", "b", "c")


def start(root, arguments):
    """Fork the command. Returns its process id and its stdout."""
    read, write = os.pipe()
    sys.stdout.flush()
    if pid := os.fork():
        os.close(write)
        return pid, read
    code = 70
    try:
        os.dup2(write, 1)
        os.dup2(os.open(root / "stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
        os.chdir(root / "work")
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=str(root), PLAYBILL_HOME=str(root / "home"))
        playbill(arguments=[*arguments, "--json", "--yes", "--answers", "../answers.json"])
    except SystemExit as stop:
        code = stop.code
        (root / "modules").write_text("\n".join(sys.modules))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(code)


def watch(pid, pipe, lines, seconds):
    """Kill the process some seconds after it has shown some lines. Returns (code, events shown)."""
    output, deadline = b"", time.monotonic() + PATIENCE
    while True:
        if output.count(b"\n") >= lines:
            deadline, lines = time.monotonic() + seconds, float("inf")
        if not select.select([pipe], [], [], max(deadline - time.monotonic(), 0))[0]:
            os.kill(pid, signal.SIGKILL)
            deadline, lines = time.monotonic() + PATIENCE, float("inf")
        elif chunk := os.read(pipe, 1 << 16):
            output += chunk
        else:
            break
    os.close(pipe)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return code, [json.loads(line) for line in output.split(b"\n")[:-1]]


def examine(root, shown, tally):
    """Open the store as the kill left it. Returns the run's records."""
    with open_store(str(root / "home/store.db")) as store:
        info, previous = store.latest(), chain.GENESIS
        records = list(store.records(info)) if info else []
        for e in store.entries(info) if info else ():
            digest = chain.payload_digest(e.salt, e.payload)
            previous = chain.link(previous, e.seq, e.time, e.actor, e.type, e.format, digest)
            tally["unopened"] += previous != e.hash
    stored = {(record.seq, record.hash) for record in records}
    tally["lost"] += sum((event["seq"], event["hash"]) not in stored for event in shown)
    tally["shown"] += len(shown)
    return records


def judge(root, records, tally):
    marks = Counter((root / "marks").read_text().split() if (root / "marks").exists() else ())
    notes = (root / "work/notes").read_text().split()
    tally["repeated"] += sum(times - 1 for times in (marks + Counter(notes)).values())
    commands, statuses = {}, {}
    for record in records:
        event, key = record.event, getattr(record.event, "call_id", record.actor)
        if event.TYPE in ("tool.started", "command.started"):
            commands[key] = getattr(event, "command", None) or event.arguments.get("command")
        elif event.TYPE in ("tool.finished", "command.finished"):
            statuses[commands[key]] = event.status
    tally["unknown"] += sum(statuses.get(act(tag)) == "unknown" for tag in TAGS)
    done = all(
        statuses.get(act(tag)) == "unknown" or (root / f"work/made-{tag}").exists() for tag in TAGS
    )
    tally["unfinished"] += not (done and notes == ["first", "second", "END"])
    # The script's turns go by the conversation, so a reply paid for twice shows as one too many.
    replies = sum(record.event.TYPE == "model.replied" for record in records)
    tally["repeated"] += max(replies - sum(len(agent["turns"]) for agent in SCRIPT["agents"]), 0)
    tally["diverged"] += not replay(records).identical


def torment(root, kills, chance, tally):
    """Take one run, in a new store, to its end, killing it on the way."""
    repository(root / "work", {"notes": "END\n"})
    (root / "program.toml").write_text(PROGRAM)
    (root / "script.json").write_text(json.dumps(SCRIPT))
    (root / "answers.json").write_text(json.dumps(dict.fromkeys(["prepare", "each"], "skip")))
    first = ["run", "../program.toml", "--model", "script/../script.json", "--run-id", "r"]
    records, code = [], -signal.SIGKILL
    while code == -signal.SIGKILL:
        lines = chance.choice([0, *range(0, 40, 3)]) if tally["kills"] < kills else float("inf")
        seconds = chance.uniform(0, 0.03 if lines else 0.3)
        code, shown = watch(*start(root, ["resume", "r"] if records else first), lines, seconds)
        tally["kills"] += code == -signal.SIGKILL
        try:
            records = examine(root, shown, tally)
        except PlaybillError:
            traceback.print_exc()
            tally["unopened"] += 1
            return
        if lines == float("inf"):
            break
    tally["runs"] += 1
    if code == 0:
        judge(root, records, tally)
    else:
        tally["unfinished"] += 1
        print(f"exit {code}: {(root / 'stderr').read_text()}{records[-3:]}", file=sys.stderr)


def soak(kills, seed):
    chance, tally = random.Random(seed), Counter()
    while tally["kills"] < kills:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            root = Path(folder)
            # The first run is left in peace, to learn which modules a run imports.
            torment(root, kills if tally["runs"] else 0, chance, tally)
            if any(tally[fault] for fault in FAULTS):
                kept = root.rename(f"{root}-failed")
                print(f"The evidence is in {kept}.", file=sys.stderr)
                break
            for name in (root / "modules").read_text().split():
                if name.startswith("playbill.") or name in ("psutil", "jinja2"):
                    import_module(name)
    return tally


def main(kills=1000, seed=0):
    tally = soak(kills, seed)
    detail = (
        f"{tally['runs']:,} runs, {tally['shown']:,} events shown, "
        f"{tally['unknown']:,} commands reported as unknown"
    )
    print(f"| SIGKILLs at random moments | {kills:,} | {tally['kills']:,} ({detail}) |")
    for fault, words in FAULTS.items():
        print(f"| {words} | 0 | {tally[fault]} |")
    return any(tally[fault] for fault in FAULTS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
