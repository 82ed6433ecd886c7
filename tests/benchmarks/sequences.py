"""Plays many generated sequences on workspaces: `python -m tests.benchmarks.sequences 2000`.

A second number is the first seed. It exits 1 if any sequence lost content or was told an untruth.
"""

import os
import sys
import tempfile
from collections import Counter

import trio

from tests.support.sequences import play


def main(count=2000, first=0):
    seen, failed = Counter(), 0
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as root:
            os.environ.update(HOME=root, XDG_CONFIG_HOME=root, GIT_CONFIG_NOSYSTEM="1")
            try:
                seen += trio.run(play, seed, os.path.realpath(root))
            except Exception as error:
                failed += 1
                print(repr(error), *getattr(error, "__notes__", ()), "", sep="\n", file=sys.stderr)
    print(f"| Measure | Result |\n|---|--:|\n| Sequences | {count:,} |")
    print(f"| Sequences that lost content or were told an untruth | {failed:,} |")
    for name, number in sorted(seen.items()):
        print(f"{number:>7,} {name}", file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
