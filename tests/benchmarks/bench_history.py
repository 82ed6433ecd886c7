"""`search` over 1,000,000 events, and `blame` of 2,000 lines with 10,000 runs stored.

python -m tests.benchmarks.bench_history [search|blame] [sqlite|postgres]
"""

import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import evolve

from playbill_events import agent, files, run, tools
from playbill_events.store.opening import open_store
from playbill_projections.patches import object_id
from tests.benchmarks.contenders import environment, playbill
from tests.support import logs, postgres
from tests.support.folders import git, repository

RUNS, EVENTS, LINES, WRITERS = 10_000, 1_000_000, 2_000, 100
BEGAN = datetime.now(UTC) - timedelta(days=30)


def timed(env, *arguments, cwd=None, tries=5):
    """The best times, on the clock and of the command's own CPU; and what it printed."""
    times = []
    for _ in range(tries):
        began, spent = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        printed = subprocess.check_output(playbill(*arguments), env=env, cwd=cwd, text=True)
        spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - spent
        times.append((time.perf_counter() - began, spent))
    clock, cpu = map(min, zip(*times, strict=True))
    return f"{clock:.2f} s ({cpu:.2f} s of CPU)", printed


def talk(store):
    """2,000 runs of commands, whose words and output come from Python's own library."""
    chance, library = random.Random(1), sorted(Path(os.__file__).parent.glob("*.py"))
    prose = [line for path in library for line in path.read_text().splitlines() if line.strip()]

    def some(many):
        at = chance.randrange(len(prose) - many)
        return "\n".join(prose[at : at + many])

    for number in range(EVENTS // 500):
        log = logs.Log(store, f"r{number}", "", began=BEGAN + timedelta(minutes=number))
        log.add("agent", agent.AgentPrompted(some(3)))
        while log.run.seq < 500:
            call = log.call("shell", command=f"pytest -q tests/test_{chance.randrange(9999)}.py")
            rare = "\nZeroDivisionError: no cart" * ((number, log.run.seq) == (7, 7))
            log.reply("agent", some(1), [call]).tool("agent", call, some(8) + rare)
        log.commit()


def searching(location, env, root):
    with open_store(location) as store:
        talk(store)
    yield "The first `search`, which indexes them all", "", timed(env, "search", "x1", tries=1)[0]
    texts = {
        "a text in one event": ("ZeroDivisionError: no cart", 1),
        "a text in every run": ("pytest -q", 100),
        "common words in an order that no event has": ("not if self return", 0),
    }
    for what, (text, hits) in texts.items():
        seconds, printed = timed(env, "search", text)
        assert sum(line[:7].strip().isdigit() for line in printed.splitlines()) == hits, printed
        yield f"`search` for {what}", "0.5 s", seconds


def write_run(store, name, when, workspace, revision, path, before, after):
    log = logs.Log(store, name, "", began=when)
    log.add("host", run.RunResumed(evolve(logs.SETTINGS, workspace=str(workspace)), 1, 2, "0"))
    log.add("host", files.FilesBased(revision, branch="main"))
    log.add("agent", agent.AgentPrompted(f"Improve {path}."))
    call = log.call("edit_file", path=path)
    log.reply("agent", "This needs a change.", [call])
    log.add("agent", tools.ToolStarted(call.id, call.name, call.arguments))
    old, new = (evolve(log.version(t), digest=object_id(t.encode())) for t in (before, after))
    log.add("agent", files.FilesChanged((files.FileChange(path, old, new),), call_id=call.id))
    log.add("agent", tools.ToolFinished(call.id, call.name, "ok", "Edited.")).commit()


def blaming(location, env, root):
    """Every run works in one repository. One in a hundred adds ten lines to the file."""
    chance, work = random.Random(2), repository(root / "work", {})
    lines = [(f"value_{n} = compute({n})\n", None) for n in range(LINES - 11 * WRITERS)]

    def text():
        return "".join(line for line, _ in lines)

    def commit(when):
        (work / "big.py").write_text(text())
        git(work, "add", "big.py")
        dated = f"T <t@example.com> {int(when.timestamp())} +0000"
        tree, parent = git(work, "write-tree"), f"parent {revision}\n" * bool(revision)
        content = f"tree {tree}{parent}author {dated}\ncommitter {dated}\n\nNext\n".encode()
        made = git(work, "hash-object", "-w", "-t", "commit", "--stdin", stdin=content).strip()
        git(work, "update-ref", "HEAD", made)
        return made

    revision = ""
    revision = commit(BEGAN - timedelta(days=1))
    with open_store(location) as store:
        for number in range(RUNS):
            name, when = f"r{number}", BEGAN + timedelta(minutes=number)
            if number % (RUNS // WRITERS):
                change = f"other/{number % 500}.py", f"{number}\n", f"{number}\nmore\n"
                write_run(store, name, when, work, revision, *change)
                continue
            before, at = text(), chance.randrange(len(lines))
            lines[at:at] = [(f"step_{number}_{n} = advance({n})\n", name) for n in range(10)]
            write_run(store, name, when, work, revision, "big.py", before, text())
            lines.insert(chance.randrange(len(lines)), (f"by_hand({number})\n", None))
            revision = commit(when + timedelta(seconds=30))
    first, printed = timed(env, "blame", "big.py", "--json", cwd=work, tries=1)
    assert [line["run"] for line in json.loads(printed)] == [author for _, author in lines]
    yield "The first `blame`, which indexes them all", "", first
    what = f"`blame` of {LINES:,} lines, with {RUNS:,} runs stored"
    yield what, "0.5 s", timed(env, "blame", "big.py", cwd=work)[0]


def main(chosen):
    for name, measure in (("search", searching), ("blame", blaming)):
        for kind in ("SQLite", "PostgreSQL"):
            if not set(chosen) <= {name, "sqlite" if kind == "SQLite" else "postgres"}:
                continue
            with tempfile.TemporaryDirectory() as made:
                root = Path(made).resolve()
                location, env = str(root / "store.db"), environment(root)
                if kind == "PostgreSQL":
                    location = env["PLAYBILL_STORE"] = postgres.server().new_database()
                for what, target, seconds in measure(location, env, root):
                    print(f"| {what}, on {kind} | {target} | {seconds} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
