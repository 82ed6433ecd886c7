"""Recording and forking in a large workspace, beside git and beside the released Playbill.

python -m tests.benchmarks.bench_large [FILES]
"""

import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from playbill_events.store.opening import open_store
from tests.durability.recording import check_out
from tests.support.cli import PLAYBILL
from tests.support.folders import GIT_ENVIRON, git, repository, snapshot

RELEASED = "1b2c1e6"
COMMANDS, TRIES = 10, 2
WITHOUT_INOTIFY = [
    *(sys.executable, "-c"),
    "import sys; from playbill_actors.workspace import scanner; scanner.WATCH_FROM = sys.maxsize\n"
    "import playbill.__main__",
]


class Cost(NamedTuple):
    cpu: float
    wall: float

    def __sub__(self, other):
        return Cost(self.cpu - other.cpu, self.wall - other.wall)

    def __str__(self):
        return f"{self.cpu:.2f} s ({self.wall:.2f} s)"


def name_of(number):
    return f"part{number // 500}/module{number // 20}/file{number}.py"


def contents(files):
    """Each is about 1 KB of Python's own library, and differs from every other."""
    lines, chance = Path(random.__file__).read_bytes().splitlines(True), random.Random(0)
    for number in range(files):
        start = chance.randrange(len(lines) - 25)
        yield name_of(number), b"# %d\n" % number + b"".join(lines[start : start + 25])
    yield ".gitignore", b"*.log\n"


def packed_repository(folder, files):
    """As a clone leaves it: one pack, and an index that is newer than every file."""
    stream = [b"commit refs/heads/main\ncommitter T <t@example.com> 0 +0000\ndata 0\n"]
    for name, content in contents(files):
        stream.append(b"M 644 inline %b\ndata %d\n%b\n" % (name.encode(), len(content), content))
    folder.mkdir()
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "fast-import", "--quiet", "--depth=0", stdin=b"".join(stream))
    git(folder, "reset", "--quiet", "--hard")
    time.sleep(1.1)
    git(folder, "status")
    return folder


class Bench:
    def __init__(self, root):
        self.root, self._runs = root, 0

    def cost(self, folder, *command, env=None):
        def used():
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter())

        environ = GIT_ENVIRON | {"HOME": str(self.root)} | (env or {})
        before = used()
        done = subprocess.run([*map(str, command)], cwd=folder, env=environ, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return used() - before

    def run(self, folder, commands=COMMANDS, playbill=PLAYBILL, env=None):
        """In a new store, so that none of the content is there already."""
        self._runs += 1
        steps = (
            f'[[step]]\nid = "s{n}"\nrun = "echo {self._runs} >> {name_of(n)}"\n'
            for n in range(commands)
        )
        (program := self.root / "program.toml").write_text("".join(steps))
        self._env = (env or {}) | {"PLAYBILL_HOME": str(self.root / f"home{self._runs}")}
        return self.cost(folder, *playbill, "run", program, "--run-id", "r", env=self._env)

    def fork(self, folder, *, with_command=False):
        """Of the latest run: at its end, or before its last command, which the fork then runs."""
        with open_store(f"{self._env['PLAYBILL_HOME']}/store.db") as store:
            at = f"s{COMMANDS - 1}" if with_command else store.latest().head
        target = self.root / f"fork{self._runs}-{at}"
        cost = self.cost(folder, *PLAYBILL, "fork", "r", "--at", at, "-C", target, env=self._env)
        assert snapshot(target / "part0") == snapshot(folder / "part0")
        assert sorted(os.listdir(target)) == sorted(os.listdir(folder))
        return cost

    def statuses(self, folder):
        loop = f"for _ in $(seq {COMMANDS}); do git status; done"
        return self.cost(folder, "sh", "-ec", loop)

    def worktree(self, folder):
        target = self.root / f"worktree{self._runs}"
        return self.cost(folder, "git", "worktree", "add", "--quiet", "--detach", target)


def row(measure, ours, reference=None, target=None):
    cells = ["", "", ""]
    if reference:
        ratio = ours.cpu / reference.cpu
        cells = [reference, f"{target:.2g} x", f"{ratio:.2f} x{' (missed)' * (ratio > target)}"]
    print(f"| {measure} | {ours} |", *(f"{cell} |" for cell in cells), flush=True)


def in_git(bench, large):
    small = repository(bench.root / "small", dict(contents(COMMANDS)))
    measures = {
        "status": lambda: bench.statuses(large),
        "one, small": lambda: bench.run(small, 1),
        "one": lambda: bench.run(large, 1),
        "small": lambda: bench.run(small),
        "scanned": lambda: bench.run(large, playbill=WITHOUT_INOTIFY),
        "watched": lambda: bench.run(large),
        "fork": lambda: bench.fork(large),
        "worktree": lambda: bench.worktree(large),
    }
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(TRIES)]
    best = {name: min(each[name] for each in rounds) for name in measures}
    ten = "Recording ten commands in git, against ten `git status`"
    row(ten, best["watched"] - best["small"], best["status"], 1)
    row("… without inotify", best["scanned"] - best["small"], best["status"], 2)
    row("… of which the first command, with the baseline", best["one"] - best["one, small"])
    row("`fork` in git, against `git worktree add`", best["fork"], best["worktree"], 1.5)
    row("… with its first command, and so its baseline", bench.fork(large, with_command=True))


def without_git(bench, large):
    released = check_out(RELEASED, bench.root)
    # Its first start compiles it.
    bench.run(bench.root / "small", 1, env=released)
    (large / ".git").rename(bench.root / "git")
    then = bench.run(large, env=released), bench.fork(large)
    now = bench.run(large), bench.fork(large)
    row(f"Ten commands with no git, against `{RELEASED}`", now[0], then[0], 1 / 3)
    row(f"`fork` with no git, against `{RELEASED}`", now[1], then[1], 1 / 3)
    row("… with its first command, and so its baseline", bench.fork(large, with_command=True))


def main(files=50_000):
    print("| Measure | Playbill | Reference | Target | Result |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder).resolve())
        # With no git, 50,000 files is the most that is recorded, and one is the .gitignore.
        large = packed_repository(bench.root / "large", files - 1)
        in_git(bench, large)
        without_git(bench, large)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
