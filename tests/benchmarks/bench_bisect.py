"""How often `bisect` runs its command, and how long it takes beside that."""

import json
import math
import os
import random
import tempfile
import time
from pathlib import Path

from tests.support.cli import Cli, tool
from tests.support.folders import repository


def measure(changes):
    """The most runs of the command, and the most seconds, over three known culprits."""
    with tempfile.TemporaryDirectory() as folder:
        cli, tally, worst = Cli(folder, Path(folder, "home")), Path(folder, "tally"), (0, 0.0)
        cli.env = {"PATH": os.environ["PATH"], "HOME": folder, "PLAYBILL_HOME": str(cli.home)}
        repository(cli.workspace, {f"src/{number}.py": "pass\n" for number in range(200)})
        turns = [tool("write_file", path=f"new/{n}", content=f"{n}\n") for n in range(changes)]
        cli("run", "-m", "Go.", "--yes", "--model", cli.script([*turns, "Done."]))
        for guilty in (0, random.Random(changes).randrange(changes), changes - 1):
            tally.write_text("")
            began, command = time.perf_counter(), f"echo >> {tally}; test ! -e new/{guilty}"
            found = json.loads(cli("bisect", "last", "--json", "--", command).stdout)
            assert found["files"] == [f"new/{guilty}"]
            taken = len(tally.read_text()), time.perf_counter() - began
            worst = tuple(map(max, worst, taken))
        return worst


if __name__ == "__main__":
    for changes in (10, 200):
        runs, seconds = measure(changes)
        target = f"about {math.log2(changes) + 2:.1f} runs"
        print(f"| `bisect` over {changes} changes | {target} | {runs} runs, {seconds:.1f} s |")
