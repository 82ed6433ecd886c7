"""The speed of replay, of resuming a long run, and of recording changes to files."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trio

from playbill_actors.runs.replay import replay
from playbill_actors.workspace import scanner
from playbill_events.store.opening import open_store
from tests.support.cli import PLAYBILL, tool
from tests.support.folders import repository, write
from tests.support.recording import Recording

TRIES = 5


def row(measure, target, result):
    print(f"| {measure} | {target} | {result} |")


def playbill(root, *arguments, code=0):
    """Seconds that the whole command takes."""
    kept = {
        name: os.environ[name] for name in ("PATH", "PYTHONPYCACHEPREFIX") if name in os.environ
    }
    environ = kept | {"HOME": str(root), "PLAYBILL_HOME": str(root / "home")}
    start = time.perf_counter()
    done = subprocess.run(
        [*PLAYBILL, *map(str, arguments)], cwd=root / "work", env=environ, capture_output=True
    )
    assert done.returncode == code, done.stderr.decode()
    return time.perf_counter() - start


def long_runs(root):
    write(root / "work", {f"f{n}": f"line {n}\n" * 200 for n in range(50)})
    turns = [tool("read_file", path=f"f{n % 50}") for n in range(2100)]
    (root / "script.json").write_text(json.dumps({"turns": turns, "context_window": 10**8}))
    resumes = {}
    for name, calls in (("short", 1), ("long", 2000)):
        model = f"script/{root}/script.json"
        playbill(
            root,
            "run",
            "-m",
            "Go.",
            "--run-id",
            name,
            "--model",
            model,
            "--max-calls",
            calls,
            code=3,
        )
        resumes[name] = min(
            playbill(root, "resume", name, "--max-calls", calls + more, code=3)
            for more in range(1, TRIES + 1)
        )
    with open_store(str(root / "home/store.db")) as store:
        [info], times = store.named("long"), []
        for _ in range(TRIES):
            start = time.perf_counter()
            assert replay(store.records(info)).identical
            times.append(time.perf_counter() - start)
    whole = min(playbill(root, "replay", "long") for _ in range(TRIES))
    events, added = f"{info.head:,} events", resumes["long"] - resumes["short"]
    rate = f"{info.head / min(times):,.0f} events/s"
    row(f"Replay of {events}, read from the store", "10,000 events/s", rate)
    row("The same as a command, start-up included", "", f"{whole:.2f} s")
    row(f"Time that {events} add to a resume", "under 1 s", f"{added:.2f} s")


async def recording(root, label):
    """All the work around a command that changes one file, its commit included."""
    with open_store(str(root / "home/store.db")) as store:
        run, times = Recording(store, root / "large"), []
        for number in range(41):
            start = time.perf_counter()
            await run.effect({f"part0/module0/file{number % 20}.py": f"{label} {number}"})
            times.append(1000 * (time.perf_counter() - start))
        assert len(run.changed()) == len(times)
    typical = f"{statistics.median(times[1:]):.0f} ms"
    row(f"Recording a command in a 5,000-file repository, {label}", "under 50 ms", typical)
    row(f"The first command, with the baseline, {label}", "", f"{times[0]:.0f} ms")


def main():
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        files = {
            f"part{n // 500}/module{n // 20}/file{n}.py": f"x = {n}\n" * 200 for n in range(5000)
        }
        repository(root / "large", files | {".gitignore": "*.log\n"})
        long_runs(root)
        if sys.platform == "linux":
            trio.run(recording, root, "with inotify")
        scanner.WATCH_FROM = sys.maxsize
        trio.run(recording, root, "without inotify")


if __name__ == "__main__":
    main()
