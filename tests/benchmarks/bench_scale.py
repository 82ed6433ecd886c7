"""Start-up, listing 10,000 runs, and 500 runs at once in one process."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from attrs import evolve

from playbill_events.store.opening import open_store
from playbill_events.store.rows import Batch
from tests.benchmarks.bench_peers import reads, write_files
from tests.benchmarks.contenders import PLAYBILL, command, environment, playbill
from tests.benchmarks.quick_server import serving

RUNS, CALLS, LATENCY = 500, 21, 2.0

CROWD = """
import resource, sys, time, trio
from playbill import Binding, ProgramInput, run_program

async def one():
    orders = ProgramInput(message="Do the work.", binding=Binding("openai/m", sys.argv[1]))
    assert (await run_program("task", orders)).outcome == "success"

async def crowd():
    async with trio.open_nursery() as nursery:
        for _ in range(int(sys.argv[2])):
            nursery.start_soon(one)

began = time.perf_counter()
trio.run(crowd)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.perf_counter() - began, peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def best_seconds(arguments, folder):
    def once():
        began = time.perf_counter()
        subprocess.run(arguments, env=environment(folder), stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - began

    return min(once() for _ in range(5))


def listing(folder, workspace):
    """Listing reads only the catalogue, so one real run's row stands for each of the rest."""
    with serving(reads(1)) as server:
        run = command(PLAYBILL, server.url, folder)
        subprocess.run(run, cwd=workspace, env=environment(folder), stdout=subprocess.DEVNULL)
    with open_store(str(folder / "store.db")) as store:
        real = store.latest()
        for number in range(9_999):
            name = f"copy-{number}"
            info = evolve(real, uid=name, id=name, summary=real.summary | {"id": name})
            store.commit(Batch(info, (), creates=True))
    listed = subprocess.check_output(playbill("runs", "--json"), env=environment(folder))
    assert len(json.loads(listed)) == 10_000
    return best_seconds(playbill("runs"), folder)


def crowd(folder, workspace):
    """The time as a multiple of the ideal, and peak MiB."""
    with serving(reads(CALLS - 1), LATENCY) as server:
        arguments = [sys.executable, "-c", CROWD, server.url, str(RUNS)]
        printed = subprocess.check_output(arguments, cwd=workspace, env=environment(folder))
    seconds, peak = map(float, printed.split())
    return seconds / (CALLS * LATENCY), peak


def main():
    with tempfile.TemporaryDirectory() as made:
        root = Path(made)
        write_files(workspace := root / "work", CALLS)
        print(f"| `playbill --help` | 0.15 s | {best_seconds(playbill('--help'), root):.2f} s |")
        listed = listing(root / "many", workspace)
        print(f"| `playbill runs`, 10,000 stored | 0.5 s | {listed:.2f} s |")
        ratios, peaks = zip(*(crowd(root / f"crowd-{n}", workspace) for n in range(3)), strict=True)
        best, middle, worst = sorted(ratios)
        what = f"{RUNS} runs at once, each {CALLS} model calls of {LATENCY:g} s"
        result = f"median {middle:.2f} x ({best:.2f} to {worst:.2f}), {max(peaks):.0f} MiB"
        print(f"| {what} | 1.25 x the ideal, 500 MiB | {result} |")


if __name__ == "__main__":
    main()
