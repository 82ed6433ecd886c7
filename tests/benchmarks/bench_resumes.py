"""What each contender does after `kill -9` during a command, and when resumed twice at once.

The work is six commands, each of which appends its number to a file. The third then sleeps,
and the whole process tree is killed there.
"""

import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import psutil

from tests.benchmarks.contenders import PEERS, PLAYBILL, command, environment, install
from tests.benchmarks.quick_server import serving
from tests.support.cli import until

STEPS = [
    ("shell", {"command": f"echo {n} >> effects" + "; test -e killed || sleep 60" * (n == 3)})
    for n in range(1, 7)
]


def trial(name, resumes):
    """How often each effect happened, whether the model was warned, and the exit codes."""
    with tempfile.TemporaryDirectory() as made, serving(STEPS, latency=1) as server:
        folder = Path(made)
        (workspace := folder / "work").mkdir()
        effects = workspace / "effects"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        def start(mode):
            arguments = command(name, server.url, folder, mode)
            return psutil.Popen(arguments, cwd=workspace, env=environment(folder), **quiet)

        first = start("start")
        until(lambda: effects.exists() and "3" in effects.read_text())
        for process in [first, *first.children(recursive=True)]:
            process.kill()
        first.wait()
        (workspace / "killed").touch()
        codes = sorted(
            int(process.wait(120)) for process in [start("resume") for _ in range(resumes)]
        )
        return Counter(effects.read_text().split()), b"Interrupted:" in server.last, codes


def main():
    install()
    print("| | The interrupted command | Resumed from two processes at once |\n|---|---|---|")
    for name in (PLAYBILL, *PEERS):
        counts, warned, _ = trial(name, 1)
        assert counts["6"] == 1, f"{name} did not finish"
        once = "is not run again" if counts["3"] == 1 else "runs again"
        told = "the model is told that its outcome is unknown" if warned else "no warning"
        counts, _, codes = trial(name, 2)
        twice = sum(counts[number] > 1 for number in "456")
        rest = f"{twice} of the 3 later commands run twice" if twice else "the rest runs once"
        print(f"| {name} | {once}; {told} | {rest}; exit codes {codes[0]} and {codes[1]} |")


if __name__ == "__main__":
    main()
