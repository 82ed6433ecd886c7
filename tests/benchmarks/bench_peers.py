"""Playbill beside a bare loop or its peers: CPU, memory and storage to read N files of 2 KB.

Contenders take turns, and each figure is the best of its rounds. The CPU of a step is that of
the run less that of the one-step run, over N - 1.
"""

import argparse
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.contenders import (
    BASELINE,
    PEERS,
    PLAYBILL,
    command,
    environment,
    install,
)
from tests.benchmarks.plot import bar_charts
from tests.benchmarks.quick_server import serving

SIZES = (1, 20, 200, 2000)
START, STEP, LATE_STEP = "CPU s, N = 1", "CPU ms a step, N = 200", "CPU ms a step, N = 2,000"
PEAK, STORED = "Peak MiB, N = 200", "Stored MB, N = 200"
PLOTTED = {
    START: "CPU of a one-step run",
    STEP: "CPU a step",
    PEAK: "Peak memory",
    STORED: "Storage",
}

# The most that Playbill may take, as a multiple of what the other does.
NO_MORE_STORAGE = {f"Stored MB, N = {size:,}": 1 for size in SIZES}
OF_BASELINE = {START: 2, STEP: 1.6, LATE_STEP: 1, PEAK: 1.35} | NO_MORE_STORAGE | {STORED: 0.8}
OF_PEERS = {START: 1 / 3, STEP: 1 / 5, PEAK: 3 / 4} | NO_MORE_STORAGE
GROWTH = 1.5

# A child's peak memory starts at its parent's size, so a small process stands in between.
RELAY = """
import resource, subprocess, sys
try: subprocess.run(sys.argv[2:], check=True, stdout=subprocess.DEVNULL, timeout=float(sys.argv[1]))
except subprocess.TimeoutExpired: sys.exit()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
unit = 2**20 if sys.platform == "darwin" else 2**10
print(used.ru_utime + used.ru_stime, used.ru_maxrss / unit)
"""


def write_files(workspace, count):
    """Random hexadecimal, which compresses less well than source code does."""
    workspace.mkdir(exist_ok=True)
    for number in range(count):
        text = random.Random(number).randbytes(1008).hex()
        lines = (text[start : start + 63] for start in range(0, len(text), 63))
        (workspace / f"{number}.txt").write_text("\n".join(lines) + "\n")


def reads(count):
    return [("read_file", {"path": f"{number}.txt"}) for number in range(count)]


def trial(name, size, workspace, limit):
    """CPU seconds, peak MiB and stored MB; None if it ran out of time."""
    with tempfile.TemporaryDirectory() as made, serving(reads(size)) as server:
        folder = Path(made)
        relayed = [sys.executable, "-Sc", RELAY, str(limit), *command(name, server.url, folder)]
        printed = subprocess.check_output(relayed, cwd=workspace, env=environment(folder))
        if not printed:
            return None
        assert (server.most, server.count) == (size, size + 1), f"{name} did other work"
        with closing(sqlite3.connect(folder / "store.db")) as database:
            database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return (*map(float, printed.split()), (folder / "store.db").stat().st_size / 1e6)


def measure(names, sizes, rounds, limit):
    trials = {}
    with tempfile.TemporaryDirectory() as made:
        write_files(workspace := Path(made), max(sizes))
        for name in names:
            trial(name, 1, workspace, limit)  # Compiles and caches whatever it imports.
        for size in sizes:
            for _ in range(rounds if size <= 200 else 1):
                for name in names:
                    trials.setdefault((name, size), []).append(trial(name, size, workspace, limit))
    return {
        key: [min(values) for values in zip(*done, strict=True)]
        for key, found in trials.items()
        if (done := list(filter(None, found)))
    }


def figures(best, names, sizes):
    """By measure, then by contender."""

    def column(index, size):
        return {name: best[name, size][index] for name in names if (name, size) in best}

    table = {"CPU s, N = 1": column(0, 1)}
    for size in sizes[1:]:
        steps = {n: (cpu - best[n, 1][0]) / (size - 1) * 1000 for n, cpu in column(0, size).items()}
        table[f"CPU ms a step, N = {size:,}"] = steps
    table |= {f"Peak MiB, N = {size:,}": column(1, size) for size in sizes if size >= 200}
    return table | {f"Stored MB, N = {size:,}": column(2, size) for size in sizes}


def verdicts(table, others):
    """Each target that these contenders bear on, with the ratio that was measured."""

    def verdict(measure, limit, whom, theirs):
        ratio = table[measure][PLAYBILL] / theirs
        met = "" if ratio <= limit else " (missed)"
        return f"| {measure} | at most {round(limit, 2):g} x {whom} | {ratio:.2f} x{met} |"

    whom, targets = "the best peer", OF_PEERS
    if others == [BASELINE]:
        whom, targets = "the baseline", OF_BASELINE
    for measure, limit in targets.items():
        if theirs := [found for name, found in table.get(measure, {}).items() if name in others]:
            yield verdict(measure, limit, whom, min(theirs))
    if others == [BASELINE] and STEP in table and LATE_STEP in table:
        yield verdict(LATE_STEP, GROWTH, "Playbill's at N = 200", table[STEP][PLAYBILL])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("against", choices=["baseline", "peers"])
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="starting with 1")
    parser.add_argument("--rounds", type=int, default=3, help="one only above N = 200")
    parser.add_argument("--limit", type=float, default=1200, help="seconds for one run")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    others = PEERS if options.against == "peers" else [BASELINE]
    versions, names = install(others), [PLAYBILL, *others]
    best = measure(names, options.sizes, options.rounds, options.limit)
    table = figures(best, names, options.sizes)
    # Playbill's own figures are given once, beside the baseline's.
    shown = others if options.against == "peers" else names
    print(f"| | {' | '.join(shown)} |\n|---|{'--:|' * len(shown)}")
    for label, row in table.items():
        cells = (f"{row[n]:.3g}" if n in row else f"over {options.limit:g} s" for n in shown)
        print(f"| {label} | {' | '.join(cells)} |")
    print(f"\nVersions: {', '.join(versions)}.\n\n| Measure | Target | Result |\n|---|---|---|")
    print(*verdicts(table, others), sep="\n")
    if options.plot:
        options.plot.write_text(plot(table))


def plot(table):
    charts = {
        f"{title}, as a multiple of Playbill's": {
            name: found / table[measure][PLAYBILL] for name, found in table[measure].items()
        }
        for measure, title in PLOTTED.items()
    }
    return bar_charts(charts, PLAYBILL)


if __name__ == "__main__":
    main()
