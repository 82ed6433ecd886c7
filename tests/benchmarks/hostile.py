"""Seeded runs under a hostile vendor: `python -m tests.benchmarks.hostile RUNS [FIRST SEED]`."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.hostility import FLUKES, OUTAGES, QUIRKS, play


def main(runs=1000, first=0):
    met, longest, broken = Counter(), 0, 0
    for seed in range(first, first + runs):
        with tempfile.TemporaryDirectory() as root:
            try:
                counts = play(Path(root), seed)
            except AssertionError as fault:
                broken += 1
                print(f"Seed {seed}: {fault}", file=sys.stderr)
                continue
        longest = max(longest, counts.pop("longest outage"))
        met += counts

    def total(names):
        return f"{sum(met[name] for name in names):,}"

    rows = {
        "Runs": f"{runs:,}",
        "Outages": f"{total(OUTAGES)}, the longest {longest / 3600:.1f} hours",
        "Replies that were cut, empty or malformed": total(FLUKES),
        "Requests refused for their history": total(f"refused: {name}" for name in QUIRKS),
        "Kills": total(["kill"]),
        "Runs that fell back": total(["fell back"]),
        "Succeeded with no resume but those after kills": f"{runs - broken - met['stopped']:,}",
        "Stopped with a true reason, and were finished by one resume": total(["stopped"]),
        "A false success, a false reason, a call before a stated time, or no replay": broken,
    }
    print("| Measure | Result |\n|---|--:|")
    print(*(f"| {name} | {value} |" for name, value in rows.items()), sep="\n")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
