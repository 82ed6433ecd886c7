"""A backlog left overnight on the local store: an outage, kills, questions and conflicts."""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from datetime import datetime
from itertools import count
from pathlib import Path

import pexpect
import psutil

from playbill_actors.runs.replay import replay
from tests.benchmarks.bench_fleet import row
from tests.support.cli import PLAYBILL, Cli, until
from tests.support.folders import git
from tests.support.model_server import Fault, ModelServer, Reply, call

QUESTIONS = CONFLICTS = 5
CHECK = "python3 -m py_compile $(git grep -l '^# Task [0-9]' -- '*.py')"
MARKERS = r"/^<<<<<<<\|^=======\|^>>>>>>>/d"


class Model:
    """Goes by the last message, as an agent would. It never repeats a command it cannot see."""

    def __init__(self, tally):
        self.tally, self.serials, self.back_at = tally, count(), 0.0

    def __call__(self, request):
        if time.time() < self.back_at:
            return Fault(503, "The service is unavailable.")
        number, path = re.search(r"Mark task (\d+) in (\S+)", request.prompt).groups()
        made = [each for message in request.messages for each in message.calls]
        if request.messages[-1].role == "user" and "conflict" in request.last:
            return self._shell(f"sed -i '{MARKERS}' {path}")
        if "Ask first" in request.prompt and not made:
            return Reply(calls=[call("ask", questions=[{"id": "go", "prompt": "Go ahead?"}])])
        if not any(each.name == "shell" for each in made):
            return self._shell(f"echo {next(self.serials)} >> {self.tally}; sleep 1")
        if not any("Marked." in result for result in request.results):
            mark = f"'# Task {number}'"
            return self._shell(f"grep -qx {mark} {path} || echo {mark} >> {path}; echo Marked.")
        return Reply(f"Marked task {number}.", delay=0.3)

    def _shell(self, command):
        return Reply(calls=[call("shell", command=command)], delay=0.3)


def backlog(cli, tasks):
    """The last few tasks each change the same line as one of the first."""
    files = [name for name in git(cli.workspace, "ls-files", "*.py").split() if "/tools/" in name]
    files += [name for name in git(cli.workspace, "ls-files", "*.py").split() if name not in files]
    paths = [*files[: tasks - CONFLICTS], *files[:CONFLICTS]]
    asking = range(CONFLICTS, tasks, tasks // QUESTIONS)
    lines = (f"- Mark task {n} in {p}{' Ask first.' * (n in asking)}" for n, p in enumerate(paths))
    return cli.write("../backlog.md", "\n".join(lines))


def in_closed_terminal(cli, *arguments):
    """Returns the seconds that the command took."""
    began = time.perf_counter()
    command = [*PLAYBILL[1:], *map(str, arguments)]
    with closing(pexpect.spawn(PLAYBILL[0], command, cwd=cli.workspace, env=cli.env)) as terminal:
        said = terminal.read()
        took = time.perf_counter() - began
        assert terminal.wait() == 0, said
    return took


def statuses(store):
    return Counter(info.summary["status"] for info in store.batch("night"))


def wait_until(condition):
    while not condition():
        time.sleep(0.25)


def kill_and_restart(cli):
    until(cli.workers, "a worker")
    cli.end_workers()
    cli(*cli("fleet").stderr.split("`")[1].split()[1:])


def night(cli, store, model, size):
    """Kills come at even steps of the first two thirds, and two of them during the outage."""
    dice, early = random.Random(1), size.kills - 2
    for kill in range(1, early + 1):
        wait_until(lambda k=kill: statuses(store)["success"] >= size.tasks * k * 2 // 3 // early)
        time.sleep(dice.random())
        kill_and_restart(cli)
        if kill == early // 2:
            model.back_at = time.time() + size.outage
            for _ in range(2):
                time.sleep(size.outage / 4)
                kill_and_restart(cli)
            time.sleep(size.outage / 4)
            in_outage = load(cli, size.outage / 4), statuses(store)["queued"]
    wait_until(lambda: not {"queued", "running"} & statuses(store).keys())
    return in_outage


def load(cli, seconds):
    """The worker's share of a core, with its children's, and its memory in MiB."""
    worker = psutil.Process(*cli.workers())
    before = sum(worker.cpu_times()[:4])
    time.sleep(seconds)
    return (sum(worker.cpu_times()[:4]) - before) / seconds, worker.memory_info().rss / 2**20


def detached_start(cli):
    """From the command to its run's first model call, with no worker alive."""
    until(lambda: not cli.workers(), "the worker to end")
    began = time.time()
    run = cli("run", "-m", "Go.", "--model", cli.script(["Done."]), "--detach").stdout.strip()
    time.sleep(2)
    return datetime.fromisoformat(cli.wait_for("model.called", run)["time"]).timestamp() - began


def measure(cli, size):
    subprocess.run(["git", "clone", "-q", size.repository, cli.workspace], check=True)
    git(cli.workspace, "switch", "-qC", "trunk")
    for name, value in {"user.name": "A", "user.email": "a@example.com"}.items():
        git(cli.workspace, "config", name, value)
    start, model = git(cli.workspace, "rev-parse", "HEAD").strip(), Model(cli.root / "tally")
    with ModelServer(model, record=False) as server, cli.store() as store:
        submitted = in_closed_terminal(
            *(cli, "submit", "--tasks", backlog(cli, size.tasks), "--batch", "night", "--yes"),
            *("--until", CHECK, "--model", "openai/m", "--base-url", server.url),
        )
        (outage_share, _), asleep = night(cli, store, model, size)
        share, memory = load(cli, 60)
        waiting = [info.id for info in store.batch("night") if info.summary["pending"]]
        for run in waiting:
            cli("answer", run, "go=yes")
        cli("fleet", "night", "--wait")

        def land(*options):
            command = [*PLAYBILL, "land", "--batch", "night", "--json", *options]
            done = subprocess.run(command, cwd=cli.workspace, env=cli.env, capture_output=True)
            return json.loads(done.stdout)

        began = time.perf_counter()
        conflicts = sum(result["obstacle"] == "conflict" for result in land())
        landing = time.perf_counter() - began
        land("--fix")
        identical = sum(replay(store.records(info)).identical for info in store.batch("night"))
    trailers = git(cli.workspace, "log", "--format=%(trailers:key=Playbill-Run)", f"{start}..")
    marks = Counter(git(cli.workspace, "grep", "-h", "^# Task [0-9]", "--", "*.py").splitlines())
    ran = Counter((cli.root / "tally").read_text().split())
    landed = set(re.findall(r"night-\d+", trailers))
    hardships = f"{size.kills} kills, an outage of {size.outage} s, {len(waiting)} questions"
    row(f"Tasks landed, after {hardships} and {conflicts} conflicts", size.tasks, len(landed))
    row("Changes that are on the branch exactly once", size.tasks, [*marks.values()].count(1))
    row("Commands run twice", 0, sum(times - 1 for times in ran.values()))
    row("Runs that replay identically", size.tasks, identical)
    row(f"`submit` of {size.tasks} tasks", "2 s", f"{submitted:.2f} s")
    row("`land` of the batch, with its checks", "", f"{landing:.0f} s")
    row("A waiting worker", "0.5% of a core, 80 MiB", f"{share:.2%}, {memory:.0f} MiB")
    row(f"A worker in the outage, as {asleep} runs try again", "", f"{outage_share:.0%} of a core")
    starts = statistics.median(detached_start(cli) for _ in range(5))
    row("`run --detach` to its first model call, with no worker alive", "1 s", f"{starts:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", default=Path(__file__).parents[2])
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--outage", type=int, default=600)
    size = parser.parse_args()
    folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with folder as root, closing(cli := Cli(root, Path(root, "home"))):
        cli.env = {"PATH": os.environ["PATH"], "HOME": root, "PLAYBILL_HOME": str(cli.home)}
        cli.env |= {"OPENAI_API_KEY": "dummy", "LANG": "C.UTF-8"}
        measure(cli, size)


if __name__ == "__main__":
    main()
