"""Playbill beside its peers: CPU, memory and storage for reading N different 2 KB files.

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
    OTHERS,
    PEERS,
    PLAYBILL,
    command,
    environment,
    install,
)
from tests.benchmarks.plot import bar_charts
from tests.benchmarks.quick_server import serving

SIZES = (1, 20, 200, 2000)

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


def verdicts(table):
    """Each target as a share of the best peer's figure and a multiple of the baseline's."""
    targets = {
        "CPU s, N = 1": (1 / 3, 3),
        "CPU ms a step, N = 200": (1 / 5, 1.5),
        "CPU ms a step, N = 2,000": (None, 1),
        "Peak MiB, N = 200": (3 / 4, 1.5),
    } | {measure: (1, 1) for measure in table if measure.startswith("Stored")}
    for measure, limits in targets.items():
        row = table.get(measure, {})
        peers = [row[name] for name in PEERS if name in row]
        against = (("the best peer", min(peers, default=None)), ("the baseline", row.get(BASELINE)))
        for limit, (whom, theirs) in zip(limits, against, strict=True):
            if limit and theirs:
                ratio = row[PLAYBILL] / theirs
                met = "" if ratio <= limit else " (missed)"
                yield f"| {measure} | at most {limit:.2g} x {whom} | {ratio:.2f} x{met} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="starting with 1")
    parser.add_argument("--rounds", type=int, default=3, help="one only above N = 200")
    parser.add_argument("--limit", type=float, default=1200, help="seconds for one run")
    parser.add_argument("--only", nargs="+", default=[PLAYBILL, *OTHERS])
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    versions, names = install(), options.only
    best = measure(names, options.sizes, options.rounds, options.limit)
    table = figures(best, names, options.sizes)
    print(f"| | {' | '.join(names)} |\n|---|{'--:|' * len(names)}")
    for label, row in table.items():
        cells = (f"{row[n]:.3g}" if n in row else f"over {options.limit:g} s" for n in names)
        print(f"| {label} | {' | '.join(cells)} |")
    print(f"\nVersions: {', '.join(versions)}.\n\n| Measure | Target | Result |\n|---|---|---|")
    print(*verdicts(table), sep="\n")
    if options.plot:
        shown = (
            "CPU s, N = 1",
            "CPU ms a step, N = 200",
            "Peak MiB, N = 200",
            "Stored MB, N = 200",
        )
        options.plot.write_text(bar_charts({label: table[label] for label in shown}, PLAYBILL))


if __name__ == "__main__":
    main()
